"""The interface between a model package and the core."""

import dataclasses

from textgan_tf.decoding.model import Model
from textgan_tf.run import Run
from textgan_tf.training.phases import TrainingBuilder


@dataclasses.dataclass(frozen=True)
class ModelSpec:
    """Each model package defines one as `SPEC` in its module `spec`.

    Attributes:
        model_class: The networks that sampling needs.
        build_training: Adds the discriminators and optimizers, and returns the training phases.
        run_class: `Run`, extended with the operations that only this model has.
    """

    model_class: type[Model]
    build_training: TrainingBuilder
    run_class: type[Run]
