"""Stores the scores, curves and settings of each trial in one JSON file."""

import dataclasses
import json
from pathlib import Path
from typing import Any

from textgan_tf.base.errors import UserError
from textgan_tf.base.settings import get_legacy_values
from textgan_tf.data.settings import find_inapplicable_data_settings
from textgan_tf.data.writers import write_file_atomically

from .plan import Trial

Result = dict[str, Any]


class ResultStore:
    def __init__(self, directory: Path) -> None:
        self.directory = directory

    def read(self, trial: Trial) -> Result | None:
        """Returns the trial's result, or None if it has not finished.

        Raises:
            UserError: The trial's flags now resolve to other settings than the stored ones.
        """
        path = self._get_path(trial)
        if not path.exists():
            return None
        result, config = json.loads(path.read_bytes()), trial.build_config()
        # A setting that is newer than the result had its legacy value then.
        defaults = {field.name: field.default for field in dataclasses.fields(config)}
        legacy_values = get_legacy_values(type(config)) | {"split_seed": trial.seed}
        stored = _convert_to_json(defaults | legacy_values) | result["settings"]
        inapplicable_settings = config.find_inapplicable_settings({})
        inapplicable_settings |= find_inapplicable_data_settings(config, tokenizer_kind="word")
        derived_names = {
            *config.resolved_settings,
            "validation_fraction",
        }  # If None, from the data.
        for name, value in _convert_to_json(dataclasses.asdict(config)).items():
            is_derived = value is None and name in derived_names
            if stored[name] != value and not is_derived and name not in inapplicable_settings:
                raise UserError(
                    f"{path} was made with --{name}={stored[name]}, but its flags now give "
                    f"--{name}={value}. Delete it to train it again."
                )
        return result

    def read_finished(self, trials: list[Trial]) -> list[Result]:
        return [result for trial in trials if (result := self.read(trial))]

    def write(self, trial: Trial, result: Result) -> None:
        sections = _round_floats(result) | {"settings": dataclasses.asdict(trial.build_config())}
        lines = (f"{json.dumps(name)}: {json.dumps(value)}" for name, value in sections.items())
        write_file_atomically(self._get_path(trial), ("{\n" + ",\n".join(lines) + "\n}\n").encode())

    def _get_path(self, trial: Trial) -> Path:
        return self.directory / "numbers" / f"{trial.name}.json"


def _convert_to_json(settings: dict[str, Any]) -> dict[str, Any]:
    """Converts tuples to lists, for comparison with stored values."""
    return json.loads(json.dumps(settings))


def _round_floats(result: Result) -> Result:
    return json.loads(json.dumps(result), parse_float=lambda text: round(float(text), 4))
