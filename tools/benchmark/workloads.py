"""The workloads that run in the job's process. Each takes its context and gives an operation."""

import functools

from .context import JobContext, Operation

PRETRAIN_STEP = "pretrain step"
ITERATION = "iteration"
SAMPLING = "4,096 samples, per text"
_SAMPLE_COUNT = 4096


def prepare_pretrain_step(context: JobContext) -> Operation:
    run_step = context.create_step_function("pretrain")
    return Operation(PRETRAIN_STEP, run_step, precision=context.precision)


def prepare_iteration(context: JobContext) -> Operation:
    run_step = context.create_step_function("adversarial")
    return Operation(ITERATION, run_step, precision=context.precision)


def prepare_sampling(context: JobContext) -> Operation:
    """Copies of training texts are not filtered out, as in the authors' code."""
    sample = functools.partial(context.run.sample, _SAMPLE_COUNT, allow_copies=True)
    return Operation(SAMPLING, sample, _SAMPLE_COUNT, precision=context.precision)
