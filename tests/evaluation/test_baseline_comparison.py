import pytest

from textgan_tf.evaluation.reports.baseline_comparison import compare_with_baseline
from textgan_tf.evaluation.reports.sweep import Curve, Sweep


def make_point(self_bleu, bleu, self_bleu_error=0.0, copied=0.0):
    scores = {"bleu": bleu, "self_bleu": self_bleu, "copied": copied, "temperature": 1.0}
    return scores | {"bleu_error": 0.005, "self_bleu_error": self_bleu_error}


# BLEU rises as diversity falls, and drops again at the lowest temperature.
BASELINE = Curve("pre-trained", [make_point(0.9, 0.3), make_point(0.8, 0.5), make_point(0.4, 0.3)])


def compare_point(adversarial):
    curve = Curve("adversarial", [adversarial])
    return compare_with_baseline(Sweep(curve, None, BASELINE, curve), 1.0)


def test_baseline_is_interpolated_at_equal_self_bleu():
    assert compare_point(make_point(0.6, 0.45)) == (
        "The adversarial phase beat lowering the temperature: at temperature 1 it scores BLEU-4 "
        "0.450 at Self-BLEU-4 0.600, against 0.400 for the pre-trained checkpoint at the same "
        "Self-BLEU-4 (difference +0.050, sampling noise ±0.014)."
    )


@pytest.mark.parametrize(
    ("adversarial", "expected"),
    [
        (make_point(0.6, 0.41), "did not measurably beat"),
        (make_point(0.6, 0.39), "did not measurably beat"),
        (make_point(0.6, 0.35), "did worse"),
        (make_point(0.6, 0.43), "phase beat"),
        (make_point(0.6, 0.43, self_bleu_error=0.04), "did not measurably beat"),
        (make_point(0.9, 0.45), "did worse"),  # A higher temperature is better on both axes.
        (make_point(1.0, 0.99), "cannot tell"),  # Collapsed on a good sentence.
        (make_point(1.0, 0.2), "did worse"),
        (make_point(0.2, 0.4), "phase beat"),
        (make_point(0.2, 0.1), "cannot tell"),
        (make_point(0.6, 0.6, copied=0.8), "but 80% of its samples are copies"),
    ],
)
def test_baseline_comparison_result(adversarial, expected):
    assert expected in compare_point(adversarial)


def test_missing_checkpoint_is_reported():
    assert "no adversarial checkpoint" in compare_with_baseline(
        Sweep(BASELINE, None, BASELINE), 1.0
    )
    assert "no pre-trained checkpoint" in compare_with_baseline(
        Sweep(BASELINE, None, None, BASELINE), 1.0
    )
