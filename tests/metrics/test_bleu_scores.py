import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from nltk.tokenize import word_tokenize
from nltk.translate import bleu_score

from textgan_tf import metrics
from textgan_tf.base.errors import UserError

# Few words, so that repeats, ties and long matches are common.
TEXT = st.lists(st.sampled_from("abcd"), max_size=9).map(" ".join)
derandomized = settings(max_examples=150, derandomize=True, deadline=None, database=None)


def compute_nltk_bleu(sample, references):
    return bleu_score.sentence_bleu(
        [reference.split() for reference in references],
        sample.split(),
        [(1 / n,) * n for n in metrics.ORDERS],
        bleu_score.SmoothingFunction().method1,
    )


def compute_nltk_self_bleu(texts):
    return [compute_nltk_bleu(text, texts[:i] + texts[i + 1 :]) for i, text in enumerate(texts)]


@derandomized
@given(st.lists(TEXT, min_size=1, max_size=6), st.lists(TEXT, min_size=1, max_size=6))
@example(["a"], ["a", "a b"])  # One word.
@example(["a a a a a a"], ["a a", "a a a b"])  # Repeats are clipped.
@example(["a b c"], ["a b c d", "a b"])  # Tied lengths: the shorter wins.
@example(["", "a"], ["", "a b c"])
@example([""], [""])
@example(["a b"], ["c d"])
def test_bleu_equals_nltk(samples, references):
    expected = [compute_nltk_bleu(sample, references) for sample in samples]
    scores = metrics.sentence_bleu(samples, references)
    np.testing.assert_allclose(scores, expected, rtol=0, atol=1e-9)
    means = dict(zip(metrics.ORDERS, np.mean(expected, axis=0), strict=True))
    assert metrics.bleu(samples, references) == pytest.approx(means, abs=1e-9)


@derandomized
@given(st.lists(TEXT, min_size=2, max_size=8))
@example(["a", "a"])
@example(
    ["a a a", "a a", "a"]
)  # The text with most repeats is limited by the second-largest count.
@example(["a a b", "a a c", "a"])  # Two texts tie for the largest count.
@example(["a b", "a b c", "a b c d"])
@example(["", "", "a"])
def test_self_bleu_equals_nltk(samples):
    scores = metrics.sentence_self_bleu(samples)
    np.testing.assert_allclose(scores, [compute_nltk_self_bleu(samples)], rtol=0, atol=1e-9)


def test_without_smoothing_an_order_with_no_match_scores_zero():
    texts = ["a b c d e", "a b c x y"]
    expected = [(3 / 5 * 2 / 4) ** (1 / 2), (3 / 5 * 2 / 4 * 1 / 3) ** (1 / 3), 0, 0]
    plain = metrics.sentence_bleu(texts[:1], texts[1:], smoothed=False)
    np.testing.assert_allclose(plain, [expected])
    np.testing.assert_allclose(metrics.sentence_self_bleu(texts, smoothed=False), [[expected] * 2])


def test_characters_are_scored_like_words_but_keep_their_case():
    scores = metrics.sentence_bleu(["CCOc1"], ["CCOC1", "OCC"], tokenizer="chars")
    np.testing.assert_allclose(scores, [compute_nltk_bleu("C C O c 1", ["C C O C 1", "O C C"])])


def test_backward_bleu_penalizes_uncovered_references():
    samples, references = ["a b c"], ["a b c", "x y z"]
    assert metrics.bleu(samples, references)[2] == 1
    assert metrics.backward_bleu(samples, references)[2] == 0.5


def test_groups_are_disjoint_full_and_shuffled():
    pairs = [f"a{i} b{i}" for i in range(50) for _ in range(2)]  # Sorted: duplicates are adjacent.
    assert metrics.self_bleu(pairs, group_size=None)[2] == 1
    scores = metrics.sentence_self_bleu(pairs, group_size=32)
    assert scores.shape == (3, 32, 4)
    assert scores[..., 0].mean() == pytest.approx(31 / 99, abs=0.12)  # P(duplicate in group).


def test_self_bleu_default_group_size_is_1000():
    assert metrics.sentence_self_bleu(["a b"] * 2_500).shape == (2, 1_000, 4)


@pytest.mark.parametrize(
    ("action", "message"),
    [
        (lambda: metrics.bleu([], ["a"]), "Too few samples"),
        (lambda: metrics.bleu(["a"], []), "Too few references"),
        (lambda: metrics.backward_bleu(["a"], []), "Too few references"),
        (lambda: metrics.self_bleu(["a"]), "at least 2"),
        (lambda: metrics.self_bleu(["a", "b"], group_size=1), "group_size"),
        (lambda: metrics.bleu("a cat", ["a cat"]), "list of strings"),
        (lambda: metrics.bleu([["a", "cat"]], ["a cat"]), "list of strings"),
        (lambda: metrics.bleu(["a"], ["a"], tokenizer="word"), "words or chars"),
    ],
)
def test_invalid_arguments_raise_user_error(action, message):
    with pytest.raises(UserError, match=message):
        action()


def test_bleu_of_the_example_in_papineni_et_al():
    sample = (
        "It is a guide to action which ensures that the military always obeys the commands of "
        "the party"
    )
    references = [
        "It is a guide to action that ensures that the military will forever heed Party commands",
        "It is the guiding principle which guarantees the military forces always being under the "
        "command of the Party",
        "It is the practical guide for the army always to heed the directions of the party",
    ]
    scores = metrics.bleu([sample], references)
    assert scores[2] == pytest.approx((17 / 18 * 10 / 17) ** 0.5)  # The paper's two precisions.
    assert scores[4] == pytest.approx(0.5045666840)  # The value in NLTK's documentation.


def generate_captions(count, seed):
    """Returns raw texts with capitals, clitics, hyphens, numbers and attached punctuation."""
    rng = np.random.default_rng(seed)
    words = "a The man's isn't two-tone 3.5 bus, (red) on they're road; dog".split()  # noqa: SIM905
    return [" ".join(rng.choice(words, rng.integers(3, 14))) + " now." for _ in range(count)]


def test_raw_text_scores_equal_the_papers_protocol_with_the_nltk_tokenizer():
    samples, references = generate_captions(40, seed=0), generate_captions(60, seed=1)
    tokenized_samples, tokenized_references = (
        [" ".join(word_tokenize(text.lower(), preserve_line=True)) for text in texts]
        for texts in (samples, references)
    )
    expected = [compute_nltk_bleu(text, tokenized_references) for text in tokenized_samples]
    np.testing.assert_allclose(metrics.sentence_bleu(samples, references), expected, atol=1e-9)
    expected = [compute_nltk_self_bleu(tokenized_samples)]
    np.testing.assert_allclose(metrics.sentence_self_bleu(samples), expected, atol=1e-9)
