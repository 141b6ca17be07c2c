"""Exports a trained run for TensorFlow Serving, and prints the new version's directory."""

import dataclasses

from textgan_tf.base.errors import UserError
from textgan_tf.base.settings import Settings, setting
from textgan_tf.cli.command import run_command
from textgan_tf.cli.run_loading import load_run
from textgan_tf.serving.versions import validate_export_dir
from textgan_tf.storage.settings import RunSettings


@dataclasses.dataclass(frozen=True, kw_only=True)
class ExportSettings(Settings):
    export_dir: str | None = setting(
        None, "The directory of numbered versions that a server watches."
    )
    allow_copies: bool = setting(False, "Let the export return training texts, whole or in part.")
    score: bool = setting(False, "Add RelGAN's signature score, which reveals memorized texts.")


def export_run(source: RunSettings, settings: ExportSettings) -> None:
    if not settings.export_dir:
        raise UserError("Give --export_dir, the directory that the server will watch.")
    export_dir = validate_export_dir(settings.export_dir)
    if source.precision != "float32":
        raise UserError(f"--precision={source.precision} cannot apply: exports are float32.")
    print(load_run(source).export(export_dir, settings.allow_copies, settings.score))


def main() -> None:
    run_command(export_run, RunSettings, ExportSettings, doc=__doc__)


if __name__ == "__main__":
    main()
