import csv
import dataclasses
import json
import os
import subprocess
import sys

import pytest

from textgan_tf.cli import sample
from textgan_tf.cli.sample import main


@pytest.fixture(autouse=True)
def isolate_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("TEXTGAN_DATA_DIR", str(tmp_path / "cache"))


@pytest.fixture(scope="module")
def overfitted_run(train_tiny_run, tmp_path_factory):
    """A run that has memorized much of its eight distinct texts."""
    file = tmp_path_factory.mktemp("overfitted") / "texts.txt"
    file.write_text("".join(f"=猫{letter}\n" * 20 for letter in "abcdefgh"), "utf-8")
    settings = {"tokenizer": "char", "early_stopping": False, "adversarial_iterations": 0}
    return train_tiny_run(
        "relgan", train_file=file, pretrain_epochs=10, deduplicate=False, **settings
    )


def test_standard_output_holds_only_the_texts(train_tiny_run, invoke_command):
    run = train_tiny_run("relgan").load_checkpoint("last")
    options = {"seed": 3, "temperature": 0.8, "top_k": 20, "top_p": 0.9, "prefix": "The"}
    flags = [f"--{name}={value}" for name, value in options.items()]
    output = invoke_command(main, f"--run_dir={run.run_dir}", "--checkpoint=last", *flags)
    assert output.out.splitlines() == run.sample(10, **options)
    assert output.err == run.description + "\n"


def test_copies_are_written_and_counted_only_with_allow_copies(overfitted_run, invoke_command):
    training_texts = set(overfitted_run.read_training_texts())
    flags = [f"--run_dir={overfitted_run.run_dir}", "--num_samples=100", "--temperature=2"]
    output = invoke_command(main, *flags, "--allow_copies")
    copy_count = sum(text in training_texts for text in output.out.splitlines())
    assert 0 < copy_count < 100
    assert f"{copy_count} of 100 samples are training texts" in output.err

    output = invoke_command(main, *flags)
    assert len(output.out.splitlines()) == 100
    assert training_texts.isdisjoint(output.out.splitlines())
    assert "training texts" not in output.err


@pytest.mark.slow
def test_closed_pipe_exits_cleanly_and_output_is_utf8_in_any_locale(overfitted_run):
    flags = [f"--run_dir={overfitted_run.run_dir}", "--num_samples=10000000", "--prefix==猫"]
    ascii_locale = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    with subprocess.Popen(
        [sys.executable, "-m", "textgan_tf.cli.sample", *flags, "--allow_copies"],
        env=os.environ | ascii_locale,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
    ) as process:
        first_texts = [process.stdout.readline().decode().rstrip("\n") for _ in range(5)]
        process.stdout.close()
        log = process.stderr.read().decode()
    assert first_texts == overfitted_run.sample(5, prefix="=猫", allow_copies=True)
    assert (process.returncode, log) == (0, overfitted_run.description + "\n")


@pytest.mark.parametrize(
    ("name", "read_rows"),
    [("a.csv", csv.DictReader), ("a.jsonl", lambda file: map(json.loads, file))],
)
def test_table_output_includes_labels(
    name, read_rows, train_tiny_run, invoke_command, tmp_path, monkeypatch
):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    run = train_tiny_run("relgan", label_column="kind")
    assert invoke_command(main, f"--run_dir={run.run_dir}", f"--output_file=~/new/{name}").out == ""
    with (tmp_path / "new" / name).open(encoding="utf-8") as file:
        rows = [(row["text"], row["label"]) for row in read_rows(file)]
    assert rows == list(zip(*run.sample_with_labels(), strict=True))


def test_multiline_samples_end_with_a_blank_line(train_tiny_run, invoke_command, monkeypatch):
    run = train_tiny_run("relgan").load_checkpoint("last")
    run.config = dataclasses.replace(run.config, multiline=True)
    run.sample_batches = lambda _: [(["a\n\nb", "c"], [])]
    monkeypatch.setattr(sample, "load_run", lambda _: run)
    assert invoke_command(main).out == "a\nb\n\nc\n\n"


def test_output_file_never_replaces_training_data(
    train_tiny_run, captions_file, tmp_path, run_failing_command
):
    run_dir = train_tiny_run("relgan").run_dir
    edited_copy = tmp_path / "renamed.txt"
    edited_copy.write_text(captions_file.read_text() + "A new text.,short\n")
    for path in (captions_file, edited_copy, run_dir / "samples.txt"):
        expected = path.read_bytes()
        assert "would overwrite" in run_failing_command(
            main, f"--run_dir={run_dir}", f"--output_file={path}"
        )
        assert path.read_bytes() == expected


def test_output_file_replaces_earlier_copies(overfitted_run, invoke_command, tmp_path):
    path = tmp_path / "samples.txt"
    flags = [f"--run_dir={overfitted_run.run_dir}", f"--output_file={path}", "--allow_copies"]
    assert (
        "10 of 10 samples are training texts" in invoke_command(main, *flags, "--temperature=0").err
    )
    invoke_command(main, *flags, "--num_samples=3")
    assert len(path.read_text("utf-8").splitlines()) == 3


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ([], "Give --run_dir"),
        (["--run_dir=nowhere"], "nowhere"),
        (["--run_dir=nowhere", "--output_file=a.xlsx"], "XLSX"),
        (["--label=a", "--label=b"], "--label takes one value"),
        (["--num_samples=0"], "--num_samples must be at least 1"),
        (["--prefix=caf\udce9"], "not UTF-8"),
        (["--top_p=0"], "--top_p must be"),
        (["--checkpoint=first"], "best, pretrained, adversarial, last"),
    ],
)
def test_invalid_flags_give_one_line(flags, message, run_failing_command):
    assert message in run_failing_command(main, *flags)


@pytest.mark.parametrize("flags", [[], ["--novel"], ["--allow_copies"]])
def test_per_label_gives_each_label_the_same_count(flags, train_tiny_run, invoke_command, tmp_path):
    run, file = train_tiny_run("relgan", label_column="kind"), tmp_path / "samples.csv"
    invoke_command(
        main, f"--run_dir={run.run_dir}", "--per_label=7", f"--output_file={file}", *flags
    )
    with file.open(newline="") as stream:
        texts, labels = map(list, zip(*list(csv.reader(stream))[1:], strict=True))
    assert labels == ["long"] * 7 + ["short"] * 7
    assert len(set(texts)) == 14
    assert texts == run.sample(per_label=7, **{flag[2:]: True for flag in flags})


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ([], "needs a run that was trained with --label_column"),
        (["--num_samples=5"], "--num_samples cannot apply"),
        (["--label=long"], "--label cannot apply"),
    ],
)
def test_inapplicable_per_label_is_rejected(flags, message, train_tiny_run, run_failing_command):
    run_dir = train_tiny_run("relgan").run_dir
    assert message in run_failing_command(main, f"--run_dir={run_dir}", "--per_label=2", *flags)
