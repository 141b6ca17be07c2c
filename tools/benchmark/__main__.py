"""Times training, sampling and the commands, and prints the tables of docs/speed.md.

    python -m tools.benchmark --data_dir=DATA --page_file=docs/speed.md \\
        --relgan_peer="python3.7 time_relgan.py CHECKOUT {}"

Run it on an idle machine. Each job runs in a new process, on a model that is pre-trained once and
kept in --work_dir.
"""

import dataclasses
from pathlib import Path

from textgan_tf.base.console import log_message
from textgan_tf.base.settings import Settings, setting
from textgan_tf.cli.command import run_command
from textgan_tf.data.writers import write_file_atomically

from .peers import Peers, PeerSettings, compare_with_release
from .runner import BenchmarkSettings, run_job, select_jobs
from .tables import Result, format_rows, format_table, update_tables
from .timing import time_operation


@dataclasses.dataclass(frozen=True, kw_only=True)
class TableSettings(Settings):
    rounds: int = setting(
        3, "Times to run each job that has a peer, alternating with that peer.", minimum=1
    )
    page_file: str | None = setting(
        None,
        "Markdown file with the tables <!-- timings --> and <!-- ablations --> to update.",
    )


def run_benchmark(
    settings: BenchmarkSettings, peer_settings: PeerSettings, table_settings: TableSettings
) -> None:
    jobs, results = select_jobs(settings), []
    for round_index in range(table_settings.rounds):
        peers = Peers(peer_settings, Path(settings.data_dir))
        for job in jobs:
            if round_index and not peers.get_command(job):
                continue
            timings = run_job(job, time_operation, settings)
            for timing in timings:
                log_message(f"{job.name}, {timing.name}: {timing.seconds:.4g} s")
            if job.has_release_peer and peer_settings.release_dir:
                results += compare_with_release(job, timings, peer_settings.release_dir, settings)
            else:
                results += [Result(job, t, peers.measure_seconds(job, t.name)) for t in timings]
    rows = format_rows(results)
    print(format_table(rows))
    if table_settings.page_file:
        page = Path(table_settings.page_file)
        write_file_atomically(page, update_tables(page.read_text("utf-8"), rows).encode())


if __name__ == "__main__":
    run_command(run_benchmark, BenchmarkSettings, PeerSettings, TableSettings, doc=__doc__)
