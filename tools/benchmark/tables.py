"""Formats the benchmark's results as Markdown tables, with the median of each row's rounds."""

import collections
import re
import statistics
from collections.abc import Sequence
from typing import NamedTuple

from tabulate import tabulate

from .context import Job
from .jobs import JOBS
from .timing import Timing

_HEADERS = ["Job", "Work", "Precision", "Time", "Speedup", "Peak GB", "Compilations"]
_MARKED_TABLE = re.compile(r"^<!-- (timings|ablations) -->\n((?:\|.*\n)*)", re.MULTILINE)


class Result(NamedTuple):
    """One round of one row."""

    job: Job
    timing: Timing
    peer_seconds: float | None


def format_rows(results: Sequence[Result]) -> list[list[str]]:
    """Returns the cells of one row for each job and workload."""
    rounds_by_row = collections.defaultdict(list)
    for result in results:
        rounds_by_row[result.job.name, result.timing.name].append(result)
    return [_format_row(rounds) for rounds in rounds_by_row.values()]


def format_table(rows: Sequence[list[str]]) -> str:
    return tabulate(rows, _HEADERS, tablefmt="github", disable_numparse=True)


def update_tables(page: str, new_rows: Sequence[list[str]]) -> str:
    """Rewrites a Markdown page's marked tables. A job without `new_rows` keeps its stored rows."""

    def update_table(match: re.Match) -> str:
        lines = match[2].splitlines()
        stored_rows = [[cell.strip() for cell in line.split("|")[1:-1]] for line in lines]
        rows: list[list[str]] = []
        for job in JOBS:
            if job.is_ablation == (match[1] == "ablations"):
                job_rows = [row for row in new_rows if row[0] == job.name]
                rows += job_rows or [row for row in stored_rows if row[0] == job.name]
        return f"<!-- {match[1]} -->\n{format_table(rows)}\n"

    return _MARKED_TABLE.sub(update_table, page)


def _format_row(rounds: Sequence[Result]) -> list[str]:
    job, timing, _ = rounds[0]
    seconds = statistics.median(result.timing.seconds for result in rounds)
    ratios = [peer / timing.seconds for _, timing, peer in rounds if peer]
    speedup = f"{statistics.median(ratios):.1f}x" if ratios else ""
    if len(ratios) > 1:
        speedup += f" ({min(ratios):.1f} to {max(ratios):.1f})"
    return [
        job.name,
        timing.name + (f", {timing.outcome}" if timing.outcome else ""),
        timing.precision,
        f"{seconds:.3g} s" if seconds >= 1 else f"{seconds * 1e3:.3g} ms",
        speedup,
        f"{max(result.timing.peak_gigabytes for result in rounds):.2f}",
        str(timing.compilation_count or ""),
    ]
