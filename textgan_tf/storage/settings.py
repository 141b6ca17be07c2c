"""The settings that select a run and one of its checkpoints."""

import dataclasses

from textgan_tf.base.settings import Settings, setting

CHECKPOINTS = ("best", "pretrained", "adversarial", "last")
PRECISIONS = ("auto", "float32", "mixed_bfloat16")


@dataclasses.dataclass(frozen=True, kw_only=True)
class RunSettings(Settings):
    run_dir: str | None = setting(None, "Run directory that training wrote.")
    checkpoint: str = setting(
        "best",
        "Checkpoint to load. pretrained and adversarial are the best of each phase, best is the "
        "better of the two, and last is the newest.",
        choices=CHECKPOINTS,
    )
    precision: str = setting(
        "float32",
        "Compute precision. mixed_bfloat16 is faster on hardware that supports it, but gives other "
        "texts for the same seed.",
        choices=PRECISIONS,
    )
