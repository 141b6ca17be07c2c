"""Measures how much BLEU depends on the difference between the training and the test file.

The validation texts have the training file's distribution. BLEU rises with the number of
references, so they are compared with an equally large subset of the test texts.
"""

import itertools

from textgan_tf import metrics


def score_reference_sets(
    sample_sets: dict[str, list[str]], validation_texts: list[str], test_texts: list[str]
) -> dict[str, float]:
    """Returns the unsmoothed BLEU of each set of samples against each set of references."""
    count = min(len(validation_texts), len(test_texts))
    reference_sets = {
        "validation": metrics.sample_subset(validation_texts, count),
        "test": metrics.sample_subset(test_texts, count),
    }
    scores: dict[str, float] = {}
    for source, name in itertools.product(sample_sets, reference_sets):
        bleu = metrics.sentence_bleu(sample_sets[source], reference_sets[name], smoothed=False)
        for order, score in enumerate(bleu.mean(0), 2):
            scores[f"{source}_{name}_unsmoothed_bleu_{order}"] = float(score)
    return scores
