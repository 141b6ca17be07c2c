"""Loading a teacher, and adapting it to a vocabulary."""

import json
import shutil

import numpy as np
import pytest
import safetensors.numpy
import tensorflow as tf
import tokenizers

from textgan_tf import UserError
from textgan_tf.base.batch import Batch, EncodedTexts, TextShape
from textgan_tf.decoding.model import TokenTables
from textgan_tf.teacher.embeddings import initialize_embeddings
from textgan_tf.teacher.language_model import Teacher, count_tokens_by_label
from textgan_tf.teacher.loading import load_pretrained_model
from textgan_tf.text.words import WordTokenizer


def load_model(name, words=("a", "dog", "dogsled", ","), max_length=5):
    tokenizer = WordTokenizer(words)
    shape = TextShape(tokenizer.num_ids, max_length)
    return load_pretrained_model(str(name), tokenizer, np.ones(shape.num_ids), shape, "float32")


@pytest.fixture(scope="module")
def pretrained(teacher_directory):
    return load_model(teacher_directory)


def test_token_embedding_is_the_mean_of_its_pieces(pretrained, teacher_directory):
    table = safetensors.numpy.load_file(teacher_directory / "model.safetensors")["wte.weight"]
    tokenizer = tokenizers.Tokenizer.from_file(str(teacher_directory / "tokenizer.json"))
    pieces = [tokenizer.encode(text).ids for text in (" a", " dog", " dogsled", ",")]
    assert len(pieces[2]) > 1
    expected = [table[0], table.mean(0), *(table[ids].mean(0) for ids in pieces)]
    np.testing.assert_allclose(pretrained.input_table, expected, atol=1e-6)


def test_states_depend_only_on_earlier_tokens_of_the_same_text(pretrained):
    ids = np.int32([[2, 3, 4, 5, 2, 0], [3, 0, 0, 0, 0, 0], [2, 3, 5, 0, 0, 0], [4, 4, 0, 0, 0, 0]])
    lengths = np.count_nonzero(ids, axis=1).astype(np.int32)
    texts = Batch(*map(tf.constant, (ids, lengths, np.zeros(4, np.int32))))
    grouped, padded = (
        Teacher(pretrained, np.ones((1, 6), "f"), static_shapes).compute_states(texts).numpy()
        for static_shapes in (False, True)
    )
    mask = np.arange(6) <= lengths[:, None]
    np.testing.assert_allclose(grouped[mask], padded[mask], atol=1e-5)
    np.testing.assert_allclose(grouped[0, :3], grouped[2, :3], atol=1e-5)
    assert not np.allclose(grouped[0, 3], grouped[2, 3], atol=1e-3)


def test_labels_favor_their_own_tokens_and_calibration_matches_frequencies(pretrained):
    texts = EncodedTexts(np.tile([2, 2, 3], 200), np.arange(201) * 3, np.zeros(200, int))
    texts.ids[300:], texts.labels[100:] = 4, 1
    counts = count_tokens_by_label(texts, TextShape(6, 3, num_labels=2))
    assert counts.tolist() == [[100, 0, 200, 100, 0, 0], [100, 0, 0, 0, 300, 0]]
    teacher, states = Teacher(pretrained, counts, False), np.ones((2, 12), "f")
    teacher.calibrate(teacher.compute_logits(states, [0, 1]))
    probabilities = tf.nn.softmax(teacher.compute_logits(states, [0, 1])).numpy()
    assert probabilities.argmax(axis=1).tolist() == [2, 4]
    np.testing.assert_allclose(probabilities.mean(axis=0), counts.sum(axis=0) / 800, atol=0.02)


def test_smoothed_calibration_shifts_frequent_tokens_only(pretrained):
    counts = np.float32([[5000, 0, 5000, 0, 0, 0]])
    teacher = Teacher(pretrained, counts, False)
    logits = np.log(np.tile(np.float32([0.25, 1e-8, 0.75, 1e-8, 1e-8, 1e-3]), (1000, 1)))
    teacher.calibrate(logits, smoothing_count=5)
    bias = teacher.weights["output_bias"].numpy()
    np.testing.assert_allclose(bias[0] - bias[2], np.log(3), atol=0.01)
    assert abs(bias[1]) < 0.1


def test_interpolation_mixes_in_the_pretrained_blocks_and_keeps_the_bias(pretrained):
    teacher = Teacher(pretrained, np.ones((1, 6), "f"), False)
    initial_values = {name: weight.numpy() for name, weight in teacher.weights.items()}
    for weight in teacher.weights.values():
        weight.assign_add(tf.ones(weight.shape))
    teacher.interpolate_weights(0.25)
    for name, weight in teacher.weights.items():
        change = weight.numpy() - initial_values[name]
        weight.assign(initial_values[name])  # Other tests share the blocks.
        np.testing.assert_allclose(change, 1 if name == "output_bias" else 0.75, atol=1e-5)


def test_embeddings_keep_the_distances_between_tokens():
    generator = np.random.default_rng(0)
    embeddings = generator.normal(size=(9, 3))
    inputs, outputs = (tf.Variable(generator.normal(size=s).astype("f")) for s in ((9, 5), (3, 9)))
    last_columns, bias = inputs.numpy()[:, 3:], tf.Variable(tf.zeros(9))
    initialize_embeddings(TokenTables(inputs, outputs, bias, 1), embeddings, np.full(9, 1 / 9, "f"))

    def compute_distances(rows):
        distances = np.linalg.norm(rows[:, None] - rows, axis=-1)
        return distances / distances.max()

    for rows in (inputs.numpy()[:, :3], outputs.numpy().T):
        np.testing.assert_allclose(
            compute_distances(rows), compute_distances(embeddings), atol=1e-5
        )
    np.testing.assert_array_equal(inputs.numpy()[:, 3:], last_columns)
    np.testing.assert_allclose(bias, -np.log(9), rtol=1e-6)


@pytest.mark.parametrize(
    ("file_name", "content", "message"),
    [
        ("config.json", json.dumps({"model_type": "bert"}), "its model_type is 'bert'"),
        ("config.json", None, "config.json"),
        ("tokenizer.json", None, "No such file.*tokenizer.json"),
        ("model.safetensors", "truncated", "header"),
    ],
)
def test_unusable_directory_is_rejected(file_name, content, message, teacher_directory, tmp_path):
    file = shutil.copytree(teacher_directory, tmp_path / "copy") / file_name
    file.unlink()
    if content:
        file.write_text(content)
    with pytest.raises(UserError, match=f"^Cannot load --teacher=.*{message}.*$"):
        load_model(file.parent)


def test_missing_directory_is_not_looked_up_on_the_hub(tmp_path):
    with pytest.raises(UserError, match="it is not a directory"):
        load_model(tmp_path / "absent")


def test_unknown_alphabet_is_rejected(teacher_directory):
    with pytest.raises(UserError, match="lacks 75% of their letters, such as к о т"):
        load_model(teacher_directory, ["a", "кот"])


def test_texts_beyond_the_position_limit_are_rejected(teacher_directory):
    with pytest.raises(UserError, match="reads at most 31 tokens, and the texts have up to 32"):
        load_model(teacher_directory, max_length=32)
