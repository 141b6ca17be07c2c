"""Several devices and several workers. Each needs processes of its own, from programs/."""

import json
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

from textgan_tf import UserError
from textgan_tf.training.cluster import Cluster

PROGRAMS = Path(__file__).with_name("programs")
# A worker's gRPC server binds every interface, so it runs where there is only loopback.
ISOLATED = [
    "unshare",
    "--map-root-user",
    "--net",
    "sh",
    "-c",
    'ip link set lo up && exec "$@"',
    "-",
]


@pytest.mark.slow
def test_two_devices(tmp_path):
    options = [f"--basetemp={tmp_path}", "-p", "no:cacheprovider", "-q", "--tb=line"]
    command = [sys.executable, PROGRAMS / "two_devices.py", PROGRAMS / "on_two_devices.py"]
    process = subprocess.run([*command, *options], capture_output=True, text=True)
    assert process.returncode == 0, process.stdout + process.stderr


@pytest.fixture
def run_workers(make_tiny_flags, tmp_path):
    """Runs two workers to completion, and returns their exit statuses and their messages."""
    try:
        subprocess.run([*ISOLATED, "true"], check=True, capture_output=True)
    except (OSError, subprocess.CalledProcessError):
        pytest.skip("needs `unshare --net` and `ip`, to keep the workers' servers off the network")

    def run(model, fault=None, **settings):
        flags = make_tiny_flags(
            model, strategy="multi_worker", run_dir=tmp_path / "run", **settings
        )
        arguments = [model, json.dumps(fault), tmp_path / "weights", *flags]
        command = [*ISOLATED, sys.executable, PROGRAMS / "two_workers.py", *arguments]
        return zip(*json.loads(subprocess.check_output(command)), strict=True)

    return run


@pytest.mark.slow
def test_workers_resume_after_sigkill_with_equal_weights_and_scores(
    run_workers, tmp_path, read_checkpoint
):
    model, killed_index = "tilgan", 1  # Its synchronized batch norm adds collectives.
    statuses, logs = run_workers(model, [killed_index, "SIGKILL", "adversarial", 0])
    assert (statuses[killed_index], statuses[1 - killed_index]) == (-signal.SIGKILL, 1), logs
    assert logs[1 - killed_index].splitlines()[-1].startswith("Error: Another worker has stopped")

    statuses, (chief, other) = run_workers(model)
    assert statuses == (0, 0), chief + other
    assert "(2 replicas in all)" in chief
    assert "Resuming from pretrain step 32." in chief
    assert other == ""
    progress, arrays = read_checkpoint(tmp_path / "run")
    assert progress.position == "adversarial step 2"
    for worker in range(2):
        with np.load(tmp_path / f"weights{worker}.npz") as weights:
            state = dict(weights)
        scores = json.loads(state.pop("scores").item())
        assert scores == {name: record.scores for name, record in progress.checkpoints.items()}
        np.testing.assert_equal(state, arrays)
    assert len(list(tmp_path.glob("run/tensorboard/*"))) == 2  # The chief's, from each job.


@pytest.mark.slow
def test_reward_error_stops_all_workers_and_resumes(run_workers, tmp_path, read_checkpoint):
    file = tmp_path / "rules.py"
    file.write_text(
        "calls = [1, 1, 1, 0]\n"  # The probe, the pre-trained checkpoint, and two steps.
        "def fail(texts): return [len(t) / c for c in [calls.pop(0)] for t in texts]\n"
        "def score(texts): return list(map(len, texts))\n"
    )
    statuses, logs = run_workers("relgan", reward=f"{file}:fail", pretrain_epochs=0)
    assert statuses == (1, 1), logs
    assert all("raised ZeroDivisionError" in log.splitlines()[-1] for log in logs)
    assert read_checkpoint(tmp_path / "run")[0].position == "adversarial step 1"

    statuses, logs = run_workers("relgan", reward=f"{file}:score", pretrain_epochs=0)
    assert statuses == (0, 0), logs
    first, second = (dict(np.load(tmp_path / f"weights{worker}.npz")) for worker in range(2))
    np.testing.assert_equal(first, second)


@pytest.mark.slow
def test_sigterm_to_one_worker_saves_and_stops_both(run_workers, tmp_path, read_checkpoint):
    statuses, logs = run_workers("relgan", [1, "SIGTERM", "pretrain", 2])
    assert statuses == (128 + signal.SIGTERM,) * 2, logs
    assert read_checkpoint(tmp_path / "run")[0].position == "pretrain step 3"


@pytest.mark.slow
def test_port_in_use_and_missing_peer_are_one_line_errors(run_workers):
    statuses, (waiting, failed) = run_workers("relgan", "port in use")
    assert statuses == (1, 1), waiting + failed
    assert failed.startswith("Error: Cannot start this worker's server at 127.0.0.1:2223")
    assert len(failed.splitlines()) == 1
    notice, error = waiting.splitlines()
    assert notice == "Waiting for 127.0.0.1:2223."
    assert error.startswith("Error: No connection from 127.0.0.1:2223 after 2 seconds")


@pytest.mark.slow
def test_unequal_device_counts_are_rejected(run_workers):
    statuses, logs = run_workers("relgan", "extra device")
    assert statuses == (1, 1), logs
    assert all(log.startswith("Error: The workers have unequal numbers of devices") for log in logs)


@pytest.mark.parametrize(
    "config",
    [
        *("", "{", "[]", "{}", '{"cluster": {"worker": ["127.0.0.1:1"]}}'),
        '{"cluster": {"worker": ["127.0.0.1:1"]}, "task": {"type": "worker", "index": 1}}',
    ],
)
def test_invalid_tf_config_is_rejected(config, monkeypatch):
    monkeypatch.setenv("TF_CONFIG", config)
    monkeypatch.setattr(tf.distribute, "MultiWorkerMirroredStrategy", pytest.fail)  # No server.
    monkeypatch.setattr("textgan_tf.training.cluster.wait_for_workers", pytest.fail)
    with pytest.raises(UserError, match="needs TF_CONFIG"):
        Cluster("multi_worker")
