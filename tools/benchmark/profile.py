"""Prints the ops in which the benchmark's steps spend their time, by TensorFlow's profiler.

    python -m tools.benchmark.profile --data_dir=DATA --only="RelGAN coco highway$"

It uses one core, so that the times of the ops add up to the total. It needs Linux.
"""

import collections
import dataclasses
import os
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from tabulate import tabulate

from textgan_tf.base.errors import UserError
from textgan_tf.cli.command import run_command

from .context import JobContext, Operation
from .runner import BenchmarkSettings, run_job, select_jobs
from .timing import CompilationCounter, time_call, time_warm_calls
from .workloads import prepare_iteration, prepare_pretrain_step, prepare_sampling

_HEADERS = ["Job", "Work", "The slowest ops", "Compiled functions and overhead"]
_SHOWN_OP_COUNT = 3
_PROFILED_CALL_COUNT = 3


def prepare_one_batch(context: JobContext) -> Operation:
    """Samples one batch, because the time of an op includes its wait for a concurrent batch."""
    run = context.run
    return Operation("sampling", lambda: run.sample(run.sampler.batch_size, allow_copies=True))


def profile_operation(
    operation: Operation, counter: CompilationCounter, min_seconds: float
) -> list[str]:
    """Returns the operation's name, its slowest ops, and the share of time outside any op."""
    time_warm_calls(operation.function, counter, min_seconds)
    while True:  # Until a profile includes no compilation.
        previous_count = counter.count_compilations()
        total_seconds, op_seconds = _record_profile(operation.function)
        if counter.count_compilations() == previous_count:
            break
    slowest_ops = ", ".join(
        f"{op} {seconds / total_seconds:.0%}"
        for op, seconds in op_seconds.most_common(_SHOWN_OP_COUNT)
    )
    return [operation.name, slowest_ops, f"{1 - op_seconds.total() / total_seconds:.0%}"]


def _record_profile(function: Callable[[], object]) -> tuple[float, collections.Counter[str]]:
    """Returns the total seconds, and the seconds by op type. A compiled function is not an op."""
    import tensorflow as tf
    from tensorflow.tsl.profiler.protobuf.xplane_pb2 import XSpace

    with tempfile.TemporaryDirectory() as directory:
        options = tf.profiler.experimental.ProfilerOptions(host_tracer_level=3)
        with tf.profiler.experimental.Profile(directory, options):
            total_seconds = sum(time_call(function) for _ in range(_PROFILED_CALL_COUNT))
        (trace_file,) = Path(directory).rglob("*.xplane.pb")
        trace = XSpace.FromString(trace_file.read_bytes())
    op_seconds = collections.Counter[str]()
    for plane in trace.planes:
        for event in (event for line in plane.lines for event in line.events):
            _, *op_type = plane.event_metadata[event.metadata_id].name.split(":")
            if len(op_type) == 1 and "__inference" not in op_type[0]:
                name = "MatMul" if "MatMul" in op_type[0] else op_type[0]
                op_seconds[name] += event.duration_ps / 1e12
    return total_seconds, op_seconds


def profile_jobs(settings: BenchmarkSettings) -> None:
    if sys.platform != "linux":
        raise UserError(f"Profiling needs Linux to pin itself to one core, not {sys.platform}.")
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    replacements: dict[Callable, Callable] = {
        prepare_pretrain_step: prepare_pretrain_step,
        prepare_iteration: prepare_iteration,
        prepare_sampling: prepare_one_batch,
    }
    rows = []
    for job in select_jobs(settings):
        if workloads := tuple(replacements[item] for item in job.workloads if item in replacements):
            profiled_job = dataclasses.replace(job, workloads=workloads)
            rows += [[job.name, *row] for row in run_job(profiled_job, profile_operation, settings)]
    print(tabulate(rows, _HEADERS, tablefmt="github"))


if __name__ == "__main__":
    run_command(profile_jobs, BenchmarkSettings, doc=__doc__)
