"""A benchmark job, and the model and files that its workloads use.

Importing this module does not import TensorFlow: a child process inherits its parent's peak memory.
"""

import dataclasses
import functools
import itertools
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import relgan_tf
import tilgan_tf
from textgan_tf import api
from textgan_tf.storage.run_directory import RunDirectory
from textgan_tf.training.settings import TrainSettings

if TYPE_CHECKING:
    from textgan_tf.run import Run
    from textgan_tf.training.session import Session

_CONFIG_CLASSES: dict[str, type[TrainSettings]] = {
    "relgan": relgan_tf.Config,
    "tilgan": tilgan_tf.Config,
}
_PRETRAINING_SETTINGS: dict[str, dict[str, Any]] = {
    "relgan": {"pretrain_learning_rate": 2e-3},
    "tilgan": {"pretrain_learning_rate": 1e-3, "autoencoder_optimizer": "adam"},
}
_SCHEDULE_STEPS = 10_000


class Operation(NamedTuple):
    """One row of the benchmark: a function that is ready to be timed."""

    name: str
    function: Callable[[], object]
    item_count: int = 1  # The time of one call is divided by this.
    is_repeated: bool = True  # If false, one call is timed, with its start-up and compilation.
    baseline: Callable[[], object] | None = None  # Its time is subtracted from that one call's.
    describe_outcome: Callable[[], str] = str  # Called after the timing.
    precision: str = "float32"


@dataclasses.dataclass(frozen=True)
class Job:
    """Workloads that run in one process, with one config.

    Attributes:
        train_file: A path relative to --data_dir.
        overrides: Settings that replace those of the preset, or the defaults. Jobs with the same
            model, file and preset share pre-trained weights, so these must not change their shapes.
        preset: The preset with the authors' sizes, for a job that is compared with their code.
        pretrain_epochs: The length of the pre-training that precedes all timing. 0 skips it.
        has_peer: Whether to compare the job with the authors' code.
        has_release_peer: Whether to compare it with --release_dir. It may only run commands.
        checkout: The directory whose packages the commands run, or None for the installed ones.
    """

    name: str
    model_name: str
    train_file: str
    workloads: tuple[Callable[["JobContext"], Operation], ...]
    overrides: dict[str, Any] = dataclasses.field(default_factory=dict)
    preset: str | None = None
    pretrain_epochs: float = 1
    has_peer: bool = True
    has_release_peer: bool = False
    checkout: str | None = None
    is_ablation: bool = False


class JobContext:
    def __init__(self, job: Job, data_dir: Path, work_dir: Path, output_directory: Path) -> None:
        self.job, self.data_dir, self.output_directory = job, data_dir, output_directory
        self.train_file = data_dir / job.train_file
        corpus_name = self.train_file.parent.name
        self.run_dir = work_dir / f"{job.model_name}-{corpus_name}-{job.preset or 'defaults'}"

    def build_config(self, **overrides: Any) -> TrainSettings:
        config_class = _CONFIG_CLASSES[self.job.model_name]
        settings = {**self.job.overrides, "train_file": self.train_file, **overrides}
        if self.job.preset:
            return config_class.from_preset(self.job.preset, **settings)
        return config_class(**settings)

    def pretrain_model(self) -> None:
        """Pre-trains briefly, unless that has been done: an untrained model never ends a text."""
        marker_file = self.run_dir / "finished"
        if self.job.pretrain_epochs and not marker_file.exists():
            config = self.build_config(
                pretrain_epochs=self.job.pretrain_epochs,
                pretrain_schedule="cosine",
                batch_size=64,
                adversarial_iterations=0,
                **_PRETRAINING_SETTINGS[self.job.model_name],
            )
            api.run_training(config, self.run_dir)
            marker_file.touch()

    @functools.cached_property
    def run(self) -> "Run":
        return api.load(self.run_dir, precision=self.build_config().precision)

    @property
    def precision(self) -> str:
        """The precision of the steps and of `run`."""
        return self.run.model.execution.precision

    def create_step_function(self, phase_name: str) -> Callable[[], object]:
        """Resets to the pre-trained weights. Returns a function that runs the phase's next step."""
        session, initial_snapshot = self._session_and_snapshot
        session.state.restore_snapshot(initial_snapshot)
        run_step, step_indices = session.create_step_runner(phase_name), itertools.count()
        return lambda: run_step(next(step_indices), _SCHEDULE_STEPS)

    @functools.cached_property
    def _session_and_snapshot(self) -> tuple["Session", dict[str, Any]]:
        spec = api.load_model_spec(self.job.model_name)
        from textgan_tf.training.session import Session

        # A negligible learning rate keeps the generated texts at their length during the timing.
        config = self.build_config(init_from=self.run_dir, generator_learning_rate=1e-9)
        directory = RunDirectory(self.output_directory / "session")
        session = Session(spec.model_class, spec.build_training, config, directory, {})
        return session, session.state.take_snapshot()
