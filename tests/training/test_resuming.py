"""The same command resumes a run, and only explicit settings can conflict with it."""

import dataclasses
import hashlib
import json
import shutil

import numpy as np
import pytest

import relgan_tf
import textgan_tf
from textgan_tf import UserError
from textgan_tf.api import run_training
from textgan_tf.storage.run_directory import RunDirectory
from textgan_tf.training.resuming import merge_settings, recover_file_format


def read_files(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


@pytest.mark.parametrize("model", ["relgan", pytest.param("tilgan", marks=pytest.mark.slow)])
def test_run_interrupted_in_both_phases_equals_an_uninterrupted_run(
    model,
    train_tiny_run,
    make_tiny_config,
    tmp_path,
    train_until_interrupted,
    read_checkpoint,
    assert_same_run,
    capsys,
):
    uninterrupted = train_tiny_run(model)
    for phase, step in (("pretrain", 5), ("adversarial", 1)):
        train_until_interrupted(make_tiny_config(model), tmp_path, phase, step)
        assert read_checkpoint(tmp_path)[0].position == f"{phase} step {step}"
        assert capsys.readouterr().err.endswith("The same command continues from there.\n")
    run = textgan_tf.train(make_tiny_config(model), tmp_path)
    assert "Resuming from adversarial step 1." in capsys.readouterr().err
    assert_same_run(tmp_path, uninterrupted.run_dir)
    assert run.sample(5) == uninterrupted.sample(5)


@pytest.mark.slow
def test_more_iterations_extend_a_moved_run(
    copy_tiny_run, make_tiny_config, captions_file, tmp_path, read_checkpoint
):
    directory = copy_tiny_run("relgan")
    pretrained = read_checkpoint(directory, "pretrained")[1]
    moved_file = shutil.copy(captions_file, tmp_path / "moved.csv")
    run_training(
        make_tiny_config("relgan", adversarial_iterations=3, train_file=moved_file), directory
    )
    progress = read_checkpoint(directory)[0]
    assert progress.position == "adversarial step 3"
    np.testing.assert_equal(read_checkpoint(directory, "pretrained")[1], pretrained)


def test_more_epochs_replan_the_learning_rate_schedule(copy_tiny_run, make_tiny_config):
    directory = copy_tiny_run("relgan", adversarial_iterations=0)
    run = textgan_tf.train(
        make_tiny_config("relgan", adversarial_iterations=0, pretrain_epochs=3), directory
    )
    rates = [row["train/learning_rate"] for row in run.history() if "train/nll" in row]
    assert run.load_checkpoint("last").step == 47
    # The mean over steps 33 to 40 of a 47-step cosine schedule. It was 0.02 at step 32.
    assert rates[-2] / run.config.pretrain_learning_rate == pytest.approx(0.134, abs=0.01)


def test_interrupted_run_can_be_shortened(
    make_tiny_config, tmp_path, train_until_interrupted, read_checkpoint
):
    train_until_interrupted(make_tiny_config("relgan"), tmp_path, "pretrain", 5)
    run_training(
        make_tiny_config("relgan", pretrain_epochs=0.1, adversarial_iterations=0), tmp_path
    )
    record = read_checkpoint(tmp_path)[0].checkpoints["pretrained"]
    assert record.step == 5
    assert record.scores["nll"] > 0
    assert read_checkpoint(tmp_path)[0].is_finished(adversarial_iterations=0)


def test_finished_run_is_unchanged(copy_tiny_run, make_tiny_config, capsys):
    directory = copy_tiny_run("relgan")
    before = read_files(directory / "checkpoints"), (directory / "metrics.jsonl").read_text()
    run_training(make_tiny_config("relgan"), directory)
    assert (
        read_files(directory / "checkpoints"),
        (directory / "metrics.jsonl").read_text(),
    ) == before
    assert "Samples from the best checkpoint" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("model", "changes", "message"),
    [
        ("relgan", {"seed": 1, "filters": 5}, r"--seed=0 \(not 1\), --filters=4 \(not 5\)"),
        ("relgan", {"label_column": "kind"}, "other texts or labels .*--label_column=None"),
        ("relgan", {"init_from": "elsewhere"}, "--init_from=None"),
        ("relgan", {"train_file": ()}, "other texts .*captions.csv"),
        ("relgan", {"pretrain_epochs": 5}, "after --pretrain_epochs=2, .* --init_from"),
        ("tilgan", {}, "a relgan model"),
    ],
)
def test_conflicting_settings_are_named(model, changes, message, copy_tiny_run, make_tiny_config):
    directory = copy_tiny_run("relgan")
    before = read_files(directory)
    with pytest.raises(UserError, match=message):
        run_training(make_tiny_config(model, **changes), directory)
    assert read_files(directory) == before


def test_changed_file_is_rejected(copy_tiny_run, make_tiny_config, captions_file, tmp_path):
    changed = tmp_path / "captions.csv"
    changed.write_text(captions_file.read_text() + "One more text.,short\n")
    with pytest.raises(UserError, match="other texts"):
        run_training(make_tiny_config("relgan", train_file=changed), copy_tiny_run("relgan"))


def test_label_of_only_skipped_texts_does_not_prevent_resuming(
    make_tiny_config, captions_file, tmp_path
):
    file = tmp_path / "captions.csv"
    file.write_text(captions_file.read_text() + "word " * 50 + ",endless\n")
    settings = {"label_column": "kind", "max_length": 20, "pretrain_epochs": 0}
    config = make_tiny_config("relgan", train_file=file, adversarial_iterations=0, **settings)
    run_training(config, tmp_path / "run")
    assert textgan_tf.train(config, tmp_path / "run").label_names == ["long", "short"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda stored: stored.update(textgan_format=99), "run format 99.* upgrade"),
        (lambda stored: stored["settings"].update(warp=9), "setting warp.* upgrade"),
        (lambda stored: stored.pop("shape"), "run.json is corrupt"),
    ],
)
def test_run_from_a_newer_version_is_rejected(change, message, copy_tiny_run, make_tiny_config):
    directory = copy_tiny_run("relgan")
    stored = json.loads((directory / "run.json").read_text())
    change(stored)
    (directory / "run.json").write_text(json.dumps(stored))
    with pytest.raises(UserError, match=message):
        textgan_tf.load(directory)
    with pytest.raises(UserError, match=message):
        run_training(make_tiny_config("relgan"), directory)


@pytest.fixture
def merge_with_stored(train_tiny_run):
    """Merges a config with a run that has the given settings and preset."""
    manifest = train_tiny_run("relgan").directory.read_manifest()

    def merge(config, stored_config, preset=""):
        settings = json.loads(json.dumps(dataclasses.asdict(stored_config)))
        stored = dataclasses.replace(manifest, settings=settings, preset=preset)
        return merge_settings(config, stored, RunDirectory("run"))

    return merge


def test_stored_settings_override_defaults(merge_with_stored, capsys):
    stored = relgan_tf.Config(filters=300, train_file="/a.txt", batch_size=8, max_minutes=5)
    assert merge_with_stored(relgan_tf.Config(batch_size=None), stored) == stored
    assert "--train_file=/a.txt --max_minutes=5.0 --filters=300." in capsys.readouterr().err


def test_explicit_default_value_conflicts(merge_with_stored):
    config = dataclasses.replace(relgan_tf.Config(), filters=relgan_tf.Config.filters)
    with pytest.raises(UserError, match=r"--filters=300 \(not"):
        merge_with_stored(config, relgan_tf.Config(filters=300))


def test_config_of_another_run_conflicts(merge_with_stored, train_tiny_run):
    with pytest.raises(UserError, match=r"--seed=5 \(not 0\)"):
        config = train_tiny_run("relgan").config
        merge_with_stored(config, dataclasses.replace(config, seed=5))


@pytest.mark.parametrize("stored_preset", ["coco", None])
def test_stored_settings_override_a_revised_preset(stored_preset, merge_with_stored):
    stored = relgan_tf.Config.from_preset("coco_likelihood")  # Version 0.1.0's preset coco.
    assert merge_with_stored(relgan_tf.Config.from_preset("coco"), stored, stored_preset) == stored


@pytest.mark.parametrize("stored_preset", ["paper", "", None])
def test_other_preset_is_rejected(stored_preset, merge_with_stored):
    with pytest.raises(UserError, match="not --preset=coco"):
        merge_with_stored(relgan_tf.Config.from_preset("coco"), relgan_tf.Config(), stored_preset)


def test_source_length_and_machine_settings_may_change(merge_with_stored, train_tiny_run):
    stored = relgan_tf.Config(train_file="a.csv", text_column="message", strategy="multi_worker")
    config = relgan_tf.Config(train_file="b.txt", adversarial_iterations=9, precision="float32")
    # An explicit length runs in full.
    expected = dataclasses.replace(config, adversarial_early_stopping=False)
    assert merge_with_stored(config, stored) == expected
    config = relgan_tf.Config(
        train_file="b.csv", max_length=train_tiny_run("relgan").shape.max_length
    )
    assert merge_with_stored(config, stored).text_column == "message"
    assert merge_with_stored(relgan_tf.Config(dataset="demo"), stored).train_file == ()


@pytest.mark.parametrize(
    ("content", "expected"),
    [("id,message\n1,a bus\n2,a car\n", "csv"), ("a bus\na car\n", None)],
    ids=["inferred format", "ignored column"],
)
def test_file_format_of_a_format_1_run_is_recovered(content, expected, train_tiny_run, tmp_path):
    (file := tmp_path / "texts.txt").write_text(content)
    digest = hashlib.sha256(b"2 2\na bus\na car\n").hexdigest()
    manifest = dataclasses.replace(
        train_tiny_run("relgan").directory.read_manifest(), digest=digest
    )
    config = relgan_tf.Config(train_file=file, text_column="message")
    assert recover_file_format(config, manifest) == config
    recovered = recover_file_format(config, dataclasses.replace(manifest, preset=None))
    assert recovered.format == expected


def test_edited_custom_loss_is_rejected(make_tiny_config, tmp_path):
    def make_loss(target):
        return textgan_tf.GanLoss(
            lambda real, fake: fake - real, lambda _, fake: (fake - target) ** 2
        )

    config = make_tiny_config("relgan", pretrain_epochs=0, adversarial_iterations=0)
    for _ in range(2):
        run_training(config, tmp_path, gan_loss=make_loss(1))
    for components, message in (({"gan_loss": make_loss(2)}, "another gan_loss"), ({}, "again")):
        with pytest.raises(UserError, match=message):
            run_training(config, tmp_path, **components)
