"""Selects jobs, and runs each in a new process, so that its memory and compilations are its own."""

import dataclasses
import multiprocessing
import re
import tempfile
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import TypeVar

from textgan_tf.base.errors import UserError
from textgan_tf.base.settings import Settings, setting

from .context import Job, JobContext, Operation
from .jobs import JOBS
from .timing import CompilationCounter

Measurement = TypeVar("Measurement")
# Its last argument is --min_seconds.
MeasureFunction = Callable[[Operation, CompilationCounter, float], Measurement]


@dataclasses.dataclass(frozen=True, kw_only=True)
class BenchmarkSettings(Settings):
    data_dir: str = setting(
        "",
        "Directory with coco/train.txt, coco/test.txt, banking77/train.csv, names/names.txt and "
        "smiles/qm9.txt. Required.",
    )
    work_dir: str = setting("runs/benchmark", "Directory that keeps the pre-trained models.")
    only: str = setting("", "Run only the jobs whose name matches this regular expression.")
    min_seconds: float = setting(4.0, "Repeat each step for at least this long.", minimum=0)


def select_jobs(settings: BenchmarkSettings) -> list[Job]:
    """Returns the jobs that match --only, after checking that their training files exist."""
    if not settings.data_dir:
        raise UserError("--data_dir is required: give the directory with the corpora. See --help.")
    try:
        jobs = [job for job in JOBS if re.search(settings.only, job.name)]
    except re.error as error:
        raise UserError(f"--only={settings.only} is not a regular expression: {error}.") from None
    if not jobs:
        names = ", ".join(job.name for job in JOBS)
        raise UserError(f"--only={settings.only} matches no job. The jobs are: {names}.")
    for job in jobs:
        if not Path(settings.data_dir, job.train_file).is_file():
            raise UserError(
                f"--data_dir={settings.data_dir} lacks {job.train_file}, which the job "
                f"'{job.name}' reads. Add it, or select other jobs with --only."
            )
    return jobs


def run_job(
    job: Job, measure: MeasureFunction[Measurement], settings: BenchmarkSettings
) -> list[Measurement]:
    """Pre-trains in one new process, and applies `measure` to each workload in another."""
    with (
        tempfile.TemporaryDirectory() as directory,
        ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as pool,
    ):
        context = JobContext(job, Path(settings.data_dir), Path(settings.work_dir), Path(directory))
        pool.submit(context.pretrain_model).result()
        return pool.submit(_measure_workloads, context, measure, settings.min_seconds).result()


def _measure_workloads(
    context: JobContext, measure: MeasureFunction[Measurement], min_seconds: float
) -> list[Measurement]:
    counter = CompilationCounter(context.output_directory / "xla")
    counter.start()
    return [measure(prepare(context), counter, min_seconds) for prepare in context.job.workloads]
