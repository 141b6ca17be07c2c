"""The implementation of `relgan-train` and `tilgan-train`."""

import dataclasses

from textgan_tf import api
from textgan_tf.base.settings import Settings, setting
from textgan_tf.cli.command import run_command
from textgan_tf.training.settings import TrainSettings


@dataclasses.dataclass(frozen=True, kw_only=True)
class _OutputSettings(Settings):
    run_dir: str | None = setting(
        None, "Run directory; runs/MODEL by default. If it contains a run, that run is resumed."
    )


def run_train_command(config_class: type[TrainSettings], doc: str | None) -> None:
    def train(config: TrainSettings, output: _OutputSettings) -> None:
        api.run_training(config, output.run_dir or f"runs/{config.model_name}")

    run_command(train, config_class, _OutputSettings, doc=doc)
