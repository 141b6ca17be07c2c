"""Fixtures that interrupt a run, and compare it with an uninterrupted one."""

import signal

import numpy as np
import pytest

from textgan_tf.api import run_training
from textgan_tf.storage.checkpoints import Checkpoints
from textgan_tf.storage.run_directory import RunDirectory
from textgan_tf.training.step_runner import StepRunner


@pytest.fixture
def train_until_interrupted(monkeypatch):
    """Trains, and raises SIGINT during the given step of the given phase."""

    def train(config, run_dir, phase, step):
        run_step = StepRunner.__call__

        def run_step_with_signal(runner, step_index, schedule_steps):
            if (runner.name, step_index + 1) == (phase, step):
                signal.raise_signal(signal.SIGINT)
            return run_step(runner, step_index, schedule_steps)

        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(StepRunner, "__call__", run_step_with_signal)
            run_training(config, run_dir)

    return train


@pytest.fixture
def assert_same_run():
    """Asserts that each checkpoint has the same step, scores, weights and optimizer slots."""

    def assert_same(run_dir, expected_run_dir):
        actual, expected = (Checkpoints(RunDirectory(path)) for path in (run_dir, expected_run_dir))
        for name, expected_record in expected.read("last")[0].checkpoints.items():
            progress, arrays = actual.read(name)
            record = progress.checkpoints[name]
            assert (record.phase, record.step) == (expected_record.phase, expected_record.step)
            assert record.scores == expected_record.scores
            np.testing.assert_equal(arrays, expected.read(name)[1])

    return assert_same
