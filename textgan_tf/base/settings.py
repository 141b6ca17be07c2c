"""Frozen dataclasses that validate themselves, and from which the flags are generated."""

import dataclasses
import math
import numbers
import os
import types
import typing
from collections.abc import Iterable, Sequence
from typing import Any

from textgan_tf.base.errors import UserError

_TYPE_NAMES = {bool: "true or false", int: "a whole number", float: "a number", str: "text"}


def setting(
    default: Any,
    doc: str,
    *,
    choices: Sequence[str] = (),
    minimum: float = -math.inf,
    maximum: float = math.inf,
    above: float = -math.inf,
    below: float = math.inf,
    legacy: Any = dataclasses.MISSING,
) -> Any:
    """Declares a field of `Settings`, with its help text and the values that it accepts.

    `legacy` is the value for a stored run that predates the setting. It defaults to `default`.
    """
    bounds = {"at least": minimum, "at most": maximum, "above": above, "below": below}
    return dataclasses.field(
        default=default,
        metadata={"doc": doc, "choices": choices, "bounds": bounds, "legacy": legacy},
    )


def override_default(cls: type["Settings"], name: str, default: Any) -> Any:
    """Declares an inherited field again, with another default."""
    return dataclasses.field(default=default, metadata=cls.__dataclass_fields__[name].metadata)


def get_legacy_values(cls: type["Settings"]) -> dict[str, Any]:
    """Returns the `legacy` value of each field that declares one."""
    values = {field.name: field.metadata["legacy"] for field in dataclasses.fields(cls)}
    return {name: value for name, value in values.items() if value is not dataclasses.MISSING}


def get_item_type(field: dataclasses.Field) -> type:
    """Returns `int` for a field of type `int`, `int | None` or `tuple[int, ...]`."""
    return next(iter(typing.get_args(field.type)), field.type)  # type: ignore[return-value]


def is_sequence(field: dataclasses.Field) -> bool:
    return typing.get_origin(field.type) is tuple


@dataclasses.dataclass(frozen=True, kw_only=True)
class Settings:
    """Checks each field against its annotation and its `setting`, and converts its type.

    A field is a bool, int, float or str, one of those or None, or a tuple of one of those.
    """

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            value = getattr(self, field.name)
            if is_sequence(field):
                is_iterable = isinstance(value, Iterable) and not isinstance(value, str)
                items = value if is_iterable else [value]
                value = tuple(_convert_value(field, item) for item in items)
            elif value is not None or not isinstance(field.type, types.UnionType):
                value = _convert_value(field, value)
            object.__setattr__(self, field.name, value)
        self.check_constraints()

    def check_constraints(self) -> None:
        """Raises `UserError` for an invalid combination of fields. Subclasses extend it."""


def _convert_value(field: dataclasses.Field, value: Any) -> Any:
    """Returns `value` as the field's built-in type, or raises `UserError` if it is invalid."""

    def make_error(constraint: str) -> UserError:
        return UserError(f"--{field.name} must be {constraint}, not {value!r}.")

    item_type = get_item_type(field)
    if isinstance(value, os.PathLike):
        value = os.fspath(value)
    accepted_type = {int: numbers.Integral, float: numbers.Real}.get(item_type, item_type)
    if not isinstance(value, accepted_type) or (isinstance(value, bool) and item_type is not bool):
        raise make_error(_TYPE_NAMES[item_type])
    converted = item_type(value)
    if (choices := field.metadata["choices"]) and converted not in choices:
        raise make_error("one of " + ", ".join(choices))
    if item_type in (int, float):
        minimum, maximum, above, below = field.metadata["bounds"].values()
        if not (minimum <= converted <= maximum and above < converted < below):
            bounds = field.metadata["bounds"].items()
            limits = [f"{name} {bound}" for name, bound in bounds if math.isfinite(bound)]
            raise make_error(" and ".join(limits) or "finite")
    return converted
