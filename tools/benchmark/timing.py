"""Times an operation, without the calls during which XLA compiled."""

import os
import resource
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from .context import Operation

_MIN_CALL_COUNT = 3
_MAXRSS_PER_GIGABYTE = 2**30 if sys.platform == "darwin" else 2**20


class Timing(NamedTuple):
    name: str
    seconds: float
    peak_gigabytes: float  # Of the job's process and its children, up to this operation.
    compilation_count: int
    precision: str
    outcome: str


class CompilationCounter:
    """Counts XLA compilations by their dump files. Start it before TensorFlow is imported."""

    def __init__(self, dump_directory: Path) -> None:
        self._dump_directory = dump_directory

    def start(self) -> None:
        flags = os.environ.get("XLA_FLAGS", "")
        os.environ["XLA_FLAGS"] = f"{flags} --xla_dump_to={self._dump_directory}"

    def count_compilations(self) -> int:
        return len(list(self._dump_directory.glob("*before_optimizations.txt")))


def time_operation(operation: Operation, counter: CompilationCounter, min_seconds: float) -> Timing:
    baseline_seconds = time_call(operation.baseline) if operation.baseline else 0
    initial_count = counter.count_compilations()
    if operation.is_repeated:
        seconds = statistics.median(time_warm_calls(operation.function, counter, min_seconds))
    else:
        seconds = time_call(operation.function) - baseline_seconds
    processes = (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN)
    max_rss = max(resource.getrusage(process).ru_maxrss for process in processes)
    return Timing(
        operation.name,
        seconds / operation.item_count,
        max_rss / _MAXRSS_PER_GIGABYTE,
        counter.count_compilations() - initial_count,
        operation.precision,
        operation.describe_outcome(),
    )


def time_warm_calls(
    function: Callable[[], object], counter: CompilationCounter, min_seconds: float
) -> list[float]:
    """Returns the durations of calls after the first that compiled nothing.

    A new input shape triggers a compilation, which can happen on any call.
    """
    function()
    durations: list[float] = []
    while len(durations) < _MIN_CALL_COUNT or sum(durations) < min_seconds:
        previous_count = counter.count_compilations()
        duration = time_call(function)
        if counter.count_compilations() == previous_count:
            durations.append(duration)
    return durations


def time_call(function: Callable[[], object]) -> float:
    start_time = time.perf_counter()
    function()
    return time.perf_counter() - start_time
