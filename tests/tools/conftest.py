import pytest
import tensorflow as tf

from textgan_tf.data.demo import generate_demo_texts


@pytest.fixture
def eager_execution():
    """Disables `tf.function`, because a few steps on short texts take less time than tracing."""
    tf.config.run_functions_eagerly(True)
    yield
    tf.config.run_functions_eagerly(False)


@pytest.fixture
def data_dir(tmp_path):
    """A --data_dir with short captions in coco/train.txt and coco/test.txt."""
    (tmp_path / "coco").mkdir()
    for seed, name in enumerate(("train.txt", "test.txt")):
        texts = [" ".join(text.split()[:5]) for text in generate_demo_texts(100, seed)]
        (tmp_path / "coco" / name).write_text("\n".join(texts))
    return tmp_path
