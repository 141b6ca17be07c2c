"""Converts gradients to weight updates, for every network of both models."""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

import keras
import tensorflow as tf


class Optimizer:
    """Densifies, all-reduces, clips and applies gradients, with TensorFlow's fused kernels.

    Keras's optimizers clip each replica's gradient before summing them, which makes the update
    depend on the number of replicas. The step count is an argument, so the slots are the only
    state.
    """

    def __init__(
        self,
        kind: str,
        weights: Mapping[str, Any],
        clip_norm: float,
        beta_1: float = 0.9,
        weight_decay: float = 0.0,
        decayed_names: Collection[str] = (),
        schedule: Callable[[tf.Tensor], Any] | None = None,
        epsilon: float = 1e-7,
        is_epsilon_debiased: bool = False,
        beta_2: float = 0.999,
    ) -> None:
        """Creates the slots.

        Args:
            kind: "adam", "rmsprop" or "sgd".
            weights: The variables to update, by name. Those that are not trainable are ignored.
            clip_norm: The maximum global norm of the gradients.
            beta_1: Adam's decay rate for the first moment.
            weight_decay: The decoupled weight decay, relative to the learning rate.
            decayed_names: The weights that decay.
            schedule: Maps the number of updates to the learning rate, in place of `apply`'s rate.
            epsilon: The constant in the denominator of Adam and RMSProp.
            is_epsilon_debiased: Whether Adam adds `epsilon` after the bias correction of its
                second moment, as PyTorch does, and not before it.
            beta_2: Adam's decay rate for the second moment.
        """
        self._weights = {name: weight for name, weight in weights.items() if weight.trainable}
        self._kind, self._clip_norm, self._epsilon = kind, clip_norm, epsilon
        self._is_epsilon_debiased = is_epsilon_debiased
        self._beta_1, self._beta_2, self._weight_decay = beta_1, beta_2, weight_decay
        self._decayed_names, self._schedule = set(decayed_names), schedule
        self.variables = list(self._weights.values())
        self.slots = {
            f"{name}/{slot}": tf.Variable(tf.zeros(weight.shape), trainable=False)
            for name, weight in self._weights.items()
            for slot in (() if kind == "sgd" else ("m", "v"))
        }

    def compute_gradients(
        self, tape: tf.GradientTape, target: Any, upstream: Any = None
    ) -> list[tf.Tensor]:
        """Returns dense gradients, since the norm of a sparse one is wrong if an id repeats."""
        gradients = tape.gradient(target, self.variables, upstream)
        return [
            tf.zeros(variable.shape) if gradient is None else tf.convert_to_tensor(gradient)
            for variable, gradient in zip(self.variables, gradients, strict=True)
        ]

    def get_learning_rate(self, rate: Any, updates_done: tf.Tensor) -> Any:
        """Returns the rate that the next call of `apply` with these arguments uses."""
        return tf.cast(self._schedule(updates_done), tf.float32) if self._schedule else rate

    def apply(
        self, gradients: Sequence[tf.Tensor], rate: Any, updates_done: tf.Tensor
    ) -> tf.Tensor:
        """Applies the mean of the replicas' gradients, and returns its norm before clipping.

        The norm is not finite if any gradient is not, which is how the loop detects divergence.
        """
        replica = tf.distribute.get_replica_context()
        if replica.num_replicas_in_sync > 1:
            gradients = replica.all_reduce("MEAN", list(gradients))
        norm = tf.linalg.global_norm(gradients)
        clipped = tf.cond(
            norm > self._clip_norm,
            lambda: [gradient * (self._clip_norm / norm) for gradient in gradients],
            lambda: list(gradients),
        )
        self._update_weights(clipped, self.get_learning_rate(rate, updates_done), updates_done)
        return norm

    def _update_weights(
        self, gradients: Sequence[tf.Tensor], rate: Any, updates_done: tf.Tensor
    ) -> None:
        count = tf.cast(updates_done + 1, tf.float32)
        adam_epsilon = self._epsilon * (
            (1 - self._beta_2**count) ** 0.5 if self._is_epsilon_debiased else 1
        )
        for (name, weight), gradient in zip(self._weights.items(), gradients, strict=True):
            # Every replica has the same gradient, and updates its own copy through `handle`.
            if self._weight_decay and name in self._decayed_names:
                _subtract_scaled(weight, rate * self._weight_decay, tf.convert_to_tensor(weight))
            if self._kind == "sgd":
                _subtract_scaled(weight, rate, gradient)
                continue
            m, v = self.slots[f"{name}/m"].handle, self.slots[f"{name}/v"].handle
            arguments = {"var": weight.handle, "grad": gradient, "lr": rate}
            if self._kind == "rmsprop":
                tf.raw_ops.ResourceApplyRMSProp(
                    **arguments, ms=v, mom=m, rho=0.9, momentum=0.0, epsilon=self._epsilon
                )
            else:
                tf.raw_ops.ResourceApplyAdam(
                    **arguments,
                    m=m,
                    v=v,
                    beta1=self._beta_1,
                    beta2=self._beta_2,
                    beta1_power=self._beta_1**count,
                    beta2_power=self._beta_2**count,
                    epsilon=adam_epsilon,
                )


class KerasOptimizer(Optimizer):
    """Updates with a Keras optimizer, whose learning rate and any clipping take precedence.

    Keras clips on each replica and then sums. All replicas already have the mean gradient here,
    so dividing it and the clipping threshold by their number gives the update of one device.
    """

    def __init__(
        self, optimizer: keras.optimizers.Optimizer, weights: Mapping[str, Any], clip_norm: float
    ) -> None:
        """Builds `optimizer`, which must be new and created in the current strategy's scope."""
        self._optimizer = optimizer
        strategy = tf.distribute.get_strategy()
        self._replica_count = strategy.num_replicas_in_sync
        for name in ("clipnorm", "clipvalue", "global_clipnorm"):
            if threshold := getattr(optimizer, name):
                setattr(optimizer, name, threshold / self._replica_count)
                clip_norm = float("inf")
        super().__init__("sgd", weights, clip_norm)
        for path, weight in self._weights.items():  # Muon selects its update rule by the path.
            for variable in (weight, *strategy.experimental_local_results(weight)):
                variable.path = path
        optimizer.build(self.variables)
        # Keras's variable names differ between processes, but their order does not.
        self.slots = {f"keras/{index}": v.value for index, v in enumerate(optimizer.variables)}

    def get_learning_rate(self, rate: Any, updates_done: tf.Tensor) -> tf.Tensor:
        return tf.cast(tf.convert_to_tensor(self._optimizer.learning_rate), tf.float32)

    def _update_weights(
        self, gradients: Sequence[tf.Tensor], rate: Any, updates_done: tf.Tensor
    ) -> None:
        self._optimizer.apply([gradient / self._replica_count for gradient in gradients])


def _subtract_scaled(weight: Any, rate: Any, direction: tf.Tensor) -> None:
    tf.raw_ops.ResourceApplyGradientDescent(var=weight.handle, alpha=rate, delta=direction)
