import pytest

from tools.reproduce.reference_sets import score_reference_sets


def test_reference_sets_have_equal_sizes():
    validation_texts = [f"v{index} " * 5 for index in range(5)]
    test_texts = [f"t{index} " * 5 for index in range(20)]
    sample_sets = {"first": validation_texts, "second": test_texts}
    scores = score_reference_sets(sample_sets, validation_texts, test_texts)
    expected = {"first_validation": 1, "first_test": 0, "second_validation": 0, "second_test": 0.25}
    for prefix, score in expected.items():
        for order in (2, 5):
            assert scores[f"{prefix}_unsmoothed_bleu_{order}"] == pytest.approx(score, abs=1e-3)
