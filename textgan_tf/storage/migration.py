"""Converts the arrays of a format 1 checkpoint to the current weight names and shapes."""

import collections
from collections.abc import Callable, Mapping

import numpy as np

WeightMigration = Callable[[Mapping[str, np.ndarray]], dict[str, np.ndarray]]


def is_weight(key: str) -> bool:
    """Whether `key` names a network's weight, as opposed to an array that only resuming needs."""
    return not key.startswith(("optimizers/", "state/"))


def migrate_arrays(
    arrays: Mapping[str, np.ndarray], migrate_weights: WeightMigration
) -> dict[str, np.ndarray]:
    """Applies `migrate_weights` to the weights, and to each slot of each optimizer.

    A slot's key is optimizers/OPTIMIZER/WEIGHT/SLOT. Format 1 has no keys under state/.
    """
    groups: dict[tuple[str, str], dict[str, np.ndarray]] = collections.defaultdict(dict)
    for key, array in arrays.items():
        if key.startswith("optimizers/"):
            _, optimizer, *weight_path, slot = key.split("/")
            groups[f"optimizers/{optimizer}/", f"/{slot}"]["/".join(weight_path)] = array
        elif is_weight(key):
            groups["", ""][key] = array
    return {key: array for key, array in arrays.items() if key.startswith("state/")} | {
        prefix + name + suffix: array
        for (prefix, suffix), group in groups.items()
        for name, array in migrate_weights(group).items()
    }
