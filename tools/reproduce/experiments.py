"""The papers' experiments, with our flags and the scores that the papers report."""

from .plan import Experiment, Panel, Row

_ORDERS = (2, 3, 4, 5)
SCORE_TITLES = {
    **{f"bleu_{n}": f"BLEU-{n}" for n in _ORDERS},
    **{f"unsmoothed_bleu_{n}": f"BLEU-{n}" for n in _ORDERS},
    **{f"unsmoothed_self_bleu_32_{n}": f"Self-BLEU-{n} at 32" for n in _ORDERS},
    "nll_gen": "NLL_gen",
    "nll_oracle": "NLL_oracle",
    "self_bleu_4": "Self-BLEU-4",
    "distinct_of_1000": "Distinct",
    "copied_share": "Copied",
    "length_ratio": "Length",
    "temperature": "Temperature",
}

_DIVERSITY = ("self_bleu_4", "distinct_of_1000")
_ORACLE = ("nll_oracle", "nll_gen", *_DIVERSITY)
_TEXT = (*(f"bleu_{n}" for n in _ORDERS), "nll_gen", *_DIVERSITY, "copied_share", "length_ratio")
_UNSMOOTHED = (
    *(f"unsmoothed_bleu_{n}" for n in _ORDERS),
    *(f"unsmoothed_self_bleu_32_{n}" for n in (2, 3, 4)),
)
_TILGAN = (*_UNSMOOTHED, *_DIVERSITY)

_PRETRAINED = " --adversarial_iterations=0"
_LOW_TEMPERATURE = _PRETRAINED + " --default_temperature=0.6"
_ORACLE_20, _ORACLE_40 = "--preset=oracle", "--preset=oracle_40"
_COCO, _COCO_1000 = "--preset=coco", "--preset=coco_1000"
_LIKELIHOOD = "--preset=coco_likelihood"
_PAPER_100 = "0.849 ± 0.030 / 0.687 ± 0.047 / 0.502 ± 0.048 / 0.331 ± 0.044 / 0.756 ± 0.054"
_PAPER_1000 = "0.814 ± 0.012 / 0.634 ± 0.020 / 0.455 ± 0.023 / 0.303 ± 0.020 / 0.655 ± 0.048"
_NO_PRETRAINING = "--preset=no_pretraining"
_LARGE = "--preset=coco_large"
_PAPER_2022 = "0.986 / 0.928 / 0.799 / 0.420 / 0.548 / 0.270 / 0.121"
_PAPER_2021 = "0.967 / 0.903 / 0.772 / 0.532 / 0.616 / 0.356 / 0.099"
_JOINT_ROWS = (
    Row("Attention", "--preset=coco_joint", _PAPER_2022),
    Row("MLP", "--preset=coco_joint --generator=mlp", _PAPER_2021),
    Row("Authors' steps, attention", "--preset=coco_authors --generator=attention"),
    Row("Authors' steps, MLP", "--preset=coco_authors"),
)


def _make_panels(labels: tuple[str, ...], *scores: str) -> tuple[Panel, ...]:
    return tuple(Panel(score, labels) for score in scores)


EXPERIMENTS = {
    "table_1": Experiment(
        "relgan",
        3,
        _ORACLE,
        (
            Row("Length 20", _ORACLE_20, "6.680 ± 0.343"),
            Row("Length 20, MLE baseline", _ORACLE_20 + _PRETRAINED),
            Row("Length 20, MLE at temperature 0.6", _ORACLE_20 + _LOW_TEMPERATURE),
            Row("Length 40", _ORACLE_40, "6.765 ± 0.026"),
            Row("Length 40, MLE baseline", _ORACLE_40 + _PRETRAINED),
        ),
    ),
    "table_2": Experiment(
        "relgan",
        3,
        _TEXT,
        (
            Row("RelGAN (100)", _COCO, _PAPER_100),
            Row("RelGAN (1000)", _COCO_1000, _PAPER_1000),
            Row(
                "The paper's rates",
                _LIKELIHOOD + " --likelihood_weight=0 --adversarial_iterations=40",
            ),
            Row("The paper's rates, likelihood term", _LIKELIHOOD),
            Row("MLE baseline", _COCO + _PRETRAINED),
            Row("MLE at temperature 0.6", _COCO + _LOW_TEMPERATURE),
            Row(
                "LSTM", "--preset=coco_lstm" + _PRETRAINED, "0.731 / 0.497 / 0.305 / 0.189 / 0.718"
            ),
        ),
        _make_panels(("RelGAN (100)", "RelGAN (1000)"), "nll_gen", "bleu_4"),
    ),
    "table_2_literal": Experiment(
        "relgan",
        1,
        _TEXT,
        (
            Row("RelGAN (100)", "--preset=coco_literal", _PAPER_100),
            Row("MLE baseline", "--preset=coco_literal" + _PRETRAINED),
        ),
        _make_panels(("RelGAN (100)",), "nll_gen", "bleu_4"),
    ),
    "table_2_authors": Experiment(
        "relgan",
        1,
        _TEXT,
        (
            Row("RelGAN (100)", "--preset=authors", _PAPER_100),
            Row("MLE baseline", "--preset=authors" + _PRETRAINED),
        ),
        _make_panels(("RelGAN (100)",), "nll_gen", "bleu_4"),
    ),
    "table_3": Experiment(
        "relgan",
        1,
        _TEXT,
        (
            Row(
                "RelGAN (100)",
                "--preset=news",
                "0.881 ± 0.013 / 0.705 ± 0.019 / 0.501 ± 0.023 / 0.319 ± 0.018 / 2.482 ± 0.031",
            ),
            Row(
                "RelGAN (1000)",
                "--preset=news --beta_max=1000",
                "0.837 ± 0.012 / 0.654 ± 0.010 / 0.435 ± 0.011 / 0.265 ± 0.011 / 2.285 ± 0.025",
            ),
            Row("MLE baseline", "--preset=news" + _PRETRAINED),
            Row("MLE at temperature 0.6", "--preset=news" + _LOW_TEMPERATURE),
        ),
    ),
    "figure_4": Experiment(
        "relgan",
        1,
        _TEXT,
        (
            Row("Memory, Gumbel-Softmax", _COCO_1000),
            Row("LSTM-32", "--preset=coco_lstm"),
            Row("LSTM-32, rate 5e-4", "--preset=coco_lstm --generator_learning_rate=5e-4"),
            Row("LSTM-512", _COCO_1000 + " --cell=lstm"),
            Row("Memory, REINFORCE", _COCO_1000 + " --estimator=reinforce"),
        ),
        (
            Panel(
                "bleu_4", ("Memory, Gumbel-Softmax", "LSTM-32", "LSTM-32, rate 5e-4", "LSTM-512")
            ),
            Panel("bleu_2", ("Memory, Gumbel-Softmax", "Memory, REINFORCE")),
        ),
    ),
    "figure_5_oracle": Experiment(
        "relgan",
        2,
        _ORACLE,
        (
            Row("S = 1", _ORACLE_20 + " --beta_max=10 --representations=1"),
            Row("S = 8", _ORACLE_20 + " --beta_max=10 --representations=8"),
            Row("S = 64", _ORACLE_20 + " --beta_max=10"),
        ),
        _make_panels(("S = 1", "S = 8", "S = 64"), "nll_oracle", "nll_gen"),
    ),
    "figure_5_coco": Experiment(
        "relgan",
        1,
        _TEXT,
        (Row("S = 1", _COCO_1000 + " --representations=1"), Row("S = 64", _COCO_1000)),
        _make_panels(("S = 1", "S = 64"), "bleu_3", "self_bleu_4"),
    ),
    "figure_6": Experiment(
        "relgan",
        1,
        _TEXT,
        (
            Row("RSGAN, Adam", _COCO_1000),
            Row("Standard, Adam", _COCO_1000 + " --gan_loss=standard"),
            Row("Hinge, Adam", _COCO_1000 + " --gan_loss=hinge"),
            Row("RSGAN, RMSProp", _COCO_1000 + " --optimizer=rmsprop"),
            Row("Standard, RMSProp", _COCO_1000 + " --gan_loss=standard --optimizer=rmsprop"),
            Row("Hinge, RMSProp", _COCO_1000 + " --gan_loss=hinge --optimizer=rmsprop"),
        ),
        (
            Panel("bleu_4", ("RSGAN, Adam", "Standard, Adam", "Hinge, Adam")),
            Panel("bleu_4", ("RSGAN, RMSProp", "Standard, RMSProp", "Hinge, RMSProp")),
        ),
    ),
    "table_8": Experiment(
        "relgan",
        3,
        _TEXT,
        (
            Row(
                "Standard",
                _NO_PRETRAINING + " --gan_loss=standard",
                "0.590 ± 0.019 / 0.280 ± 0.020 / 0.141 ± 0.018 / 0.094 ± 0.011 / 2.259 ± 0.263",
            ),
            Row(
                "RSGAN",
                _NO_PRETRAINING,
                "0.460 ± 0.026 / 0.172 ± 0.025 / 0.085 ± 0.017 / 0.056 ± 0.013 / 3.065 ± 0.917",
            ),
            Row(
                "WGAN-GP",
                _NO_PRETRAINING + " --gan_loss=wgan_gp",
                "0.330 ± 0.024 / 0.111 ± 0.019 / 0.065 ± 0.017 / 0.045 ± 0.013 / 4.063 ± 0.623",
            ),
            Row("Hinge", _NO_PRETRAINING + " --gan_loss=hinge", "no result"),
            Row("Random", _NO_PRETRAINING + _PRETRAINED, "0.041 / 0.017 / 0.011 / 0.008 / 8.355"),
            Row("Token frequencies", _NO_PRETRAINING + _PRETRAINED + " --unigram_bias"),
        ),
        _make_panels(("Standard", "RSGAN", "WGAN-GP", "Hinge"), "bleu_2", "nll_gen"),
    ),
    "figure_3": Experiment(
        "relgan",
        1,
        _ORACLE,
        (
            Row("beta_max 1", _ORACLE_20),
            *(Row(f"beta_max {b}", f"{_ORACLE_20} --beta_max={b}") for b in (2, 10, 100)),
        ),
        _make_panels(tuple(f"beta_max {b}" for b in (1, 2, 10, 100)), "nll_gen", "nll_oracle"),
    ),
    "table_9": Experiment(
        "relgan",
        1,
        _TEXT,
        (
            Row(
                "beta_max 1",
                _COCO + " --beta_max=1",
                "0.890 ± 0.121 / 0.791 ± 0.209 / 0.659 ± 0.243 / 0.500 ± 0.230 / 1.454 ± 0.121",
            ),
            Row("beta_max 100", _COCO, _PAPER_100),
            Row("beta_max 1000", _COCO_1000, _PAPER_1000),
            Row(
                "beta_max 1e7",
                _COCO + " --beta_max=1e7",
                "0.775 ± 0.011 / 0.572 ± 0.020 / 0.390 ± 0.019 / 0.252 ± 0.016 / 0.547 ± 0.032",
            ),
        ),
        _make_panels(tuple(f"beta_max {b}" for b in (1, 100, 1000, "1e7")), "bleu_4", "nll_gen"),
    ),
    "tilgan_table_2": Experiment(
        "tilgan",
        3,
        _TILGAN,
        (
            Row("2022", _LARGE, _PAPER_2022),
            Row("2021", _LARGE + "_2021", _PAPER_2021),
            Row("Fitted Gaussian", _LARGE + _PRETRAINED),
        ),
    ),
    "tilgan_joint": Experiment(
        "tilgan",
        1,
        _TILGAN,
        _JOINT_ROWS,
        _make_panels(tuple(row.label for row in _JOINT_ROWS), "bleu_3", "self_bleu_4"),
    ),
    "tilgan_best_epoch": Experiment(
        "tilgan",
        1,
        _UNSMOOTHED,
        tuple(row._replace(score_prefix="best_epoch_") for row in _JOINT_ROWS),
    ),
    "tilgan_equal_diversity": Experiment(
        "tilgan",
        1,
        (*_UNSMOOTHED, "temperature"),
        tuple(
            Row(f"{row.label}: {source}", row.flags, score_prefix=f"{source.lower()}_")
            for row in _JOINT_ROWS[:2]  # The others are never diverse enough.
            for source in ("generator", "Gaussian", "encoded")
        ),
    ),
    "tilgan_references": Experiment(
        "tilgan",
        1,
        _UNSMOOTHED[: len(_ORDERS)],
        tuple(
            Row(f"{label}: {name}", _JOINT_ROWS[1].flags, score_prefix=f"{source}_{name}_")
            for label, source in (("MLP", "generated"), ("Training texts", "real"))
            for name in ("validation", "test")
        ),
    ),
    "tilgan_figure_3": Experiment(
        "tilgan",
        3,
        _TILGAN,
        (Row("Attention", _LARGE), Row("MLP", _LARGE + " --generator=mlp")),
        _make_panels(("Attention", "MLP"), "bleu_3", "self_bleu_4"),
    ),
}
