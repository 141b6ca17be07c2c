"""Tiny settings and tiny trained runs, shared by the tests."""

import csv
import functools
import gc
import os
import shutil
import sys

import pytest

import relgan_tf
import textgan_tf
import tilgan_tf
from textgan_tf.base.startup import import_tensorflow
from textgan_tf.data.demo import generate_demo_texts
from textgan_tf.storage.checkpoints import Checkpoints
from textgan_tf.storage.run_directory import RunDirectory

# Tests run a compiled kernel a few times, so optimizing its machine code does not pay.
os.environ.setdefault(
    "XLA_FLAGS",
    "--xla_backend_optimization_level=0 --xla_llvm_disable_expensive_passes=true "
    "--xla_cpu_parallel_codegen_split_count=1",
)
import_tensorflow()

import tensorflow as tf  # noqa: E402
from tensorflow.python.util import tf_stack  # noqa: E402

# Each new op records the Python stack, which is deep under pytest. All ops share one record here.
tf_stack.extract_stack = functools.cache(tf_stack.extract_stack)
tf.debugging.disable_traceback_filtering()


def set_grappler(enabled):
    tf.config.optimizer.set_experimental_options({"disable_meta_optimizer": not enabled})


# Most tests run a graph a few times, so optimizing it and garbage-collecting its nodes dominate.
# Commands in subprocesses, the session loader and the fixture `grappler` do optimize their graphs.
set_grappler(False)
gc.freeze()
gc.set_threshold(50_000, 20, 100)

COMMON = {"batch_size": 16, "pretrain_epochs": 2, "adversarial_iterations": 2, "validate_every": 2}
COMMON |= {"precision": "float32", "discriminator_steps": 1, "pretrain_learning_rate": 1e-2}
TINY = {
    "relgan": COMMON
    | {"head_size": 8, "embedding_size": 8, "filters": 4, "windows": (2, 3)}
    | {"discriminator_embedding_size": 4, "representations": 4},
    "tilgan": COMMON
    | {"width": 16, "layers": 1, "heads": 2, "feed_forward": 16, "noise_size": 8}
    | {"latent_positions": 4, "latent_size": 4, "generator_head_size": 4, "generator_width": 4},
}
# The sizes in TINY that a choice would make training refuse.
INAPPLICABLE = {
    ("generator", "mlp"): {"generator_head_size", "generator_width"},
    ("cell", "lstm"): {"head_size"},
}
CONFIGS = {"relgan": relgan_tf.Config, "tilgan": tilgan_tf.Config}


def pytest_sessionfinish():
    gc.freeze()  # pytest otherwise traverses all graphs several times before it exits.


@pytest.fixture
def grappler():
    """Turns on TensorFlow's graph optimizer, as it is outside the tests."""
    set_grappler(True)
    yield
    set_grappler(False)


@pytest.fixture(scope="session")
def captions_file(tmp_path_factory):
    """A CSV of 300 captions, whose column `kind` says whether each is long or short."""
    path = tmp_path_factory.mktemp("captions") / "captions.csv"
    with path.open("w", newline="", encoding="utf-8") as file:
        rows = [
            (text, "long" if len(text.split()) > 10 else "short")
            for text in generate_demo_texts(300, 0)
        ]
        csv.writer(file).writerows([("text", "kind"), *rows])
    return path


@pytest.fixture(scope="session")
def make_tiny_settings(captions_file):
    """make_tiny_settings("relgan", seed=1): a dict of settings that train in seconds."""

    def make_settings(model, **overrides):
        settings = TINY[model] | {"train_file": str(captions_file)}
        for choice, names in INAPPLICABLE.items():
            if overrides.get(choice[0]) == choice[1]:
                settings = {name: settings[name] for name in settings.keys() - names}
        return settings | overrides

    return make_settings


@pytest.fixture(scope="session")
def make_tiny_config(make_tiny_settings):
    return lambda model, **overrides: CONFIGS[model](**make_tiny_settings(model, **overrides))


@pytest.fixture(scope="session")
def train_tiny_run(make_tiny_config, tmp_path_factory):
    """Trains each distinct set of settings once. Copy the directory before changing it."""
    runs = {}

    def train_once(model, **overrides):
        config = make_tiny_config(model, **overrides)
        if config not in runs:
            runs[config] = textgan_tf.train(config, tmp_path_factory.mktemp(model) / "run")
        return runs[config]

    return train_once


@pytest.fixture
def copy_tiny_run(train_tiny_run, tmp_path):
    """copy_tiny_run("relgan"): the directory of a tiny run, for a test to change."""
    return lambda model, **overrides: shutil.copytree(
        train_tiny_run(model, **overrides).run_dir, tmp_path / "copy"
    )


@pytest.fixture(scope="session")
def make_tiny_flags(make_tiny_settings):
    """As `make_tiny_settings`, for a command line."""

    def make_flags(model, **overrides):
        return [
            f"--{name}={','.join(map(str, value)) if isinstance(value, tuple) else value}"
            for name, value in make_tiny_settings(model, **overrides).items()
        ]

    return make_flags


@pytest.fixture(scope="session")
def read_checkpoint():
    """read_checkpoint(run_dir, "last"): the progress and the arrays of a checkpoint."""
    return lambda run_dir, name="last": Checkpoints(RunDirectory(run_dir)).read(name)


@pytest.fixture
def invoke_command(monkeypatch, capsys):
    """invoke_command(main, *flags): runs a command in this process, and returns what it printed."""

    def invoke(main, *flags):
        capsys.readouterr()
        monkeypatch.setattr(sys, "argv", ["command", *map(str, flags)])
        main()
        return capsys.readouterr()

    return invoke


@pytest.fixture
def run_failing_command(invoke_command):
    """As `invoke_command`, for a command that must fail: returns its one line."""

    def invoke_and_fail(main, *flags):
        with pytest.raises(SystemExit) as exit:
            invoke_command(main, *flags)
        (line,) = exit.value.code.splitlines()
        assert line.startswith("Error: ")
        return line

    return invoke_and_fail
