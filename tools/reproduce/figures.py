"""Plots an experiment's training curves."""

import io

import numpy as np
from matplotlib.figure import Figure

from .experiments import SCORE_TITLES
from .plan import Experiment
from .results import ResultStore


def render_figure(experiment: Experiment, store: ResultStore) -> bytes | None:
    """Returns a PNG of the mean and the range over seeds, or None if no panel has a result."""
    results = {
        row.label: store.read_finished(experiment.list_trials(row)) for row in experiment.rows
    }
    panels = [panel for panel in experiment.panels if any(map(results.get, panel.row_labels))]
    if not panels:
        return None
    figure = Figure((4.5 * len(panels), 3.4), layout="constrained")
    for axes, panel in zip(figure.subplots(1, len(panels), squeeze=False)[0], panels, strict=True):
        for label in filter(results.get, panel.row_labels):
            iterations = results[label][0]["curves"]["iteration"]
            curves = np.array([result["curves"][panel.score_name] for result in results[label]])
            axes.plot(iterations, curves.mean(0), label=label)
            axes.fill_between(iterations, curves.min(0), curves.max(0), alpha=0.2)
        axes.set(xlabel="adversarial iteration", ylabel=SCORE_TITLES[panel.score_name])
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(alpha=0.2)
        axes.legend(fontsize=8)
    png = io.BytesIO()
    figure.savefig(png, format="png", dpi=90, metadata={"Software": None})
    return png.getvalue()
