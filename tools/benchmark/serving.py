"""Times an export in TensorFlow's C session, with XLA off, beside `run.sample`.

    python -m tools.benchmark.serving --run_dir=runs/coco

Both sides get the same seeds, alternately. The session's time includes copying its inputs and
outputs, and not a server's network or batching. Run it on an idle machine.
"""

import dataclasses
import statistics
import tempfile
import time
from typing import TYPE_CHECKING

from textgan_tf.base.settings import Settings, setting
from textgan_tf.cli.command import run_command
from textgan_tf.cli.run_loading import load_run
from textgan_tf.storage.settings import RunSettings
from tools.session_loader import LoaderProcess

if TYPE_CHECKING:
    from textgan_tf.run import Run

WARM_UP_REQUESTS = 3


@dataclasses.dataclass(frozen=True, kw_only=True)
class ServingBenchmarkSettings(Settings):
    requests: int = setting(200, "Number of one-row requests to time.", minimum=1)
    batches: int = setting(10, "Number of batches of each size to time.", minimum=1)
    allow_copies: bool = setting(False, "Time both sides without the copy guard.")


def time_requests(
    run: "Run", loader: LoaderProcess, row_count: int, request_count: int, allow_copies: bool
) -> tuple[float, float]:
    """Returns the median seconds of a request, in this process and in the session."""
    from textgan_tf.decoding.sampler import make_row_seeds

    in_process, in_session = [], []
    for seed in range(WARM_UP_REQUESTS + request_count):
        start_time = time.perf_counter()
        run.sample(row_count, seed, allow_copies=allow_copies)
        in_process.append(time.perf_counter() - start_time)
        loader.run(seed=make_row_seeds(seed, 0, row_count).tolist())
        in_session.append(loader.seconds)
    return statistics.median(in_process[WARM_UP_REQUESTS:]), statistics.median(
        in_session[WARM_UP_REQUESTS:]
    )


def benchmark_serving(run_settings: RunSettings, settings: ServingBenchmarkSettings) -> None:
    run = load_run(run_settings)
    with (
        tempfile.TemporaryDirectory() as directory,
        LoaderProcess(run.export(directory, allow_copies=settings.allow_copies)) as loader,
    ):
        api_seconds, session_seconds = time_requests(
            run, loader, 1, settings.requests, settings.allow_copies
        )
        print(
            f"1 row: run.sample {api_seconds * 1e3:.1f} ms, session {session_seconds * 1e3:.1f} ms "
            f"({session_seconds / api_seconds:.2f}x the time)"
        )
        for row_count in (64, 512):
            api_seconds, session_seconds = time_requests(
                run, loader, row_count, settings.batches, settings.allow_copies
            )
            print(
                f"{row_count} rows: run.sample {row_count / api_seconds:,.0f} texts/s, "
                f"session {row_count / session_seconds:,.0f} texts/s "
                f"({api_seconds / session_seconds:.2f}x the rate)"
            )


if __name__ == "__main__":
    run_command(benchmark_serving, RunSettings, ServingBenchmarkSettings, doc=__doc__)
