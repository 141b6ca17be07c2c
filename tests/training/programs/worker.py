"""One worker: `worker.py MODEL FAULT WEIGHTS_FILE FLAGS...` runs that model's train command.

FAULT is JSON: null, "port in use", "extra device", or the worker index, signal,
phase and step at which a worker signals itself. Worker 1 always reports other validation scores.
"""

import importlib
import json
import os
import signal
import socket
import sys

import numpy as np

from textgan_tf.base.startup import import_tensorflow

import_tensorflow()

from textgan_tf.training import cluster, rendezvous  # noqa: E402
from textgan_tf.training.loop import TrainingLoop  # noqa: E402
from textgan_tf.training.selection import CheckpointSelector  # noqa: E402
from textgan_tf.training.step_runner import StepRunner  # noqa: E402

model, fault, weights_file = sys.argv[1], json.loads(sys.argv[2]), sys.argv[3]
del sys.argv[1:4]
index = json.loads(os.environ["TF_CONFIG"])["task"]["index"]
run_step, run_phases = StepRunner.__call__, TrainingLoop.run_phases
score_samples = CheckpointSelector.score_samples


def run_step_with_signal(runner, step, schedule_steps):
    match fault:
        case [worker, name, *position] if worker == index and position == [runner.name, step]:
            signal.raise_signal(signal.Signals[name])
    return run_step(runner, step, schedule_steps)


def run_phases_and_write_state(loop, policies):
    run_phases(loop, policies)
    state = policies[0].state
    scores = {name: record.scores for name, record in state.progress.checkpoints.items()}
    np.savez(f"{weights_file}{index}.npz", scores=json.dumps(scores), **state.take_snapshot())


StepRunner.__call__, TrainingLoop.run_phases = run_step_with_signal, run_phases_and_write_state
if index == 1:
    CheckpointSelector.score_samples = lambda *arguments: score_samples(*arguments) | {"score": 9}
if fault == "port in use":  # Worker 1 fails to start, and is then worker 0's missing peer.
    rendezvous._NOTICE_SECONDS, rendezvous._TIMEOUT_SECONDS = 1, 2
    listener = socket.create_server(("127.0.0.1", 2223)) if index == 1 else None
if fault == "extra device":
    check_device_counts = cluster._check_device_counts
    cluster._check_device_counts = lambda devices, count: check_device_counts(
        devices * (1 + index), count
    )
importlib.import_module(f"{model}_tf.train").main()
