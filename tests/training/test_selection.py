import dataclasses
from operator import itemgetter

import pytest

import relgan_tf
from textgan_tf.data.corpus import load_corpus
from textgan_tf.data.demo import generate_demo_texts
from textgan_tf.decoding.copy_guard import CopyGuard
from textgan_tf.training.selection import CheckpointSelector
from textgan_tf.training.teacher_phases import TEACHER_CRITERION

REAL_TEXTS = generate_demo_texts(1000, seed=77)


@pytest.fixture(scope="module")
def selector():
    corpus = load_corpus(relgan_tf.Config())
    guard = CopyGuard(corpus.fingerprints, corpus.fingerprints[:0], case_sensitive=False)
    return CheckpointSelector(None, corpus, guard)


@pytest.fixture(scope="module")
def baseline(selector):
    return selector.score_samples(REAL_TEXTS)


@pytest.mark.parametrize(
    ("samples", "failed_check"),
    [
        (REAL_TEXTS[:20] * 50, "generates too many duplicates"),
        ([" ".join(sorted(text.split())) for text in REAL_TEXTS], None),
        (
            [f"{a} {b}" for a, b in zip(REAL_TEXTS, REAL_TEXTS[::-1], strict=True)],
            "generates texts of the wrong length",
        ),
    ],
    ids=["mode collapse", "shuffled words", "too long"],
)
def test_low_quality_and_low_diversity_lower_the_score(selector, baseline, samples, failed_check):
    scores = selector.score_samples(samples)
    assert scores["score"] < 0.9 * baseline["score"]
    assert selector.find_failed_check(scores, baseline) == failed_check
    assert (
        selector.is_better_checkpoint(baseline, scores, baseline)
        and not selector.compare_with_baseline(scores, baseline).is_better
    )


def test_copying_checkpoint_loses_despite_its_score(selector, baseline):
    copying = baseline | {"score": 1.0, "copied": 0.5}
    assert not selector.compare_with_baseline(
        copying, baseline
    ).is_better and not selector.is_better_checkpoint(copying, baseline, baseline)


def test_sampling_noise_is_not_an_improvement(selector, baseline):
    draws = sorted(
        (selector.score_samples(generate_demo_texts(1000, seed)) for seed in range(7)),
        key=itemgetter("score"),
    )
    assert draws[-1]["score"] > draws[3]["score"]
    assert not selector.compare_with_baseline(draws[-1], draws[3]).is_better
    assert selector.compare_with_baseline(
        baseline | {"score": baseline["score"] + 0.05}, baseline
    ).is_better


def test_valid_checkpoint_requires_min_score_ratio(selector, baseline):
    too_short = baseline | {"length_ratio": 0.8}
    assert selector.compare_with_baseline(
        baseline | {"score": 0.95 * baseline["score"]}, too_short
    ).is_better
    assert not selector.compare_with_baseline(
        baseline | {"score": 0.8 * baseline["score"]}, too_short
    ).is_better


def test_length_check_allows_for_the_error_of_few_validation_texts(baseline):
    corpus = load_corpus(relgan_tf.Config())
    failures = []
    for repeat_count in (25, 500):  # The standard error of the mean length is 7% and 1.6%.
        texts = ["a b", "a b c d e f"] * repeat_count
        selector = CheckpointSelector(
            None, dataclasses.replace(corpus, validation_texts=texts), None
        )
        failures.append(selector.find_failed_check(baseline | {"length_ratio": 1.15}, baseline))
    assert failures == [None, "generates texts of the wrong length"]


def test_teacher_allows_moderately_longer_texts(baseline):
    corpus = load_corpus(relgan_tf.Config())
    selector = CheckpointSelector(None, corpus, None, criterion=TEACHER_CRITERION)
    assert selector.find_failed_check(baseline | {"length_ratio": 1.15}, baseline) is None
    assert "length" in selector.find_failed_check(baseline | {"length_ratio": 1.3}, baseline)
