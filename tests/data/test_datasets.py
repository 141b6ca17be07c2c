import functools
import http.server
import threading

import numpy as np
import pytest
import tensorflow as tf

from textgan_tf.base.errors import UserError
from textgan_tf.data import datasets, oracle
from textgan_tf.data.demo import is_grammatical
from textgan_tf.data.settings import DataSettings

COCO = DataSettings(dataset="coco")
CONTENT = b"hello world\n"
SHA256 = "a948904f2f0f479b8f8197694b30184b0d2ed1c1cd2a1ec0fb85d299a192a447"  # From `sha256sum`.


@pytest.fixture
def served_file(tmp_path, monkeypatch):
    """Returns the path that a loopback HTTP server serves as the only source."""
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        source = datasets.Source(f"http://127.0.0.1:{server.server_port}/served.txt", SHA256)
        monkeypatch.setattr(datasets, "SOURCES", {"coco/test.txt": source})
        monkeypatch.setenv("no_proxy", "*")
        monkeypatch.setenv("TEXTGAN_DATA_DIR", str(tmp_path / "cache"))
        yield tmp_path / "served.txt"
        server.shutdown()


def test_download_is_cached(served_file):
    served_file.write_bytes(CONTENT)
    assert datasets.load_test_texts(COCO) == ["hello world"]
    served_file.unlink()
    assert datasets.load_test_texts(COCO) == ["hello world"]


@pytest.mark.parametrize(("content", "cause"), [(None, "404"), (b"other", "checksum")])
def test_failed_download_names_the_local_path(served_file, tmp_path, content, cause):
    if content:
        served_file.write_bytes(content)
    with pytest.raises(UserError, match=rf"{cause}.*Save that file as .*coco.test\.txt manually"):
        datasets.load_test_texts(COCO)
    assert not list((tmp_path / "cache").glob("*/*"))


def test_local_file_is_verified_and_never_replaced(served_file, tmp_path):
    path = tmp_path / "cache" / "coco" / "test.txt"
    path.parent.mkdir(parents=True)
    path.write_bytes(b"other")
    with pytest.raises(UserError, match="differs from the file at"):
        datasets.load_test_texts(COCO)
    assert path.read_bytes() == b"other"
    path.write_bytes(CONTENT)
    assert datasets.load_test_texts(COCO) == ["hello world"]


def test_demo_splits_are_grammatical_and_nearly_disjoint():
    train, test = (
        datasets.read_training_texts(DataSettings()),
        datasets.load_test_texts(DataSettings()),
    )
    assert len(train) == len(test) == 5000
    assert len(set(train) & set(test)) < 10
    assert all(map(is_grammatical, train[:500]))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("The tall boy near the barns carries his basket while he sings.", True),
        ("two girls under the tree wait by themselves .", True),
        ("The tall boy near the barns carry his basket while he sings.", False),
        ("The tall boy near the barns carries her basket while he sings.", False),
        ("The tall boy near the barns carries his basket while they sing.", False),
        ("A girls under the tree wait by themselves.", False),
        ("Two girls under the tree wait by herself.", False),
        ("Two girls under the tree wait by themselves", False),
        ("Two girls under the tree wait by themselves. Two", False),
        ("", False),
    ],
)
def test_is_grammatical_checks_agreement(text, expected):
    assert is_grammatical(text) is expected


def test_oracle_has_reference_weights_and_preserves_global_seed():
    tf.random.set_seed(7)
    expected = tf.random.uniform([3])
    tf.random.set_seed(7)
    model = oracle._Oracle()
    np.testing.assert_array_equal(tf.random.uniform([3]), expected)
    tf.random.set_seed(None)
    np.testing.assert_allclose(model.embedding[0, :3], [-0.79246074, 0.17660606, -0.523805], 1e-5)
    np.testing.assert_allclose(
        model.output_kernel[0, :3], [0.81372744, 0.30449617, 1.2402594], 1e-5
    )


def test_oracle_nll_of_oracle_samples():
    texts = oracle.generate_oracle_texts(500, 20, seed=0)
    assert oracle.oracle_nll(texts) == pytest.approx(5.84, abs=0.08)
    assert oracle.oracle_nll([" ".join(text.split()[::-1]) for text in texts[:50]]) > 9


def test_oracle_nll_is_a_per_token_mean():
    expected = (3 * oracle.oracle_nll(["1 2 3"]) + oracle.oracle_nll(["4"])) / 4
    assert oracle.oracle_nll(["1 2 3", "4", ""]) == pytest.approx(expected)


@pytest.mark.parametrize("texts", [["1 cat"], ["5000"], [""]])
def test_oracle_nll_rejects_invalid_tokens(texts):
    with pytest.raises(UserError, match="The oracle"):
        oracle.oracle_nll(texts)
