"""The training settings that both models share."""

import dataclasses
from collections.abc import Mapping
from typing import Any, ClassVar, Self

from textgan_tf.base.batch import EncodedTexts, TextShape
from textgan_tf.base.errors import UserError
from textgan_tf.base.flags import read_preset
from textgan_tf.base.settings import setting
from textgan_tf.data.memory import MEMORY_DATASET, MemoryTexts
from textgan_tf.data.settings import DataSettings
from textgan_tf.decoding.settings import MAX_SEED, MAX_TEMPERATURE
from textgan_tf.storage.settings import CHECKPOINTS, PRECISIONS
from textgan_tf.training.gan_loss import WASSERSTEIN_NAMES
from textgan_tf.training.origin import Origin, OriginTracking

_DEFAULT_BATCH_SIZE, _SMALL_CORPUS_BATCH_SIZE = 64, 32
# With static shapes, the default batch size doubles within these limits.
_MAX_STATIC_BATCH_SIZE, _MIN_STATIC_STEP_COUNT = 512, 1_000
_SMALL_CORPUS_EPOCH_COUNT = 120
_MIN_LARGE_CORPUS_TEXTS = 500
_MAX_BATCH_BYTES = 2**31  # For a batch of default size, on one device.
_BYTES_PER_LOGIT = 24  # Six float32 tensors: logits, noise, probabilities and their gradients.
_ACTIVATION_BYTES_PER_TOKEN = 2**15  # An allowance for the hidden layers, at default sizes.
# The values of the settings that select and parse files, in a run on texts from memory.
_MEMORY_SETTINGS: dict[str, Any] = {
    "dataset": MEMORY_DATASET,
    "train_file": (),
    "validation_file": (),
    "format": None,
    "encoding": "utf-8",
    "text_column": None,
    "columns": None,
    "label_column": None,
}
# With a reward, these replace each model's defaults.
_REWARD_DEFAULTS = {
    "adversarial_iterations": 300,
    "validate_every": 100,
    "generator_learning_rate": 5e-4,
}
_REPLACED_BY_TEACHER = (
    *("gan_loss", "gradient_penalty", "select_by"),
    *("discriminator_steps", "discriminator_learning_rate"),
)


@dataclasses.dataclass(frozen=True, kw_only=True)
class TrainSettings(DataSettings, OriginTracking):
    """The base class of each model's `Config`."""

    model_name: ClassVar[str]
    # With a teacher, these replace the model's defaults.
    distillation_defaults: ClassVar[dict[str, Any]] = {
        "adversarial_iterations": 360,
        "validate_every": 120,
        "generator_learning_rate": 2e-3,
    }
    # The fields whose default is replaced by a derived value when a run is created.
    resolved_settings: ClassVar[tuple[str, ...]] = (
        "batch_size",
        "pretrain_epochs",
        "early_stopping",
        "filter_samples",
        "adversarial_early_stopping",
    )

    seed: int = setting(
        0,
        "Random seed of the initial weights, the batch order and all noise. See also --split_seed.",
        minimum=0,
        maximum=MAX_SEED,
    )
    batch_size: int | None = setting(
        None,
        "Texts per step, over all devices. By default 64, or 32 for fewer than 500 texts, or up "
        "to 512 for many texts with --static_shapes, and fewer if that needs too much memory.",
        minimum=1,
        maximum=8192,
    )
    shuffle: bool = setting(
        True,
        "Shuffle the texts in each epoch. --noshuffle divides them into fixed batches in the "
        "file's order, without the remainder, and the adversarial phase draws those at random.",
    )
    length_buckets: int = setting(
        1,
        "Number of consecutive shuffled pre-training batches whose texts are sorted by length. "
        "Texts of similar length are faster to train on, except with --static_shapes.",
        minimum=1,
        maximum=64,
        legacy=1,
    )
    pretrain_epochs: float | None = setting(
        None,
        "Maximum number of pre-training epochs. By default it is derived from the number of texts.",
        minimum=0,
    )
    pretrain_learning_rate: float = setting(3e-3, "Peak learning rate of pre-training.", above=0)
    pretrain_schedule: str = setting(
        "cosine",
        "Learning-rate schedule of pre-training. cosine and linear are decays after a warm-up.",
        choices=("cosine", "linear", "constant"),
    )
    weight_decay: float = setting(
        0.1, "Decoupled weight decay of the matrices in pre-training.", minimum=0
    )
    early_stopping: bool | None = setting(
        None,
        "Keep the pre-trained weights with the lowest validation loss, and end pre-training when "
        "that loss stops decreasing. It is on by default, except for fewer than 500 texts without "
        "--pretrain_epochs.",
    )
    adversarial_iterations: int = setting(
        400, "Generator updates in the adversarial phase; 0 skips the phase.", minimum=0
    )
    adversarial_early_stopping: bool | None = setting(
        None,
        "End the adversarial phase after two validations without a gain. By default, only if "
        "none of --adversarial_iterations, --teacher and --reward is set.",
        legacy=False,
    )
    discriminator_steps: int = setting(
        1, "Discriminator updates per generator update.", minimum=1, maximum=20
    )
    generator_learning_rate: float = setting(
        1e-4, "Learning rate of the generator in the adversarial phase.", above=0
    )
    discriminator_learning_rate: float = setting(
        1e-3, "Learning rate of the discriminator.", above=0
    )
    gradient_penalty: float = setting(
        10.0, "Weight of the gradient penalty in the Wasserstein loss.", minimum=0
    )
    clip_norm: float = setting(5.0, "Gradients are clipped to this global norm.", above=0)
    validate_every: int = setting(100, "Adversarial iterations between validations.", minimum=1)
    select_by: str = setting(
        "balance",
        "Score that selects the best checkpoint. balance is the harmonic mean of BLEU and "
        "backward BLEU; bleu is BLEU alone.",
        choices=("balance", "bleu"),
    )
    selection_start: int = setting(
        0,
        "First adversarial iteration whose checkpoint can be selected. The last one always can.",
        minimum=0,
    )
    quality_checks: bool = setting(
        True,
        "Prefer checkpoints whose samples have the right length and few duplicates and copies. "
        "--noquality_checks selects by the score alone.",
    )
    default_temperature: float = setting(
        1.0,
        "Sampling temperature for validation, and for sampling without --temperature.",
        above=0,
        maximum=MAX_TEMPERATURE,
    )
    max_minutes: float | None = setting(
        None, "Time budget, including start-up. Both phases are shortened to fit.", minimum=0.5
    )
    init_from: str | None = setting(
        None, "Run directory whose weights, tokenizer and labels initialize this run."
    )
    init_checkpoint: str = setting(
        "pretrained", "Checkpoint that --init_from reads.", choices=CHECKPOINTS
    )
    teacher: str | None = setting(
        None,
        "Pretrained language model that provides the embeddings and replaces the discriminator: "
        "auto (distilgpt2, for English), a directory, or a name on the Hugging Face Hub.",
    )
    teacher_steps: int = setting(
        160, "Steps that fine-tune --teacher, and at most two epochs.", minimum=1
    )
    teacher_learning_rate: float = setting(
        6e-4, "Peak learning rate of fine-tuning --teacher.", above=0
    )
    reward: str | None = setting(
        None,
        "Function to maximize after pre-training, as MODULE:FUNCTION or FILE.py:FUNCTION. It maps "
        "a list of texts to one number for each.",
    )
    reward_weight: float = setting(
        10.0,
        "Weight of the standardized --reward against the KL divergence from the pre-trained "
        "model. Lower values give more realistic texts, and higher values a higher reward.",
        above=0,
        maximum=1000,
    )
    reward_samples: int = setting(
        256,
        "Texts that --reward scores in each iteration, and at least one batch. More help if few "
        "texts earn a reward.",
        minimum=1,
        maximum=65536,
    )
    strategy: str = setting(
        "mirrored",
        "Distribution strategy. mirrored uses this machine's devices; multi_worker uses the "
        "workers in TF_CONFIG.",
        choices=("mirrored", "multi_worker"),
    )
    precision: str = setting(
        "auto",
        "Compute precision. auto is mixed_bfloat16 if the hardware supports it, else float32.",
        choices=PRECISIONS,
    )
    static_shapes: bool | None = setting(
        None, "Pad batches to one shape and compile whole steps with XLA. By default, on GPUs only."
    )
    fast: bool = setting(
        True, "Train with the optimized steps. --nofast trains through the model's algorithm.py."
    )

    def __post_init__(self, origin: Origin) -> None:
        super().__post_init__()

    @classmethod
    def from_preset(cls, name: str, **overrides: Any) -> Self:
        """Returns the settings in flags/MODEL/NAME.flags, with `overrides` taking precedence."""
        values = read_preset(cls, cls.model_name, name)
        if overrides.get("train_file"):
            values.pop("dataset", None)
        origin = Origin(frozenset(overrides), name, frozenset(values.keys() - overrides.keys()))
        return cls(origin=origin, **values | overrides)

    @property
    def individual_settings(self) -> frozenset[str]:
        """The explicit settings, unless all are explicit, as in a copy of a run's config."""
        names = self.get_origin().explicit_names
        return names if len(names) < len(dataclasses.fields(self)) else frozenset()

    @property
    def uses_distillation(self) -> bool:
        """Whether the teacher replaces the discriminator. A reward takes precedence over it."""
        return bool(self.teacher and not self.reward)

    def select_memory_texts(self, texts: MemoryTexts) -> Self:
        """Returns the config of a run on `texts`. Explicit settings for files are refused."""
        explicit_names = self.individual_settings
        for name, value in _MEMORY_SETTINGS.items():
            if name in explicit_names and getattr(self, name) != value:
                raise UserError(f"The setting {name} has no effect with texts. Remove either one.")
        if texts.validation_texts is not None and "validation_fraction" in explicit_names:
            raise UserError("validation_fraction has no effect with validation_texts. Remove it.")
        changes: dict[str, Any] = {"label_column": None if texts.labels is None else "label"}
        return dataclasses.replace(self, **{**_MEMORY_SETTINGS, **changes})

    def find_inapplicable_settings(self, components: Mapping[str, Any]) -> dict[str, str]:
        """Returns the settings that have no effect. Each model extends this.

        Args:
            components: The custom components, by their keywords in `textgan_tf.train`.

        Returns:
            For each setting, the condition that completes the sentence "--NAME has no effect".
        """
        conditions = {}
        if not self.label_column:
            conditions["merge_labels"] = "without --label_column"
        if not self.shuffle:
            conditions["length_buckets"] = "with --noshuffle"
        if not self.init_from:
            conditions["init_checkpoint"] = "without --init_from"
        if self.reward:
            conditions |= dict.fromkeys(("select_by", "quality_checks"), "with --reward")
        else:
            conditions |= dict.fromkeys(("reward_weight", "reward_samples"), "without --reward")
        if "gan_loss" in components:
            conditions["gan_loss"] = "with a custom gan_loss"
            loss = components["gan_loss"]
            if isinstance(loss, tuple | list) and not any(loss[2:]):
                conditions["gradient_penalty"] = "unless the custom gan_loss has penalised=True"
        elif (loss_name := vars(self)["gan_loss"]) not in WASSERSTEIN_NAMES:
            conditions["gradient_penalty"] = f"with --gan_loss={loss_name}"
        if self.uses_distillation:
            conditions |= dict.fromkeys(_REPLACED_BY_TEACHER, "with --teacher")
        else:
            condition = "with --reward" if self.teacher else "without --teacher"
            conditions |= dict.fromkeys(("teacher_steps", "teacher_learning_rate"), condition)
        roles = self.find_replaced_optimizer_roles(components)
        for role in components.get("optimizers", ()):
            names = [f"{role}_learning_rate"]
            if role == "pretrain":
                names += ["pretrain_schedule", *["weight_decay"] * (role in roles)]
            conditions |= dict.fromkeys(names, f"with optimizers[{role!r}]")
        return conditions

    @staticmethod
    def find_replaced_optimizer_roles(components: Mapping[str, Any]) -> set[str]:
        """Returns the keys of `optimizers` with a Keras optimizer, as opposed to a schedule."""
        optimizers = components.get("optimizers", {})
        return {role for role, value in optimizers.items() if hasattr(value, "apply_gradients")}

    def check_applicability(self, components: Mapping[str, Any]) -> None:
        """Raises `UserError` if an explicit setting has no effect."""
        for name, condition in self.find_inapplicable_settings(components).items():
            if name in self.individual_settings:
                raise UserError(
                    f"--{name}={getattr(self, name)} has no effect {condition}. Remove --{name}."
                )

    def derive_defaults(self) -> dict[str, Any]:
        """Returns values for the model's own `resolved_settings`."""
        return {}

    def get_epoch_scale(self, texts: EncodedTexts, shape: TextShape) -> int:
        """Returns the default epoch count times the square root of the text count."""
        return 1600

    def adapt_defaults(
        self, texts: EncodedTexts, shape: TextShape, static_shapes: bool
    ) -> dict[str, Any]:
        """Returns values that replace the defaults of the model's fields for this corpus."""
        return {}

    def estimate_bytes_per_text(self, shape: TextShape, token_count: float) -> float:
        """Returns the peak memory that one text adds to a training step. Models may extend this.

        Args:
            shape: The vocabulary size and the maximum length.
            token_count: The mean number of positions that are computed for a text.
        """
        return token_count * (_BYTES_PER_LOGIT * shape.num_ids + _ACTIVATION_BYTES_PER_TOKEN)

    def count_texts_that_fit(
        self, byte_count: int, texts: EncodedTexts, shape: TextShape, static_shapes: bool
    ) -> int:
        """Returns the largest batch size, at least 1, that needs at most `byte_count` bytes."""
        token_count = shape.positions if static_shapes else texts.estimate_token_count(1)
        return max(int(byte_count / self.estimate_bytes_per_text(shape, token_count)), 1)

    def resolve_defaults(
        self, texts: EncodedTexts, shape: TextShape, static_shapes: bool, replica_count: int
    ) -> Self:
        """Returns a config in which none of the `resolved_settings` is None."""
        is_small, origin = len(texts) < _MIN_LARGE_CORPUS_TEXTS, self.get_origin()
        given_names = origin.explicit_names | origin.preset_names
        has_length = "adversarial_iterations" in given_names
        epoch_count = self._choose_epoch_count(texts, shape)
        batch_size = _choose_batch_size(
            len(texts), self.pretrain_epochs or epoch_count, static_shapes
        )
        replica_batch_size = min(
            max(batch_size // replica_count, 1),
            self.count_texts_that_fit(_MAX_BATCH_BYTES, texts, shape, static_shapes),
        )
        if replica_batch_size > 16:
            replica_batch_size -= replica_batch_size % 16
        defaults = self.derive_defaults() | {
            "adversarial_early_stopping": not (has_length or self.teacher or self.reward),
            "batch_size": replica_count * replica_batch_size,
            "pretrain_epochs": epoch_count,
            # With few texts, the validation loss is lowest before the samples are grammatical.
            "early_stopping": not is_small or self.pretrain_epochs is not None,
        }
        values = {name: value for name, value in defaults.items() if getattr(self, name) is None}
        adapted = self.adapt_defaults(texts, shape, static_shapes)
        if self.reward or self.teacher:
            adapted |= _REWARD_DEFAULTS if self.reward else self.distillation_defaults
        values |= {name: value for name, value in adapted.items() if name not in given_names}
        return self.replace_defaults(**values)

    def _choose_epoch_count(self, texts: EncodedTexts, shape: TextShape) -> int:
        """Four times the texts get half as many epochs."""
        text_count = len(texts)
        # Distillation continues the training, so it needs as little pre-training as fine-tuning.
        if self.init_from or (self.uses_distillation and self.adversarial_iterations):
            return min(max(round(320 / text_count**0.5), 2), 30)
        if text_count < _MIN_LARGE_CORPUS_TEXTS:
            return _SMALL_CORPUS_EPOCH_COUNT
        return max(round(self.get_epoch_scale(texts, shape) / text_count**0.5), 2)


def _choose_batch_size(text_count: int, epoch_count: float, static_shapes: bool) -> int:
    """A GPU's step is bound by latency, so its time grows slowly with the batch size."""
    if text_count < _MIN_LARGE_CORPUS_TEXTS:
        return _SMALL_CORPUS_BATCH_SIZE
    batch_size = _DEFAULT_BATCH_SIZE
    limit = min(text_count * epoch_count / _MIN_STATIC_STEP_COUNT, _MAX_STATIC_BATCH_SIZE)
    while static_shapes and 2 * batch_size <= limit:
        batch_size *= 2
    return batch_size
