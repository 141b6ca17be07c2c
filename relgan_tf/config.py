"""RelGAN's settings. The preset `paper` holds the values of the paper."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from textgan_tf.base.batch import EncodedTexts, TextShape
from textgan_tf.base.errors import UserError
from textgan_tf.base.settings import override_default, setting
from textgan_tf.training.settings import TrainSettings

_MEMORY_SETTINGS = ("memory_slots", "heads", "head_size")
_BETA_SETTINGS = ("beta_max", "beta_iterations", "beta_schedule")
_DISCRIMINATOR_SETTINGS = (
    *("discriminator_embedding_size", "representations", "windows", "filters"),
    *("highway", "highway_bias", "discriminator_dropout"),
)
# The fields' defaults suit a vocabulary of words. These two sets replace them where they do not.
# With this many occurrences per token, as of characters, the generator overfits far less.
_MIN_FREQUENT_TOKEN_COUNT = 1_000
_FREQUENT_TOKEN_DEFAULTS = {"dropout": 0.05, "input_dropout": 0.0, "weight_decay": 0.2}
# For fewer texts than this, and for weights that another run or a teacher has initialized.
_MIN_SHORT_SCHEDULE_TEXTS = 2_000
_CONSERVATIVE_DEFAULTS = {
    "dropout": 0.4,
    "input_dropout": 0.3,
    "pretrain_learning_rate": 3e-3,
    "weight_decay": 0.1,
    "pretrain_schedule": "cosine",
    "pretrain_beta_2": 0.999,
    "length_buckets": 1,
    "unigram_bias": False,
}


@dataclasses.dataclass(frozen=True, kw_only=True)
class Config(TrainSettings):
    model_name = "relgan"
    distillation_defaults = TrainSettings.distillation_defaults | {"generator_learning_rate": 6e-3}
    resolved_settings = (*TrainSettings.resolved_settings, *_CONSERVATIVE_DEFAULTS)

    cell: str = setting(
        "memory",
        "The generator's recurrent cell. memory is the paper's relational memory; joint_memory is "
        "the one in the authors' code, which normalizes the memory and the input together.",
        choices=("memory", "joint_memory", "lstm"),
    )
    padding_as_token: bool = setting(
        False,
        "Generate, learn and discriminate the padding up to --max_length as an ordinary token, and "
        "remove it from samples, as in the authors' code. By default a text stops at its end.",
    )
    initializer_scale: float = setting(
        1.0, "Factor applied to the initial kernels and embeddings of both networks.", above=0
    )
    embedding_size: int = setting(
        128, "Width of the generator's token embedding.", minimum=1, maximum=4096
    )
    memory_slots: int = setting(
        1, "Number of slots (rows) in the relational memory.", minimum=1, maximum=64
    )
    heads: int = setting(
        2, "Number of attention heads in the relational memory.", minimum=1, maximum=64
    )
    head_size: int = setting(
        128,
        "Width of each attention head. A memory slot is --heads times --head_size wide.",
        minimum=1,
        maximum=2048,
    )
    lstm_units: int = setting(
        512, "Width of the LSTM's state, with --cell=lstm.", minimum=1, maximum=8192
    )
    dropout: float = setting(
        0.33,
        "Dropout rate on the output of the generator's cell, in the maximum-likelihood loss. Like "
        "the other pre-training defaults, it differs for characters, few texts and fine-tuning.",
        minimum=0,
        below=1,
    )
    input_dropout: float = setting(
        0.15,
        "Dropout rate on the generator's token embeddings, in the maximum-likelihood loss.",
        minimum=0,
        below=1,
    )
    unigram_bias: bool = setting(
        True,
        "Initialize the bias of the generator's logits with the tokens' log-frequencies.",
        legacy=False,
    )
    length_buckets: int = override_default(TrainSettings, "length_buckets", 4)
    pretrain_learning_rate: float = override_default(TrainSettings, "pretrain_learning_rate", 8e-3)
    pretrain_schedule: str = override_default(TrainSettings, "pretrain_schedule", "linear")
    pretrain_beta_2: float = setting(
        0.99,
        "Adam's decay rate for the second moment, in pre-training.",
        above=0,
        below=1,
        legacy=0.999,
    )
    weight_decay: float = override_default(TrainSettings, "weight_decay", 0.45)

    estimator: str = setting(
        "straight_through",
        "The generator's gradient estimator. gumbel gives the discriminator soft tokens, as in "
        "the paper; straight_through gives it one-hot tokens with the gradient of the soft "
        "tokens; reinforce is a policy gradient.",
        choices=("gumbel", "straight_through", "reinforce"),
    )
    beta_max: float = setting(
        100.0, "Final value of beta, the inverse temperature of Gumbel-Softmax.", minimum=1
    )
    beta_iterations: int = setting(
        5000, "Number of adversarial iterations until beta reaches --beta_max.", minimum=1
    )
    beta_schedule: str = setting(
        "exponential",
        "How beta increases from 1 to --beta_max. constant uses --beta_max from the start.",
        choices=("exponential", "linear", "constant"),
    )
    likelihood_weight: float = setting(
        2.0,
        "Weight of the maximum-likelihood loss that is added to the generator's adversarial loss.",
        minimum=0,
    )
    gan_loss: str = setting(
        "rsgan",
        "The adversarial loss. rsgan is the paper's relativistic standard GAN loss.",
        choices=("rsgan", "standard", "hinge", "wgan_gp"),
    )
    optimizer: str = setting(
        "adam",
        "Optimizer of both networks in the adversarial phase. Pre-training always uses Adam.",
        choices=("adam", "rmsprop"),
    )
    optimizer_epsilon: float = setting(
        1e-7, "Constant that Adam and RMSProp add to their denominator, in both phases.", above=0
    )

    discriminator_embedding_size: int = setting(
        128,
        "Width of the discriminator's token embedding, summed over all --representations.",
        minimum=1,
        maximum=1024,
    )
    representations: int = setting(
        4,
        "Number of embedded representations (the paper's S) that the discriminator scores for "
        "each text. It must divide --discriminator_embedding_size.",
        minimum=1,
    )
    windows: tuple[int, ...] = setting(
        (2, 3, 4),
        "Kernel sizes of the discriminator's convolutions, in tokens.",
        minimum=1,
        maximum=32,
    )
    filters: int = setting(
        100,
        "Number of discriminator convolution filters for each kernel size in --windows.",
        minimum=1,
        maximum=4096,
    )
    highway: bool = setting(
        False, "Add a highway layer after the discriminator's max-pooling, as in the authors' code."
    )
    highway_bias: bool = setting(
        True, "Give the layer of --highway trainable biases. The authors' code has none."
    )
    discriminator_dropout: float = setting(
        0.0, "Dropout rate on the discriminator's pooled features.", minimum=0, below=1
    )

    def get_epoch_scale(self, texts: EncodedTexts, shape: TextShape) -> int:
        if self._needs_conservative_defaults(len(texts)):
            return super().get_epoch_scale(texts, shape)
        if shape.num_labels:
            return 1100
        return 850 if _has_frequent_tokens(texts, shape) else 570

    def adapt_defaults(
        self, texts: EncodedTexts, shape: TextShape, static_shapes: bool
    ) -> dict[str, Any]:
        if self._needs_conservative_defaults(len(texts)):
            return dict(_CONSERVATIVE_DEFAULTS)
        defaults = _FREQUENT_TOKEN_DEFAULTS if _has_frequent_tokens(texts, shape) else {}
        return defaults | ({"length_buckets": 1} if static_shapes else {})

    def _needs_conservative_defaults(self, text_count: int) -> bool:
        return bool(text_count < _MIN_SHORT_SCHEDULE_TEXTS or self.init_from or self.teacher)

    def check_constraints(self) -> None:
        super().check_constraints()
        if self.discriminator_embedding_size % self.representations:
            raise UserError(
                f"--representations must divide --discriminator_embedding_size="
                f"{self.discriminator_embedding_size}, and {self.representations} does not."
            )
        if self.teacher and self.padding_as_token:
            raise UserError("--teacher does not generate padding: add --nopadding_as_token.")
        if not self.windows:
            raise UserError("--windows is empty: give at least one kernel size, such as 3,4,5.")

    def check_applicability(self, components: Mapping[str, Any]) -> None:
        super().check_applicability(components)
        if "beta_schedule" in components and self.estimator == "reinforce":
            raise UserError("beta_schedule has no effect with --estimator=reinforce. Remove it.")
        if self.padding_as_token and (self.teacher or self.reward or "reward" in components):
            raise UserError(
                "--padding_as_token cannot be combined with --teacher or --reward, which need "
                "texts that stop at their end. Pass --nopadding_as_token."
            )

    def find_inapplicable_settings(self, components: Mapping[str, Any]) -> dict[str, str]:
        reasons = super().find_inapplicable_settings(components)
        if "cell" in components:
            replaced = ("cell", "lstm_units", *_MEMORY_SETTINGS)
            reasons |= dict.fromkeys(replaced, "with a custom cell")
        elif self.cell == "lstm":
            reasons |= dict.fromkeys(_MEMORY_SETTINGS, "with --cell=lstm")
        else:
            reasons["lstm_units"] = "without --cell=lstm"
        if "discriminator" in components:
            reasons |= dict.fromkeys(_DISCRIMINATOR_SETTINGS, "with a custom discriminator")
        elif not self.highway:
            reasons["highway_bias"] = "without --highway"
        replaced_roles = set(self.find_replaced_optimizer_roles(components))
        if "pretrain" in replaced_roles:
            reasons["pretrain_beta_2"] = "with optimizers['pretrain']"
        if self.init_from:
            reasons["unigram_bias"] = "with --init_from"
        if replaced_roles >= {"generator", "discriminator"}:
            names = ("optimizer", *["optimizer_epsilon"] * ("pretrain" in replaced_roles))
            reasons |= dict.fromkeys(names, "with Keras optimizers")
        if self.estimator == "reinforce":
            reasons |= dict.fromkeys(_BETA_SETTINGS, "with --estimator=reinforce")
        elif "beta_schedule" in components:
            reasons |= dict.fromkeys(_BETA_SETTINGS, "with a custom beta_schedule")
        elif self.beta_schedule == "constant":
            reasons["beta_iterations"] = "with --beta_schedule=constant"
        if self.reward:
            names = ("estimator", "likelihood_weight", *_BETA_SETTINGS)
            reasons |= dict.fromkeys(names, "with --reward")
        elif self.teacher:
            names = ("estimator", "likelihood_weight", "optimizer", *_BETA_SETTINGS)
            reasons |= dict.fromkeys((*names, *_DISCRIMINATOR_SETTINGS), "with --teacher")
        return reasons


def _has_frequent_tokens(texts: EncodedTexts, shape: TextShape) -> bool:
    return len(texts.ids) >= _MIN_FREQUENT_TOKEN_COUNT * shape.num_ids
