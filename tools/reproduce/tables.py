"""Formats an experiment's results as Markdown tables."""

import re
import statistics

from tabulate import tabulate

from .experiments import EXPERIMENTS, SCORE_TITLES
from .plan import Experiment
from .results import Result, ResultStore

_MARKED_TABLES = re.compile(
    r"^<!-- (\w+) -->\n(?:\|.*\n)*(?:\n<details>(?s:.*?)</details>\n)?", re.MULTILINE
)
_PERCENT_SCORES = ("distinct_of_1000", "copied_share")


def format_tables(experiment: Experiment, store: ResultStore) -> str:
    """Returns a table of scores, and a collapsed table of how each row was trained."""
    score_rows, run_rows = [], []
    for row in experiment.rows:
        if row.paper_scores:
            score_rows.append([f"*{row.label}, the paper*", *row.paper_scores.split(" / ")])
        label, results = row.label, store.read_finished(experiment.list_trials(row))
        if not results:
            label += " (not run)"
        elif len(results) < experiment.seed_count:
            label += f" ({len(results)} of {experiment.seed_count} seeds)"
        names = [row.score_prefix + name for name in experiment.score_names if results]
        score_rows.append([label, *(_format_score(name, results) for name in names)])
        iterations = ", ".join(str(r["iteration"]) for r in results if r["iteration"])
        run_rows.append([label, iterations, _format_minutes(results), f"`{row.flags}`"])
    titles = [SCORE_TITLES[name] for name in experiment.score_names]
    return (
        f"{_format_table(['Model', *titles], score_rows)}\n\n"
        f"<details><summary>Runs (seeds: {', '.join(map(str, range(experiment.seed_count)))})"
        "</summary>\n\n"
        f"{_format_table(['Model', 'Iteration', 'Minutes', 'Flags'], run_rows)}\n\n"
        "</details>\n"
    )


def insert_tables(page: str, store: ResultStore) -> str:
    """Replaces the tables under each line `<!-- EXPERIMENT_NAME -->` of a Markdown page."""
    return _MARKED_TABLES.sub(
        lambda match: f"<!-- {match[1]} -->\n{format_tables(EXPERIMENTS[match[1]], store)}", page
    )


def _format_table(headers: list[str], rows: list[list[str]]) -> str:
    padded_rows = [row + [""] * (len(headers) - len(row)) for row in rows]
    return tabulate(padded_rows, headers, tablefmt="github", disable_numparse=True)


def _format_score(name: str, results: list[Result]) -> str:
    values = [result["scores"][name] for result in results]
    mean = statistics.fmean(values)
    if name in _PERCENT_SCORES:
        return f"{mean:.0%}"
    if name == "length_ratio":
        return f"{mean:.2f}"
    return f"{mean:.3f}" + (f" ± {statistics.stdev(values):.3f}" if len(values) > 1 else "")


def _format_minutes(results: list[Result]) -> str:
    minutes_by_phase = zip(*(result["minutes"].values() for result in results), strict=True)
    return " + ".join(f"{statistics.fmean(minutes):.1f}" for minutes in minutes_by_phase)
