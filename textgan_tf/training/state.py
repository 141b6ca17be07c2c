"""A run's weights, optimizer slots and progress, and their transfer to and from checkpoints."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from textgan_tf.storage.checkpoints import Arrays, Checkpoints
from textgan_tf.storage.progress import CheckpointRecord, Progress
from textgan_tf.storage.weights import assign_weights, get_named_weights
from textgan_tf.training.phases import TrainingSpec


class TrainingState:
    def __init__(
        self,
        training: TrainingSpec,
        checkpoints: Checkpoints,
        is_chief: bool,
        custom_layers: Mapping[str, Any],
    ) -> None:
        """`custom_layers` are the user's. Their random state, such as Dropout's, is saved too."""
        self.progress = Progress()
        self._checkpoints, self._is_chief = checkpoints, is_chief
        self._weights = get_named_weights(training.networks)
        self._slots = {
            phase_name: {
                f"optimizers/{optimizer_name}/{slot_name}": variable
                for optimizer_name, optimizer in phase.optimizers.items()
                for slot_name, variable in optimizer.slots.items()
            }
            | {f"state/{name}": variable for name, variable in phase.state.items()}
            for phase_name, phase in training.phases.items()
        }
        self._seed_states = {
            f"state/seeds/{keyword}/{index}": variable.value
            for keyword, layer in custom_layers.items()
            for index, variable in enumerate(layer.variables)
            if variable.name == "seed_generator_state"
        }
        # The weights of each named checkpoint, so that no worker reads files that the chief
        # may be replacing. Names that refer to one file share its arrays.
        self._saved_weights: dict[str, Arrays] = {}

    def restore_last_checkpoint(self) -> None:
        """Verifies every named checkpoint, and continues from `last`."""
        self.progress, arrays = self._checkpoints.read_resumable()
        # Earlier releases saved no random state.
        initial_states = {name: state.numpy() for name, state in self._seed_states.items()}
        self.restore_snapshot(initial_states | arrays)
        weights_by_file = {
            number: self._checkpoints.read_weights(number) for number in self.progress.file_numbers
        }
        for name, record in self.progress.checkpoints.items():
            self._saved_weights[name] = weights_by_file[record.file]

    def take_snapshot(self) -> Arrays:
        """Returns the weights, and the optimizer slots of the current phase."""
        return {name: variable.numpy() for name, variable in self._get_variables().items()}

    def restore_snapshot(self, arrays: Arrays) -> None:
        assign_weights(self._get_variables(), arrays)

    def load_weights(self, checkpoint_name: str, weights: dict[str, Any] | None = None) -> None:
        """Assigns a checkpoint to the run's weights, or to other `weights` of the same names."""
        assign_weights(weights or self._weights, self._saved_weights[checkpoint_name])

    def save(self, names: Iterable[str], scores: dict[str, float]) -> None:
        """Saves the current state as `last` and under `names`. Only the chief writes the file.

        Raises:
            FloatingPointError: If a weight or an optimizer slot is not finite.
        """
        progress, arrays = self.progress, self.take_snapshot()
        if not all(np.isfinite(array).all() for array in arrays.values()):
            raise FloatingPointError("a weight")
        # The files of the previous save are retained, in case this one becomes corrupt.
        retained_numbers = progress.file_numbers
        number = self._checkpoints.get_next_number()
        weights = {key: arrays[key] for key in self._weights}
        for name in (*names, "last"):
            progress.checkpoints[name] = CheckpointRecord(
                number, progress.phase, progress.step, dict(scores)
            )
            self._saved_weights[name] = weights
        if self._is_chief:
            self._checkpoints.write(progress, arrays, retained_numbers)

    def _get_variables(self) -> dict[str, Any]:
        return self._weights | self._seed_states | self._slots[self.progress.phase]
