"""Converts --max_minutes to a step count, once for each phase."""

import math
import statistics
import time
from collections.abc import Callable

from textgan_tf.training.cluster import Cluster

# These are allowances, not measurements. If they are too low, the loop still ends on time.
_OVERHEAD_FACTOR = 1.15  # For validation and saving.
_FINAL_SUMMARY_SECONDS = 5.0
_MIN_PHASE_SECONDS = 15.0  # For compiling the step of a later phase.

_TIMING_SECONDS = 2.0
_MIN_TIMED_STEPS, _MAX_TIMED_STEPS = 5, 30


class TimeBudget:
    """The remaining training time. Every worker gets the same result from each method."""

    def __init__(
        self,
        max_minutes: float | None,
        start_time: float,
        previous_seconds: float,
        cluster: Cluster,
    ) -> None:
        """Creates a budget.

        Args:
            max_minutes: The time limit of the whole run, or None for no limit.
            start_time: The `time.monotonic` value at which this command started.
            previous_seconds: The time that earlier commands spent on the run.
            cluster: The workers.
        """
        self.max_minutes, self._cluster = max_minutes, cluster
        self._origin = start_time - previous_seconds

    @property
    def elapsed_seconds(self) -> float:
        return time.monotonic() - self._origin

    def is_exhausted(self) -> bool:
        return self._get_remaining_seconds() < 0

    def allows_another_phase(self) -> bool:
        return self._get_remaining_seconds() >= _MIN_PHASE_SECONDS

    def count_steps_that_fit(self, run_step: Callable[[int], object], time_share: float) -> int:
        """Times a few steps, and returns how many fit. The caller reverts those steps.

        Args:
            run_step: Runs the step with the given index.
            time_share: The phase's share of the remaining time. It gets all of that time if the
                rest would be too short for another phase.
        """
        run_step(0)  # Tracing and compilation are not timed.
        durations: list[float] = []
        while len(durations) < _MIN_TIMED_STEPS or (
            len(durations) < _MAX_TIMED_STEPS and sum(durations) < _TIMING_SECONDS
        ):
            start_time = time.perf_counter()
            run_step(len(durations) + 1)
            durations.append(self._cluster.all_reduce_max(time.perf_counter() - start_time))
        seconds = max(self._get_remaining_seconds(), 0)
        if seconds * (1 - time_share) > _MIN_PHASE_SECONDS:
            seconds *= time_share
        return int(seconds / (statistics.median(durations) * _OVERHEAD_FACTOR))

    def _get_remaining_seconds(self) -> float:
        if self.max_minutes is None:
            return math.inf
        elapsed_seconds = self._cluster.all_reduce_max(self.elapsed_seconds)
        return 60 * self.max_minutes - _FINAL_SUMMARY_SECONDS - elapsed_seconds
