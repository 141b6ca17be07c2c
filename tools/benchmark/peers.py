"""Times the peers: the authors' code, through commands that the user supplies, and a release."""

import dataclasses
import functools
import json
import shlex
from pathlib import Path

from textgan_tf.base.console import log_message
from textgan_tf.base.errors import UserError
from textgan_tf.base.settings import Settings, setting

from .commands import COMMAND_ITERATION, COMMAND_SAMPLING, run_subprocess
from .context import Job
from .runner import BenchmarkSettings, run_job
from .tables import Result
from .timing import Timing, time_operation
from .workloads import ITERATION, PRETRAIN_STEP, SAMPLING

# For each of our operations, the key in the peer's JSON output and the items that it covers.
_PEER_KEYS = {
    ("relgan", PRETRAIN_STEP): ("mle_step", 1),
    ("relgan", ITERATION): ("adversarial_iteration", 1),
    ("relgan", SAMPLING): ("sample_64", 64),
    ("relgan", COMMAND_ITERATION): ("adversarial_iteration", 1),
    ("relgan", COMMAND_SAMPLING): ("sample_64", 64),
    ("tilgan", PRETRAIN_STEP): ("autoencoder_step", 1),
    ("tilgan", ITERATION): ("iteration", 1),
    ("tilgan", SAMPLING): ("sample_64", 64),
    ("tilgan", COMMAND_ITERATION): ("iteration", 1),
}


@dataclasses.dataclass(frozen=True, kw_only=True)
class PeerSettings(Settings):
    relgan_peer: str | None = setting(
        None, "Command that times the authors' RelGAN on the file {}, and prints JSON."
    )
    tilgan_peer: str | None = setting(
        None, "Command that times the authors' TILGAN on the file {}, and prints JSON."
    )
    release_dir: str | None = setting(
        None, "Checkout of an earlier release, with which to compare default pre-training."
    )

    def check_constraints(self) -> None:
        if self.release_dir and not Path(self.release_dir, "relgan_tf", "train.py").is_file():
            raise UserError(
                f"--release_dir={self.release_dir} is not a checkout: it lacks relgan_tf/train.py."
            )


class Peers:
    """Runs each peer at most once for each training file."""

    def __init__(self, settings: PeerSettings, data_dir: Path) -> None:
        self._commands = {"relgan": settings.relgan_peer, "tilgan": settings.tilgan_peer}
        self._data_dir, self._run_peer = data_dir, functools.cache(_run_peer)

    def get_command(self, job: Job) -> str | None:
        return self._commands[job.model_name] if job.has_peer else None

    def measure_seconds(self, job: Job, operation_name: str) -> float | None:
        """Returns the authors' time for the same work, or None if there is nothing to compare."""
        if not (command := self.get_command(job)):
            return None
        key, item_count = _PEER_KEYS[job.model_name, operation_name]
        return self._run_peer(command, self._data_dir / job.train_file)[key] / item_count


def compare_with_release(
    job: Job, timings: list[Timing], release_dir: str, settings: BenchmarkSettings
) -> list[Result]:
    """Runs `job` again with the commands of `release_dir`, and pairs the two runs' timings."""
    release_job = dataclasses.replace(job, checkout=release_dir)
    results = []
    for ours, theirs in zip(timings, run_job(release_job, time_operation, settings), strict=True):
        log_message(f"The release, {theirs.name}: {theirs.seconds:.4g} s")
        outcome = theirs.outcome and f"{ours.outcome} (release: {theirs.outcome})"
        results.append(Result(job, ours._replace(outcome=outcome), theirs.seconds))
    return results


def _run_peer(command: str, train_file: Path) -> dict[str, float]:
    output = run_subprocess([word.replace("{}", str(train_file)) for word in shlex.split(command)])
    result = json.loads(output.splitlines()[-1])
    log_message(f"The peer on {train_file}: {result}")
    return result
