from textgan_tf.metrics import sample_subset


def test_subset_is_deterministic_ordered_and_spread_over_the_input():
    texts = [f"{index:04}" for index in range(1_000)]
    subset = sample_subset(texts, 50)
    assert subset == sample_subset(texts, 50) == sorted(set(subset))
    assert len(subset) == 50
    assert subset[0] < "0200" < "0800" < subset[-1]
    assert sample_subset(texts, 5_000) == texts
