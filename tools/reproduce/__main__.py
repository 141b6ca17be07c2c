"""Runs experiments from the two papers, and writes their tables and figures.

    python -m tools.reproduce --experiment=table_2

The same command resumes an interrupted experiment. Several processes can run it at once, each on
its own core, and they divide the runs among them. See docs/papers.md.
"""

import dataclasses
from pathlib import Path

from textgan_tf.base.errors import UserError
from textgan_tf.base.settings import Settings, setting
from textgan_tf.cli.command import run_command
from textgan_tf.data.writers import write_file_atomically

from .experiments import EXPERIMENTS
from .figures import render_figure
from .results import ResultStore
from .runner import TrialRunner
from .tables import format_tables, insert_tables


@dataclasses.dataclass(frozen=True, kw_only=True)
class ReproduceSettings(Settings):
    experiment: tuple[str, ...] = setting(
        (), "The experiment to run. Repeat the flag for several.", choices=(*EXPERIMENTS, "all")
    )
    data_dir: str | None = setting(
        None,
        "Directory with train.txt and test.txt in coco/, news/ and coco-large/. "
        "By default, the papers' data sets are downloaded.",
    )
    work_dir: str = setting("runs/papers", "Parent directory of the run directories.")
    results_dir: str = setting(
        "runs/papers/results", "Output directory for the raw numbers, tables and figures."
    )
    page_file: str | None = setting(
        None, "Markdown file in which to update the tables under each <!-- EXPERIMENT --> line."
    )
    train: bool = setting(
        True, "Train the missing runs. With --notrain, only format the existing results."
    )


def reproduce_experiments(settings: ReproduceSettings) -> None:
    if not settings.experiment:
        raise UserError(f"--experiment is required: give all, or any of {', '.join(EXPERIMENTS)}.")
    store = ResultStore(Path(settings.results_dir))
    names = EXPERIMENTS if "all" in settings.experiment else settings.experiment
    if settings.train:
        runner = TrialRunner(Path(settings.work_dir), settings.data_dir, store)
        runner.run_all([trial for name in names for trial in EXPERIMENTS[name].list_all_trials()])
    for name in names:
        tables = format_tables(EXPERIMENTS[name], store)
        print(f"{name}\n\n{tables}")
        if not settings.page_file:
            write_file_atomically(store.directory / f"{name}.md", tables.encode())
        if image := render_figure(EXPERIMENTS[name], store):
            write_file_atomically(store.directory / f"{name}.png", image)
    if settings.page_file:
        page = Path(settings.page_file)
        write_file_atomically(page, insert_tables(page.read_text("utf-8"), store).encode())


if __name__ == "__main__":
    run_command(reproduce_experiments, ReproduceSettings, doc=__doc__)
