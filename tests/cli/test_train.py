"""The train commands' flags. Training itself is tested in tests/training."""

import dataclasses
import subprocess
import sys

import pytest

import relgan_tf.train
import tilgan_tf.train
from textgan_tf import api
from textgan_tf.base.flags import list_presets

COMMANDS = {"relgan": relgan_tf.train, "tilgan": tilgan_tf.train}
main = relgan_tf.train.main


@pytest.fixture
def parse_command(invoke_command, monkeypatch):
    """The config and the directory that a command line would train with."""
    calls = []
    monkeypatch.setattr(api, "run_training", lambda *arguments: calls.append(arguments))

    def parse(*flags, main=main):
        invoke_command(main, *flags)
        return calls.pop()

    return parse


@pytest.mark.parametrize(("model", "name"), [(m, n) for m in COMMANDS for n in list_presets(m)])
def test_preset_flag_equals_from_preset(model, name, parse_command):
    command = COMMANDS[model]
    config, run_dir = parse_command(f"--preset={name}", main=command.main)
    assert config == command.Config.from_preset(name) != command.Config()
    assert run_dir == f"runs/{model}"


def test_explicit_flag_overrides_the_preset_at_any_position(parse_command):
    flags = ["--pretrain_epochs=3", "--nolowercase", "--windows=2,7"]
    expected = relgan_tf.Config.from_preset("paper")
    assert expected.lowercase
    expected = dataclasses.replace(expected, pretrain_epochs=3, lowercase=False, windows=(2, 7))
    for index in range(len(flags) + 1):
        assert parse_command(*flags[:index], "--preset=paper", *flags[index:])[0] == expected


def test_preset_inherits_from_the_preset_that_it_names():
    expected = relgan_tf.Config.from_preset("coco", beta_max=1000)
    assert relgan_tf.Config.from_preset("coco_1000") == expected
    assert (expected.head_size, expected.pretrain_schedule) == (256, "cosine")


def test_train_file_replaces_the_dataset_of_a_preset(parse_command, monkeypatch):
    monkeypatch.setattr("textgan_tf.training.settings.read_preset", lambda *_: {"dataset": "coco"})
    config, _ = parse_command("--train_file=a,b.txt", "--preset=paper", "--train_file", "c.txt")
    assert (config.train_file, config.dataset) == (("a,b.txt", "c.txt"), relgan_tf.Config.dataset)


def test_flagfile_is_expanded_at_its_position(parse_command, tmp_path):
    file = tmp_path / "my.flags"
    file.write_text("# A comment.\n--preset=paper\n--seed=1\n--heads=3\n--run_dir=here\n")
    config, run_dir = parse_command("--heads=9", f"--flagfile={file}", "--seed=2")
    assert (config, run_dir) == (relgan_tf.Config.from_preset("paper", seed=2, heads=3), "here")


@pytest.mark.parametrize("model", COMMANDS)
def test_help_lists_every_flag(model, invoke_command):
    text = invoke_command(COMMANDS[model].main, "--help").out
    names = [field.name for field in dataclasses.fields(COMMANDS[model].Config)]
    for name in (*names, "run_dir", "preset"):
        assert f"--{name}:" in text.replace("[no]", "")


@pytest.mark.parametrize(
    ("flag", "message"),
    [
        ("--batch_size=0", "--batch_size must be at least 1"),
        ("--batch_size=many", "--batch_size=many"),
        ("--batchsize=8", "Did you mean: batch_size"),
        ("--pretrain_learning_rate=nan", "--pretrain_learning_rate must be above 0"),
        ("--pretrain_epochs=inf", "--pretrain_epochs must be"),
        ("--max_minutes=0.01", "--max_minutes must be at least 0.5"),
        ("--gan_loss=mse", "one of rsgan"),
        ("--windows=3,x", "--windows must be a whole number"),
        ("--representations=7", "must divide"),
        ("--preset=nope", "--preset must be one of"),
        ("--flagfile=missing.flags", "missing.flags"),
        ("--seed", "Missing value for flag --seed"),
        ("texts.txt", "belongs to no flag"),
        ("--dataset=demo --train_file=a.txt", "give one"),
    ],
)
def test_invalid_flag_is_rejected_before_training(flag, message, run_failing_command, monkeypatch):
    monkeypatch.setattr(api, "run_training", pytest.fail)
    assert message in run_failing_command(main, *flag.split())


@pytest.mark.parametrize("model", COMMANDS)
def test_error_is_one_line_and_does_not_import_tensorflow(model, tmp_path):
    (tmp_path / "notes.txt").touch()
    program = f"import sys, {model}_tf.train as t; sys.modules['tensorflow'] = None; t.main()"
    process = subprocess.run(
        [sys.executable, "-c", program, f"--run_dir={tmp_path}"], capture_output=True, text=True
    )
    assert (process.returncode, process.stdout) == (1, "")
    assert process.stderr.splitlines() == [
        f"Error: {tmp_path} contains files that are not a run: use another --run_dir."
    ]


def test_only_given_flags_are_explicit(parse_command, tmp_path):
    (file := tmp_path / "my.flags").write_text("--heads=2\n")
    config, _ = parse_command("--preset=paper", "--seed=0", f"--flagfile={file}")
    assert config.get_origin().explicit_names == {"seed", "heads"}
