"""The outer loop's decisions, with scripted steps, scores and time."""

import itertools
import types

import pytest

import relgan_tf
from textgan_tf import UserError, api
from textgan_tf.storage.run_directory import RunDirectory
from textgan_tf.training import budget, loop
from textgan_tf.training.phase_policies import AdversarialPolicy, PretrainPolicy
from textgan_tf.training.selection import CheckpointSelector
from textgan_tf.training.step_runner import StepRunner

VALID_SCORES = {"score": 0.5, "score_error": 0.001, "distinct": 1, "copied": 0, "length_ratio": 1}
VALID_SCORES |= {"bleu_4": 0.5, "backward_bleu_4": 0.5, "self_bleu_4": 0.5}


@pytest.fixture
def script(monkeypatch, make_tiny_settings, tmp_path, read_checkpoint):
    """Runs the real loop and directory. Only the steps take time, and only on `script.now`."""
    script = types.SimpleNamespace(now=0.0, nlls=[], scores=[], seconds=lambda phase, step: 0.1)
    clock = types.SimpleNamespace(monotonic=lambda: script.now, perf_counter=lambda: script.now)

    def run_step(runner, step, schedule_steps):
        script.now += script.seconds(runner.name, step)
        return {}

    def validate(_):
        return {"nll": script.nlls.pop(0) if script.nlls else 1 / (1 + script.now)}

    def score_samples(*_):
        return VALID_SCORES | (script.scores or [{}]).pop(0)

    def train(**settings):
        settings = make_tiny_settings("relgan", **settings)  # None omits a setting.
        config = relgan_tf.Config(**{k: v for k, v in settings.items() if v is not None})
        api.run_training(config, tmp_path)
        return read_checkpoint(tmp_path)[0]

    for module in (api, budget, loop):
        monkeypatch.setattr(module, "time", clock)
    monkeypatch.setattr(StepRunner, "__call__", run_step)
    monkeypatch.setattr(PretrainPolicy, "validate", validate)
    monkeypatch.setattr(AdversarialPolicy, "validate", score_samples)
    monkeypatch.setattr(CheckpointSelector, "score_samples", score_samples)
    for name in ("sample_texts", "sample_without_copies"):
        monkeypatch.setattr(CheckpointSelector, name, lambda *_: ["a text"])
    script.train = train
    return script


def get_positions(progress):
    return {name: (record.phase, record.step) for name, record in progress.checkpoints.items()}


def test_checkpoint_names_and_final_summary(script, capsys, tmp_path):
    script.nlls = [3, 2, 2.1, 2.2, 2.3]
    script.scores = [{}, {"score": 0.6}, {"score": 0.7}, {"score": 0.9, "distinct": 0.1}, {}]
    progress = script.train(pretrain_epochs=60, adversarial_iterations=8)
    assert get_positions(progress) == {
        "pretrained": ("pretrain", 200),
        "adversarial": ("adversarial", 4),
        "best": ("adversarial", 4),
        "last": ("adversarial", 8),
    }
    assert progress.previous_phase_steps == 500
    assert len(list(tmp_path.glob("checkpoints/*"))) == 4  # Those three, and the previous save.
    summary = " ".join(capsys.readouterr().err.split())
    for part in (
        "stopped decreasing. Using step 200",
        "Samples from the best checkpoint: a text",
        "pretrained 200 0.500",
        "adversarial 4 0.700",
        "`best` is the adversarial checkpoint",
        f"textgan-sample --run_dir={tmp_path}",
    ):
        assert part in summary


@pytest.mark.parametrize(
    ("scores", "reason"),
    [({"score": 0.4}, "did not raise the score"), ({"score": 0.9, "distinct": 0.1}, "duplicates")],
)
def test_best_is_pretrained_unless_the_adversarial_phase_improves(scores, reason, script, capsys):
    script.scores = [{}, scores]
    assert get_positions(script.train())["best"] == ("pretrain", 32)
    (line_with_reason,) = (
        line for line in capsys.readouterr().err.splitlines() if "`best`" in line
    )
    assert reason in line_with_reason
    assert line_with_reason.endswith("`best` is the pre-trained checkpoint.")


def test_default_adversarial_phase_stops_without_gain_until_a_length_is_given(script, capsys):
    progress = script.train(adversarial_iterations=None, validate_every=100)
    assert (progress.position, progress.is_finished(400)) == ("adversarial step 200", True)
    log = capsys.readouterr().err
    assert all(part in log for part in ("stopped at step 200", "--teacher=", "--reward="))
    assert script.train(adversarial_iterations=None, validate_every=100) == progress
    assert script.train(adversarial_iterations=400, validate_every=100).step == 400


def test_rising_score_and_new_best_postpone_adversarial_early_stopping(script):
    script.scores = [{"score": score} for score in (0.5, 0.1, 0.3, 0.3, 0.6, 0.5, 0.5, 0.9)]
    positions = get_positions(script.train(adversarial_iterations=None))
    assert (positions["best"], positions["last"]) == (("adversarial", 8), ("adversarial", 12))


@pytest.mark.parametrize(("selection_start", "expected_step"), [(0, 2), (4, 4), (5, 6), (99, 8)])
def test_selection_skips_steps_before_selection_start(selection_start, expected_step, script):
    script.scores = [{"score": score} for score in (0.5, 0.9, 0.8, 0.7, 0.6)]
    progress = script.train(adversarial_iterations=8, selection_start=selection_start)
    positions = get_positions(progress)
    assert positions["best"] == positions["adversarial"] == ("adversarial", expected_step)


def test_slow_steps_are_saved_between_validations(script, monkeypatch):
    times, save = [0], loop.TrainingState.save
    monkeypatch.setattr(loop.TrainingState, "save", lambda *a: (times.append(script.now), save(*a)))
    script.seconds = lambda phase, step: 50
    script.train()
    assert max(b - a for a, b in itertools.pairwise(times)) == 150


def test_budget_fits_both_phases_and_is_planned_once(script):
    script.seconds = lambda phase, step: {"pretrain": 0.1, "adversarial": 1}[phase]
    settings = {"pretrain_epochs": 1000, "adversarial_iterations": 1000, "max_minutes": 5}
    progress = script.train(**settings)
    assert 270 < script.now <= 300
    assert 0.5 < progress.previous_phase_steps * 0.1 / script.now < 0.75
    assert all(
        schedule.steps == schedule.schedule_steps for schedule in progress.schedules.values()
    )
    assert script.train(**settings) == progress
    assert script.train(**settings | {"max_minutes": 6}).step > progress.step + 40


def test_budget_holds_when_steps_slow_down(script, capsys):
    script.seconds = lambda phase, step: 0.1 if script.now < 20 else 1
    progress = script.train(pretrain_epochs=1000, max_minutes=2)
    assert script.now <= 120
    assert get_positions(progress)["best"] == ("pretrain", progress.step)
    log = capsys.readouterr().err
    assert f"expired sooner than planned, at {progress.position}" in log
    assert "left no time for the adversarial phase" in log


def test_too_small_budget_is_rejected(script, tmp_path):
    script.seconds = lambda phase, step: 3
    with pytest.raises(UserError, match=r"--max_minutes=0.5 allows \d+ pretrain steps"):
        script.train(max_minutes=0.5)
    assert not RunDirectory(tmp_path).has_checkpoints()
    assert script.train(max_minutes=10).position == "adversarial step 2"


@pytest.mark.slow
def test_timing_steps_does_not_change_the_run(train_tiny_run, assert_same_run):
    assert_same_run(
        train_tiny_run("relgan", max_minutes=600).run_dir, train_tiny_run("relgan").run_dir
    )


@pytest.mark.parametrize("model", ["relgan", "tilgan"])
@pytest.mark.slow
def test_static_shapes_match_dynamic_shapes(model, train_tiny_run, read_checkpoint):
    static = train_tiny_run(model, dropout=0.0, static_shapes=True)
    dynamic = train_tiny_run(model, dropout=0.0, adversarial_iterations=0)
    assert read_checkpoint(static.run_dir)[0].position == "adversarial step 2"
    nlls = [
        read_checkpoint(run.run_dir)[0].checkpoints["pretrained"].scores["nll"]
        for run in (static, dynamic)
    ]
    assert nlls[0] == pytest.approx(nlls[1], rel=1e-2)
    assert all(static.sample(5))


def test_extension_restarts_early_stopping_and_keeps_the_lowest_loss(script):
    script.nlls = [2, 2.1, 2.2, 2.3]
    progress = script.train(pretrain_epochs=30, adversarial_iterations=0)
    assert (progress.step, progress.is_finished(0)) == (400, True)
    # The higher learning rate keeps the loss above its earlier minimum for four validations.
    script.nlls = [2.6, 2.5, 2.4, 2.3, 1.9, 2, 2, 2]
    progress = script.train(pretrain_epochs=70, adversarial_iterations=0)
    assert get_positions(progress)["pretrained"] == ("pretrain", 900)


def test_scores_with_another_tokenizer_are_recomputed_before_a_comparison(script, monkeypatch):
    script.scores = [{"score": 0.04}, {"score": 0.03}]
    script.train()
    monkeypatch.setattr("textgan_tf.data.corpus.choose_tokenizer", lambda _: "chars")
    script.scores = [{"score": 0.9}, {"score": 0.8}, {"score": 0.85}]
    positions = get_positions(script.train(adversarial_iterations=4))
    assert (positions["best"], positions["adversarial"]) == (("pretrain", 32), ("adversarial", 4))


def test_progress_bar_starts_after_the_first_step(script, monkeypatch):
    start_times, create_progress_bar = [], loop.create_progress_bar

    def record_start_time(*arguments):
        start_times.append(script.now)
        return create_progress_bar(*arguments)

    monkeypatch.setattr(loop, "create_progress_bar", record_start_time)
    script.seconds = lambda phase, step: 0.1 if step else 60
    script.train(adversarial_iterations=0)
    assert start_times == [60]
