import pytest

from textgan_tf.metrics import nearest_texts


def test_similarity_depends_on_word_order_and_is_one_for_a_copy():
    train = ["c b x", "a b d", "A red bus."]
    near, copy, empty = nearest_texts(["a b c", "a red bus .", ""], train)
    assert near == ("a b d", pytest.approx(3 / 6))
    assert copy == ("A red bus.", 1)
    assert empty[1] == 0
