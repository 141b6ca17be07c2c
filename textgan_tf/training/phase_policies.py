"""The length, validation interval and checkpoint selection of each training phase."""

import abc
import dataclasses
import math
from typing import ClassVar

from textgan_tf.base.console import log_message
from textgan_tf.storage.progress import ADVERSARIAL, PRETRAIN, PhaseSchedule
from textgan_tf.training.cluster import Cluster
from textgan_tf.training.phases import Report
from textgan_tf.training.selection import CheckpointSelector, Scores
from textgan_tf.training.state import TrainingState
from textgan_tf.training.step_runner import StepRunner

_LOGGED_SAMPLE_COUNT = 10


@dataclasses.dataclass
class PhasePolicy(abc.ABC):
    """What the outer loop needs to know about a phase.

    Attributes:
        name: The phase's name in checkpoints, logs and random seeds.
        checkpoint_names: The names of the phase's best checkpoint, if it is the run's best.
        learning_rate_flags: The flags to lower if the phase diverges.
        step_runner: Runs the model's step.
        requested_steps: The length of the phase without a time budget.
    """

    name: ClassVar[str]
    checkpoint_names: ClassVar[tuple[str, ...]]
    learning_rate_flags: ClassVar[str]

    step_runner: StepRunner
    requested_steps: int
    state: TrainingState
    selector: CheckpointSelector
    cluster: Cluster

    @property
    def time_share(self) -> float:
        """The phase's share of the remaining time budget."""
        return 1.0

    @property
    def main_score(self) -> str:
        """The validation score that the progress bar shows."""
        return "nll"

    @abc.abstractmethod
    def get_validation_interval(self, schedule: PhaseSchedule) -> int:
        """Returns the number of steps between validations."""

    @abc.abstractmethod
    def validate(self) -> Report:
        """Returns the scores of the current weights, and texts that contain no training text."""

    @abc.abstractmethod
    def select_checkpoint_names(self, scores: Scores) -> tuple[str, ...]:
        """Returns the names, besides `last`, under which to save weights with these scores."""

    def should_stop_early(self) -> bool:
        return False

    def extend_phase(self) -> None:
        """Called when a resumed phase has been lengthened."""
        return

    def prepare_phase(self) -> None:
        """Called before this process runs its first step of the phase."""
        return

    def finish_phase(self) -> Report:
        """Called after the last step. Returns any further validation scores to log."""
        return {}

    def _filter_texts(self, report: Report) -> Report:
        return {
            name: self.selector.remove_copies(value)[:_LOGGED_SAMPLE_COUNT]
            if isinstance(value, list)
            else value
            for name, value in report.items()
        }

    def _score_weights(self) -> Scores:
        return self.cluster.broadcast(self._score_samples(self.selector.sample_texts()))

    def _score_samples(self, samples: list[str]) -> Scores:
        return self.selector.score_samples(samples)


@dataclasses.dataclass
class PretrainPolicy(PhasePolicy):
    """Selects the weights with the lowest validation loss."""

    name = PRETRAIN
    checkpoint_names = ("pretrained", "best")
    learning_rate_flags = "--pretrain_learning_rate"

    steps_per_epoch: float
    early_stopping: bool
    budget_share: float

    @property
    def time_share(self) -> float:
        return self.budget_share

    def get_validation_interval(self, schedule: PhaseSchedule) -> int:
        return min(max(math.ceil(self.steps_per_epoch), schedule.schedule_steps // 12, 100), 500)

    def validate(self) -> Report:
        report = (
            self.step_runner.phase.validate()
        )  # TILGAN's validation also fits the sampling distribution.
        samples = self.selector.sample_texts(2 * _LOGGED_SAMPLE_COUNT)
        return self._filter_texts(report | {"samples": samples})

    def select_checkpoint_names(self, scores: Scores) -> tuple[str, ...]:
        if not self.early_stopping:
            return self.checkpoint_names
        progress, loss = self.state.progress, scores["nll"]
        record = progress.checkpoints.get("pretrained")
        lowest_loss = record.scores.get("nll", math.inf) if record else math.inf
        if progress.early_stopping_loss is None:
            progress.early_stopping_loss = lowest_loss
        if loss < progress.early_stopping_loss:
            progress.early_stopping_loss, progress.validations_without_improvement = loss, 0
        else:
            progress.validations_without_improvement += 1
        return self.checkpoint_names if loss < lowest_loss else ()

    def should_stop_early(self) -> bool:
        return self.state.progress.has_stopped_early

    def extend_phase(self) -> None:
        # The longer schedule raises the learning rate, and with it the loss for a while. Early
        # stopping restarts, so that it does not mistake this for overfitting.
        progress = self.state.progress
        progress.early_stopping_loss, progress.validations_without_improvement = math.inf, 0

    def finish_phase(self) -> Report:
        """Restores and scores `pretrained`, from which the adversarial phase starts."""
        record = self.state.progress.checkpoints["pretrained"]
        if self.should_stop_early():
            log_message(f"The validation loss stopped decreasing. Using step {record.step:,}.")
        self.state.load_weights("pretrained")
        scores = self._score_weights()
        record.scores |= scores
        self.state.progress.scoring_tokenizer = self.selector.scoring_tokenizer
        return dict(scores)


@dataclasses.dataclass
class AdversarialPolicy(PhasePolicy):
    """Selects the weights with the highest value of the selector's criterion.

    Attributes:
        validation_interval: The number of steps between validations.
        early_stopping: Whether consecutive validations without a gain end the phase.
        selection_start: Validations before this step select nothing, unless they end the phase.
    """

    name = ADVERSARIAL
    checkpoint_names = ("adversarial", "best")
    learning_rate_flags = "--generator_learning_rate or --discriminator_learning_rate"

    validation_interval: int
    early_stopping: bool = False
    selection_start: int = 0

    @property
    def main_score(self) -> str:
        return self.selector.criterion.name

    def get_validation_interval(self, schedule: PhaseSchedule) -> int:
        return self.validation_interval

    def prepare_phase(self) -> None:
        progress = self.state.progress
        if not self.early_stopping:
            progress.validations_without_gain = 0
        if (
            progress.scoring_tokenizer != self.selector.scoring_tokenizer  # As in format 1.
            or self.main_score not in progress.checkpoints["pretrained"].scores
        ):
            self._rescore_checkpoints()

    def validate(self) -> Report:
        report, samples = self.step_runner.phase.validate(), self.selector.sample_texts()
        scores = self._score_samples(samples)
        return self._filter_texts({**report, **scores, "samples": samples})

    def select_checkpoint_names(self, scores: Scores) -> tuple[str, ...]:
        progress = self.state.progress
        if progress.step < min(self.selection_start, progress.schedules[self.name].steps):
            return ()
        records = progress.checkpoints
        baseline, previous = records["pretrained"].scores, records.get("adversarial")
        names: tuple[str, ...] = ("adversarial",)
        if previous and not self.selector.is_better_checkpoint(scores, previous.scores, baseline):
            names = ()
        elif self.selector.compare_with_baseline(scores, baseline).is_better:
            names = self.checkpoint_names
        # TILGAN's generator starts untrained, so a score that is still rising is also a gain.
        is_rising = (
            names and previous and self.selector.is_significantly_higher(scores, previous.scores)
        )
        if "best" in names or is_rising:
            progress.validations_without_gain = 0
        elif self.early_stopping:
            progress.validations_without_gain += 1
        return names

    def should_stop_early(self) -> bool:
        return self.early_stopping and self.state.progress.has_stopped_without_gain

    def finish_phase(self) -> Report:
        progress = self.state.progress
        if self.should_stop_early() and progress.step < self.requested_steps:
            log_message(
                f"The adversarial phase showed no gain, and stopped at step {progress.step:,}. "
                f"--adversarial_iterations={self.requested_steps} continues it."
            )
        return {}

    def _rescore_checkpoints(self) -> None:
        """Recomputes stored scores, so that they are comparable with new ones."""
        progress, snapshot = self.state.progress, self.state.take_snapshot()
        scores_by_file: dict[int, Scores] = {}
        try:
            for name in ("pretrained", *self.checkpoint_names):
                if record := progress.checkpoints.get(name):
                    if record.file not in scores_by_file:
                        self.state.load_weights(name)
                        scores_by_file[record.file] = self._score_weights()
                    record.scores |= scores_by_file[record.file]
        finally:
            self.state.restore_snapshot(snapshot)
        progress.scoring_tokenizer = self.selector.scoring_tokenizer

    def _score_weights(self) -> Scores:
        scores = super()._score_weights()
        if self.main_score in scores:
            return scores
        report = self.cluster.broadcast(self.step_runner.phase.validate())
        return {k: v for k, v in report.items() if not isinstance(v, list)} | scores
