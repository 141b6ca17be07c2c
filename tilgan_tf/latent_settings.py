"""The settings of `tilgan-latent`."""

import dataclasses

from textgan_tf.base.settings import Settings, setting
from textgan_tf.decoding.settings import MAX_SEED


@dataclasses.dataclass(frozen=True, kw_only=True)
class LatentSettings(Settings):
    encode: tuple[str, ...] = setting((), "A text whose latent is written as one line of JSON.")
    decode: str | None = setting(None, "A file that --encode wrote. Writes each latent's text.")
    interpolate: tuple[str, ...] = setting(
        (), "Give it twice, with the first and the last text. Writes the texts between them."
    )
    steps: int = setting(8, "Number of texts that --interpolate writes.", minimum=2, maximum=10_000)
    vary: str | None = setting(None, "A text of which variations are written.")
    num_samples: int = setting(
        10, "Number of texts that --vary writes.", minimum=1, maximum=100_000
    )
    noise: float = setting(
        1.0, "Scale of the noise that --vary adds; 1 is training's.", minimum=0, maximum=100
    )
    seed: int = setting(0, "Random seed of --vary.", minimum=0, maximum=MAX_SEED)
    label: str | None = setting(None, "The class to write, for a run with --label_column.")
    allow_copies: bool = setting(False, "Let decoded texts repeat training texts.")
