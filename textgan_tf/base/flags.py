"""Defines absl flags from `Settings` classes, parses them, and reads presets."""

import dataclasses
import os
from collections.abc import Iterable, Iterator, Sequence
from importlib import resources
from typing import Any

from absl import flags

from textgan_tf.base.errors import UserError
from textgan_tf.base.settings import Settings, get_item_type, is_sequence

_PATH_FLAG_SUFFIXES = ("_file", "_dir", "_from")
_DEFINERS: dict[type, Any] = {
    bool: flags.DEFINE_boolean,
    int: flags.DEFINE_integer,
    float: flags.DEFINE_float,
    str: flags.DEFINE_string,
}


def define_flags(classes: Iterable[type[Settings]]) -> flags.FlagValues:
    values = flags.FlagValues()
    fields = {field.name: field for cls in classes for field in dataclasses.fields(cls)}
    for name, field in fields.items():
        define = _DEFINERS[get_item_type(field)]
        if is_sequence(field):  # A path may contain a comma, so string flags are repeated.
            define = flags.DEFINE_multi_string if get_item_type(field) is str else flags.DEFINE_list
        choices = field.metadata["choices"]
        doc = (f"<{'|'.join(choices)}>: " if choices else "") + field.metadata["doc"]
        default = ",".join(map(str, field.default)) or None if is_sequence(field) else field.default  # type: ignore[arg-type]
        define(name, default, doc, flag_values=values)
    return values


def define_preset_flag(values: flags.FlagValues, model: str) -> None:
    flags.DEFINE_string(
        "preset",
        None,
        f"<{'|'.join(list_presets(model))}>: Flag values that explicit flags override.",
        values,
    )


def parse_flags(values: flags.FlagValues, arguments: Sequence[str]) -> dict[str, Any]:
    """Returns the values of the flags in `arguments` and in its flagfiles, without defaults.

    Raises:
        UserError: If a flag is unknown or invalid, or has conflicting values in `arguments`.
    """
    try:
        _, *positional_arguments = values(["", *arguments])
    except (flags.Error, ValueError) as error:
        raise UserError(f"{str(error).rstrip('.')}. See --help.") from None
    if positional_arguments:
        raise UserError(
            f"{positional_arguments[0]!r} belongs to no flag. Write each value as --flag=value."
        )
    _check_no_conflicting_values(values, arguments)
    return {name: _get_flag_value(values[name]) for name in values if values[name].present}


def list_presets(model: str) -> list[str]:
    files = (resources.files("textgan_flags") / model).iterdir()
    return sorted(f.name.removesuffix(".flags") for f in files if f.name.endswith(".flags"))


def read_preset(cls: type[Settings], model: str, name: str) -> dict[str, Any]:
    """Returns the values of the preset `name`, merged over those of the --preset that it names."""
    if name not in list_presets(model):
        raise UserError(f"--preset must be one of {', '.join(list_presets(model))}, not {name!r}.")
    values = define_flags([cls])
    define_preset_flag(values, model)
    with resources.as_file(resources.files("textgan_flags") / model / f"{name}.flags") as path:
        own_values = parse_flags(values, [f"--flagfile={path}"])
    base_values = (
        read_preset(cls, model, own_values.pop("preset")) if "preset" in own_values else {}
    )
    return base_values | own_values


def _check_no_conflicting_values(values: flags.FlagValues, arguments: Sequence[str]) -> None:
    """absl keeps the last value of a repeated flag, which only a flagfile's override should do."""
    first_values: dict[str, str] = {}
    for flag, text in _iterate_assignments(values, arguments):
        value = repr(flag.parser.parse(text))  # Unlike NaN, its repr equals itself.
        first_value = first_values.setdefault(flag.name, value)
        if first_value != value and not isinstance(flag, flags.MultiFlag):
            raise UserError(
                f"--{flag.name} takes one value, but is given as {first_value} and {value}. "
                "Remove one, or run the command once for each."
            )


def _iterate_assignments(
    values: flags.FlagValues, arguments: Sequence[str]
) -> Iterator[tuple[flags.Flag, str]]:
    """Yields each flag in the valid command line `arguments`, with its unparsed value."""
    remaining = iter(arguments)
    for argument in remaining:
        name, equals_sign, text = argument.lstrip("-").partition("=")
        if name in values:
            if not equals_sign:
                text = "true" if values[name].boolean else next(remaining)
            yield values[name], text
        elif name.removeprefix("no") in values:
            yield values[name.removeprefix("no")], "false"
        elif not equals_sign:  # --flagfile, followed by its path.
            next(remaining, None)


def _get_flag_value(flag: flags.Flag) -> Any:
    if isinstance(flag.parser, flags.ListParser):  # `Settings` rejects a non-numeric item.
        return [int(item) if item.isdecimal() else item for item in flag.value]
    # A shell does not expand the ~ in --flag=~/file.
    convert = os.path.expanduser if flag.name.endswith(_PATH_FLAG_SUFFIXES) else _decode_argument
    return list(map(convert, flag.value)) if isinstance(flag.value, list) else convert(flag.value)


def _decode_argument(value: Any) -> Any:
    """Decodes as UTF-8 the bytes of `value` that the locale's encoding could not decode."""
    try:
        return value.encode(errors="surrogateescape").decode() if isinstance(value, str) else value
    except UnicodeError:
        raise UserError(f"{value!a} is not UTF-8 text: set the terminal to UTF-8.") from None
