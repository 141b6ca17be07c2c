"""Works in a TILGAN run's latent space.

Give one of --encode, --decode, --interpolate and --vary.
"""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from textgan_tf.base.errors import UserError
from textgan_tf.cli.command import run_command
from textgan_tf.cli.run_loading import load_run
from textgan_tf.data.writers import format_plain_text
from textgan_tf.storage.settings import RunSettings
from tilgan_tf.latent_settings import LatentSettings

if TYPE_CHECKING:
    from tilgan_tf.run import TILGANRun


# Each operation, with the other flags that apply to it.
_OPERATION_FLAGS = {
    "encode": (),
    "decode": ("label", "allow_copies"),
    "interpolate": ("label", "allow_copies", "steps"),
    "vary": ("label", "allow_copies", "num_samples", "seed", "noise"),
}


def run_operation(source: RunSettings, settings: LatentSettings) -> None:
    options = _select_options(settings)
    run = cast("TILGANRun", load_run(source))
    if run.model_name != "tilgan":
        raise UserError(f"{run.run_dir} is a {run.model_name} run, which has no latents.")
    if settings.encode:
        print(*(json.dumps(latent.tolist()) for latent in run.encode(settings.encode)), sep="\n")
        return
    if settings.decode:
        texts = run.decode(_read_latents(Path(settings.decode)), **options)
    elif settings.vary:
        texts = run.vary(settings.vary, **options)
    else:
        texts = run.interpolate(settings.interpolate[0], settings.interpolate[1], **options)
    print(format_plain_text(texts, run.config.multiline), end="")


def _select_options(settings: LatentSettings) -> dict[str, Any]:
    """Returns the requested operation's keyword arguments, and refuses any other flag."""
    operations = [name for name in _OPERATION_FLAGS if getattr(settings, name)]
    if len(operations) != 1:
        raise UserError("Give exactly one of --encode, --decode, --interpolate and --vary.")
    if len(settings.interpolate) not in (0, 2):
        raise UserError("Give --interpolate twice: the first text, and the last.")
    flags = _OPERATION_FLAGS[operations[0]]
    for name in _OPERATION_FLAGS["vary"] + _OPERATION_FLAGS["interpolate"]:
        if name not in flags and getattr(settings, name) != getattr(LatentSettings, name):
            raise UserError(f"--{name} does not apply to --{operations[0]}: leave it out.")
    return {name: getattr(settings, name) for name in flags}


def _read_latents(path: Path) -> np.ndarray:
    try:
        lines = path.read_text("utf-8-sig").splitlines()
        return np.array([json.loads(line) for line in lines if line.strip()], np.float32)
    except (ValueError, TypeError):
        raise UserError(f"{path} does not hold latents: give lines that --encode wrote.") from None


def main() -> None:
    run_command(run_operation, RunSettings, LatentSettings, doc=__doc__)


if __name__ == "__main__":
    main()
