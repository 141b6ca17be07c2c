import json

import pytest

from textgan_tf.storage.progress import Progress


def read_format_1_progress(phase, step, max_minutes=None, seconds=1.0, worse_validations=0):
    plan = {"steps": 270, "horizon": 270, "requested": [270, max_minutes]}
    stored = {"phase": phase, "step": step, "plans": {phase: plan}, "kept": {}, "seconds": seconds}
    stored |= {"pretrain_steps": 0, "worse_validations": worse_validations, "history_bytes": 0}
    return Progress.from_json(json.dumps(stored))


@pytest.mark.parametrize(
    ("progress", "adversarial_iterations", "expected"),
    [
        (read_format_1_progress("pretrain", 12), 0, False),
        (read_format_1_progress("pretrain", 270), 0, True),
        (read_format_1_progress("pretrain", 270), 5, False),
        (read_format_1_progress("pretrain", 100, worse_validations=3), 0, True),
        (read_format_1_progress("pretrain", 270, max_minutes=2, seconds=110), 5, True),
        (read_format_1_progress("pretrain", 270, max_minutes=2, seconds=70), 5, False),
        (read_format_1_progress("adversarial", 12, worse_validations=3), 270, False),
        (read_format_1_progress("adversarial", 270), 270, True),
    ],
)
def test_is_finished(progress, adversarial_iterations, expected):
    assert progress.is_finished(adversarial_iterations) == expected
    assert Progress.from_json(progress.to_json()) == progress
