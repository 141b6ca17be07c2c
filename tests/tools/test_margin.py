import functools
import json
from pathlib import Path

import numpy as np
import pytest

import relgan_tf
import textgan_tf
from textgan_tf.cli.command import run_command
from textgan_tf.data.demo import generate_demo_texts
from tools import margin

DOCS = Path(__file__).parents[2] / "docs"
main = functools.partial(
    run_command, margin.measure_margin, margin.MarginSettings, relgan_tf.Config, doc=""
)


def make_curve(*points):
    other_scores = {"backward": 0.3, "copied": 0.0, "length": 1.0}
    return [{"self_bleu": self_bleu, "bleu": bleu} | other_scores for self_bleu, bleu in points]


def test_best_point_is_the_maximum_over_curves_without_extrapolation():
    model = {
        "temperature": make_curve((0.8, 0.6), (0.4, 0.2)),
        "top_p": make_curve((0.4, 0.3), (0.7, 0.36)),
    }
    assert margin.find_best_point(0.45, model)["bleu"] == pytest.approx(0.31)
    assert margin.find_best_point(0.6, model)["bleu"] == pytest.approx(0.4)
    assert margin.find_best_point(0.39, model) is None


def test_baseline_is_the_better_of_pretrained_and_control():
    def make_result(gan):
        levels = {"GAN": gan, "pre-trained": 0.3, "control": 0.35}
        return {name: {"top_p": make_curve((0.5, b), (0.52, b))} for name, b in levels.items()}

    _, _, row = margin.format_table([make_result(0.4), make_result(0.32)]).splitlines()
    assert " ".join(row.split()).startswith("| 0.50 | 0.350 | +0.010 | +0.050, -0.030 | +0.000 |")


@pytest.mark.slow
def test_the_control_ignores_the_discriminator(invoke_command, monkeypatch, tmp_path):
    for seed, part in enumerate(("train", "test")):
        (tmp_path / part).write_text("\n".join(generate_demo_texts(200, seed)))
    monkeypatch.setattr("relgan_tf.config._MIN_SHORT_SCHEDULE_TEXTS", 100)
    monkeypatch.setattr(margin, "SAMPLE_COUNT", 50)
    monkeypatch.setattr(margin, "SWEEPS", {"temperature": (1.0, 0.5), "top_p": (0.8,)})
    flags = "--head_size=4", "--filters=2", "--pretrain_epochs=1", "--precision=float32"
    files = f"--train_file={tmp_path}/train", f"--reference_file={tmp_path}/test"
    steps = "--adversarial_iterations=2", "--likelihood_weight=0"
    invoke_command(main, *flags, *files, *steps, "--seeds=1", f"--work_dir={tmp_path}")

    pretrained = textgan_tf.load(
        tmp_path / "gan_0", "pretrained"
    ).model.generator.logits_dense.kernel.numpy()
    gan, control = (
        textgan_tf.load(tmp_path / name, "last").model.generator.logits_dense.kernel.numpy()
        for name in ("gan_0", "control_0")
    )
    np.testing.assert_array_equal(control, pretrained)
    assert not np.array_equal(gan, pretrained)
    assert textgan_tf.load(tmp_path / "control_0").config.dropout == 0.33
    (curves,) = json.loads((tmp_path / "margin.json").read_bytes())
    assert curves["control"] == curves["pre-trained"]
    assert (tmp_path / "margin.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize("name", ["coco", "news", "banking77"])
def test_documented_tables_match_the_raw_json(name):
    seeds = json.loads((DOCS / "margin" / f"{name}.json").read_bytes())
    assert margin.format_table(seeds) in (DOCS / "margin.md").read_text("utf-8")


def test_margin_requires_references_and_an_adversarial_phase(run_failing_command):
    assert "--reference_file" in run_failing_command(main)
    assert "no margin" in run_failing_command(
        main, "--reference_file=a", "--adversarial_iterations=0"
    )
