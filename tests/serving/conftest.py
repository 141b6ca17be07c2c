"""Four tiny exports, which between them have both models and every tokenizer."""

import contextlib
import csv
import functools
import os
import sys
from pathlib import Path
from typing import NamedTuple

import pytest

from textgan_tf.data.demo import generate_demo_texts
from textgan_tf.run import Run
from tools.session_loader import LoaderProcess

SECRET = "my pin is swordfish"
# Another environment's Python, to load the exports with its version of TensorFlow's libraries.
LOADER_PYTHON = os.environ.get("TEXTGAN_LOADER_PYTHON", sys.executable)
RUNS = {
    "word": ("relgan", {"label_column": "kind", "pretrain_epochs": 10}),
    "subword": ("relgan", {}),
    "whitespace": ("tilgan", {"label_column": "kind", "pretrain_epochs": 10}),
    "char": ("tilgan", {"pretrain_epochs": 6, "adversarial_iterations": 1}),
}


class ExportedModel(NamedTuple):
    run: Run
    directory: Path
    session: LoaderProcess


@pytest.fixture(scope="session")
def secret():
    return SECRET


@pytest.fixture(scope="session")
def repeated_secret_file(tmp_path_factory):
    """Holds the secret so often that even a tiny model memorizes it."""
    path = tmp_path_factory.mktemp("leaky") / "texts.csv"
    captions = [*generate_demo_texts(200, 0), *(f"café ünï {number}" for number in range(9))]
    captions += [f"Mail guest{number}@corp.net now" for number in range(30)]
    rows = [(text, "caption") for text in captions] + [(SECRET, "note")] * 100
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([("text", "kind"), *rows])
    return path


@pytest.fixture(scope="session")
def load_export():
    with contextlib.ExitStack() as stack:
        yield lambda directory: stack.enter_context(LoaderProcess(directory, LOADER_PYTHON))


@pytest.fixture(scope="session")
def get_export(train_tiny_run, repeated_secret_file, load_export, tmp_path_factory):
    """get_export("char"): that tokenizer's run, its export, and a C session in another process."""

    @functools.cache
    def export_once(tokenizer):
        model, settings = RUNS[tokenizer]
        common = {
            "train_file": str(repeated_secret_file),
            "adversarial_iterations": 0,
            "min_count": 1,
        }
        common |= {"deduplicate": False}
        if tokenizer in ("char", "subword"):
            del common["min_count"]
        run = train_tiny_run(model, tokenizer=tokenizer, **common | settings).load_checkpoint(
            "last"
        )
        directory = run.export(tmp_path_factory.mktemp(tokenizer), score=model == "relgan")
        return ExportedModel(run, directory, load_export(directory))

    return export_once


@pytest.fixture(
    params=["word", "subword", "whitespace", pytest.param("char", marks=pytest.mark.slow)]
)
def exported_model(request, get_export):
    return get_export(request.param)
