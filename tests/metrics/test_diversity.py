import pytest

from textgan_tf import metrics


def test_ms_jaccard_matches_worked_example():
    # Per text, 1-grams: a 1, b .5, c .5 against a 1, b 1. 2-grams: ab .5, ac .5 against ab 1.
    scores = metrics.ms_jaccard(["a b", "a c"], ["a b"])
    assert scores == pytest.approx({2: (1.5 / 2.5 * 0.5 / 1.5) ** 0.5})


def test_ms_jaccard_ignores_the_size_of_a_corpus():
    texts = ["a b c d e", "b c d e f"]
    assert metrics.ms_jaccard(texts * 3, texts) == pytest.approx({2: 1, 3: 1, 4: 1, 5: 1})
    assert metrics.ms_jaccard(texts, ["x y"]) == {2: 0, 3: 0, 4: 0, 5: 0}


def test_distinct_ngrams_do_not_span_texts_and_skip_absent_orders():
    assert metrics.distinct_ngrams(["a b a", "a b"]) == pytest.approx({1: 2 / 5, 2: 2 / 3, 3: 1})


def test_word_copies_ignore_spacing_and_case():
    samples = ["A dog.", "a dog .", "a cat", "a cow"]
    assert metrics.distinct_share(samples) == 0.75
    assert metrics.distinct_share(samples, tokenizer="chars") == 1
    assert metrics.copied_share(samples, ["a dog.", "a"]) == 0.5
    assert metrics.tokens_used(samples) == 5


@pytest.mark.parametrize(
    ("sample", "train_text", "tokenizer", "expected"),
    [
        ("the dog sleeps", "The dog sleeps.", "words", 1),
        ("an e - mail", "An e-mail!", "words", 1),
        ("我 喜欢 猫 。", "我喜欢猫。", "words", 1),
        ("C C O", "CCO", "chars", 1),
        ("c1ccccc1", "C1CCCCC1", "chars", 0),
        ("CC(C)O", "CCCO", "chars", 0),
    ],
)
def test_copied_and_distinct_shares_use_the_copy_key(sample, train_text, tokenizer, expected):
    assert metrics.copied_share([sample], [train_text], tokenizer=tokenizer) == expected
    assert metrics.distinct_share([sample, train_text], tokenizer=tokenizer) == 1 - expected / 2
