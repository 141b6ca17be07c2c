"""The interface through which a model provides its training steps."""

import dataclasses
import math
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import keras
import numpy as np
import tensorflow as tf

from textgan_tf.base.batch import Batch
from textgan_tf.data.corpus import Corpus
from textgan_tf.storage.progress import ADVERSARIAL, PRETRAIN, TEACHER
from textgan_tf.training.components import Components
from textgan_tf.training.optimizer import Optimizer
from textgan_tf.training.reward_adapter import RewardAdapter

_WARM_UP_SHARE = 0.05  # Of the schedule's steps.
_MIN_RATE_RATIO = 0.02  # Of the peak learning rate.


class StepContext(NamedTuple):
    """The step index, schedule length and random seed passed to one training step."""

    step: tf.Tensor  # The steps completed in this phase.
    schedule_steps: tf.Tensor  # The length of the phase's learning-rate schedule.
    seed: tf.Tensor  # Specific to the run, phase, step and replica.
    inputs: Any = ()  # This replica's rows of the arrays from `Phase.prepare_inputs`.

    def compute_learning_rate(self, peak: float, schedule: str) -> tf.Tensor:
        """Returns this step's rate. `schedule` is "constant", "linear" or "cosine"."""
        if schedule == "constant":
            return tf.constant(peak)
        fraction = tf.minimum(tf.cast((self.step + 1) / self.schedule_steps, tf.float32), 1.0)
        progress = (fraction - _WARM_UP_SHARE) / (1 - _WARM_UP_SHARE)
        if schedule == "linear":  # The last step has the rate of one step's decrease, and not 0.
            decay = tf.maximum(1 - progress, tf.cast(1 / self.schedule_steps, tf.float32))
        else:
            decay = tf.maximum((1 + tf.cos(math.pi * progress)) / 2, _MIN_RATE_RATIO)
        return peak * tf.where(fraction < _WARM_UP_SHARE, fraction / _WARM_UP_SHARE, decay)


Report = dict[str, float | list[str]]  # Scalars and lists of texts, by name.


@dataclasses.dataclass(frozen=True)
class Phase:
    """A model's part of one training phase.

    Attributes:
        step: Graph code for one iteration on one replica. It returns scalars to log.
        batches: The number of batches of real texts that each step receives.
        optimizers: The optimizers, by the names under which their slots are stored.
        validate: Evaluates the current weights. Pre-training selects by the entry "nll".
        prepare_inputs: Python code that runs before each step. It maps the step's index and the
            labels of its batches, [batches, B], to nested arrays of B rows and scalars to log.
        state: Further variables that checkpoints store during this phase, for resuming only.
        finish: Changes `state` after the last step. A run that resumes there calls it again.
    """

    step: Callable[[list[Batch], StepContext], dict[str, tf.Tensor]]
    batches: int
    optimizers: Mapping[str, Optimizer]
    validate: Callable[[], Report]
    prepare_inputs: Callable[[int, np.ndarray], tuple[Any, dict[str, float]]] | None = None
    state: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    finish: Callable[[], None] = lambda: None


@dataclasses.dataclass(frozen=True)
class TrainingSpec:
    networks: Mapping[str, keras.layers.Layer]  # The model's networks and the discriminators.
    pretrain: Phase
    adversarial: Phase
    reward_adapter: RewardAdapter | None = None  # Required in a run with a reward.
    teacher: Phase | None = None  # Between the other two.

    @property
    def phases(self) -> dict[str, Phase]:
        phases = {PRETRAIN: self.pretrain, TEACHER: self.teacher, ADVERSARIAL: self.adversarial}
        return {name: phase for name, phase in phases.items() if phase}


# The first argument is a `Model` of the class that the same `ModelSpec` names.
TrainingBuilder = Callable[[Any, Corpus, Components], TrainingSpec]
