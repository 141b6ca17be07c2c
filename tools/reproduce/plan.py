"""The types that describe an experiment."""

import dataclasses
import functools
from typing import NamedTuple

import relgan_tf
import tilgan_tf
from textgan_tf.base.flags import define_flags, define_preset_flag, parse_flags
from textgan_tf.training.settings import TrainSettings

_CONFIG_CLASSES: dict[str, type[TrainSettings]] = {
    "relgan": relgan_tf.Config,
    "tilgan": tilgan_tf.Config,
}


class Trial(NamedTuple):
    """One training run. Experiments with an equal trial share its result."""

    model: str
    flags: str  # As `relgan-train` or `tilgan-train` takes them.
    seed: int

    @property
    def name(self) -> str:
        flags = (flag.removeprefix("--").removeprefix("preset=") for flag in self.flags.split())
        return ",".join([self.model, *flags, f"seed={self.seed}"])

    @functools.cache  # noqa: B019 (editing a preset must not relabel a running trial)
    def build_config(self) -> TrainSettings:
        config_class = _CONFIG_CLASSES[self.model]
        flag_values = define_flags([config_class])
        define_preset_flag(flag_values, self.model)
        overrides = parse_flags(flag_values, self.flags.split())
        config = config_class.from_preset(overrides.pop("preset"), **overrides, seed=self.seed)
        # The spread over the seeds includes that of the validation split.
        return config.replace_defaults(split_seed=self.seed)


class Row(NamedTuple):
    label: str
    flags: str
    paper_scores: str = ""  # For the first columns, separated by " / ".
    score_prefix: str = ""  # Selects one of the trial's further sets of scores.


class Panel(NamedTuple):
    """A plot of one validation score over the adversarial iterations."""

    score_name: str
    row_labels: tuple[str, ...]


@dataclasses.dataclass(frozen=True)
class Experiment:
    model: str
    seed_count: int  # The seeds are 0 to seed_count - 1.
    score_names: tuple[str, ...]  # The table's columns.
    rows: tuple[Row, ...]
    panels: tuple[Panel, ...] = ()

    def list_trials(self, row: Row) -> list[Trial]:
        return [Trial(self.model, row.flags, seed) for seed in range(self.seed_count)]

    def list_all_trials(self) -> list[Trial]:
        """Orders the trials by seed, so that an interrupted experiment covers every row."""
        trials = [trial for row in self.rows for trial in self.list_trials(row)]
        return sorted(trials, key=lambda trial: trial.seed)
