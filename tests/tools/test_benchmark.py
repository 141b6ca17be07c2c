import dataclasses
import functools
import json
import re
import shlex
import sys
from pathlib import Path

import pytest
import tensorflow as tf

from textgan_tf.cli.command import run_command
from tools.benchmark import commands, peers, runner, timing
from tools.benchmark.__main__ import TableSettings, run_benchmark
from tools.benchmark.commands import (
    prepare_default_pretraining,
    prepare_first_sample,
    run_subprocess,
)
from tools.benchmark.context import JobContext, Operation
from tools.benchmark.jobs import COMMANDS, JOBS
from tools.benchmark.peers import Peers, PeerSettings
from tools.benchmark.profile import profile_operation
from tools.benchmark.tables import Result, format_rows, update_tables
from tools.benchmark.workloads import ITERATION, SAMPLING

main = functools.partial(
    run_command, run_benchmark, runner.BenchmarkSettings, PeerSettings, TableSettings, doc=""
)
(RELGAN_JOB,) = (job for job in JOBS if job.name == "RelGAN coco")


@pytest.mark.usefixtures("eager_execution")
@pytest.mark.parametrize("job_name", ["RelGAN coco", "TILGAN coco"])
@pytest.mark.slow
def test_headline_workloads_run_on_a_tiny_model(job_name, data_dir, make_tiny_settings):
    (job,) = (job for job in JOBS if job.name == job_name)
    inapplicable_names = ("generator_head_size", "generator_width")  # The 2021 TILGAN has an MLP.
    settings = make_tiny_settings(job.model_name, max_length=5)
    overrides = {name: settings[name] for name in settings if name not in inapplicable_names}
    job = dataclasses.replace(job, overrides=overrides, pretrain_epochs=0.1)
    context = JobContext(job, data_dir, data_dir, data_dir)
    context.pretrain_model()
    pretrain_scalars, adversarial_scalars, samples = (
        prepare(context).function() for prepare in job.workloads
    )
    assert "generator_loss" in adversarial_scalars.keys() - pretrain_scalars.keys()
    assert len(samples) == 4096


def test_profile_names_the_slowest_op(tmp_path):
    matrix = tf.ones([512, 512])
    operation = Operation(
        "product", tf.function(lambda: tf.matmul(matrix, matrix + tf.random.normal([])))
    )
    _, slowest_ops, _ = profile_operation(operation, timing.CompilationCounter(tmp_path), 0)
    assert "MatMul" in slowest_ops


def test_command_runs_a_job_in_a_new_process_and_prints_its_table(
    invoke_command, data_dir, monkeypatch
):
    job = dataclasses.replace(RELGAN_JOB, workloads=COMMANDS[:1])
    monkeypatch.setattr(runner, "JOBS", [job])
    (data_dir / "relgan-coco-paper").mkdir()
    (data_dir / "relgan-coco-paper/finished").touch()
    table = invoke_command(main, f"--data_dir={data_dir}", f"--work_dir={data_dir}").out
    assert re.search(r"\| RelGAN coco +\| --help +\| float32 +\| [\d.]+ m?s ", table)


@pytest.mark.parametrize("job", JOBS, ids=lambda job: job.name)
def test_job_settings_are_valid(job, tmp_path):
    config = JobContext(job, tmp_path, tmp_path, tmp_path).build_config()
    assert not job.overrides.keys() & config.find_inapplicable_settings({}).keys()


@pytest.mark.parametrize("command", COMMANDS[1:], ids=lambda command: command.name)
def test_command_flags_exist(command):
    help_text = run_subprocess([sys.executable, "-m", command.module, "--help"])
    assert [flag for flag in re.findall(r"--\w+", command.flags) if flag not in help_text] == []


def test_timing_excludes_warm_up_and_compilation(monkeypatch, tmp_path):
    durations = iter([9.0, 4.0, 9.0, 8.0, 2.0])
    clock = [0.0]

    def run_step():
        duration = next(durations)
        if duration == 9:
            (tmp_path / f"{clock[0]}.before_optimizations.txt").touch()
        clock[0] += duration

    monkeypatch.setattr(timing.time, "perf_counter", lambda: clock[0])
    operation = Operation("step", run_step, item_count=2)
    result = timing.time_operation(operation, timing.CompilationCounter(tmp_path), min_seconds=0)
    assert (result.seconds, result.compilation_count) == (2.0, 2)


def test_peer_time_is_per_item_and_only_for_the_authors_sizes():
    output = json.dumps({"adversarial_iteration": 12.0, "sample_64": 32.0})
    command = shlex.join([sys.executable, "-c", f"print({output!r})"])
    authors = Peers(PeerSettings(relgan_peer=command), Path("data"))
    assert authors.measure_seconds(RELGAN_JOB, ITERATION) == 12.0
    assert authors.measure_seconds(RELGAN_JOB, SAMPLING) == 0.5
    assert (
        authors.measure_seconds(dataclasses.replace(RELGAN_JOB, has_peer=False), ITERATION) is None
    )


def test_baseline_is_subtracted_from_a_command(monkeypatch, tmp_path):
    clock = [0.0]

    def run_module(module, count):
        clock[0] += 7 + 3 * int(count)

    monkeypatch.setattr(timing.time, "perf_counter", lambda: clock[0])
    monkeypatch.setattr(commands, "run_module", run_module)
    context = JobContext(RELGAN_JOB, tmp_path, tmp_path, tmp_path)
    operation = commands.Command("name", "module", "{count}", (2, 12))(context)
    assert timing.time_operation(operation, timing.CompilationCounter(tmp_path), 0).seconds == 3


def test_default_pretraining_holds_out_every_tenth_text(data_dir):
    operation = prepare_default_pretraining(JobContext(RELGAN_JOB, data_dir, data_dir, data_dir))
    assert "--adversarial_iterations=0" in operation.function.args
    texts = (data_dir / "coco/train.txt").read_text().splitlines()
    rows = map(json.loads, (data_dir / "train.jsonl").read_text().splitlines())
    assert [row["text"] for row in rows] == [t for i, t in enumerate(texts) if i % 10 != 7]


def test_page_gets_the_median_of_the_rounds_ratios():
    results = [
        Result(RELGAN_JOB, timing.Timing(ITERATION, seconds, 1.0, 0, "float32", ""), peer_seconds)
        for seconds, peer_seconds in ((1, 10), (2, 60), (4, 48))
    ]
    page = "a\n<!-- timings -->\n| RelGAN coco | stale |\n| removed job | stale |\n\nb\n"
    page = update_tables(page, format_rows(results))
    assert re.search(r"\| 2 s +\| 12.0x \(10.0 to 30.0\) .*\|\n\nb\n$", page)
    assert "stale" not in page


def test_page_keeps_the_rows_of_jobs_that_did_not_run():
    page = (Path(__file__).parents[2] / "docs/speed.md").read_text("utf-8")
    assert update_tables(page, []) == page


def test_release_runs_its_own_commands_and_is_the_peer(tmp_path, monkeypatch):
    (tmp_path / "textgan_tf/cli").mkdir(parents=True)
    (tmp_path / "textgan_tf/__init__.py").touch()
    (tmp_path / "textgan_tf/cli/sample.py").write_text("print('from the release')")

    def run_job(job, measure, settings):
        output = prepare_first_sample(JobContext(job, tmp_path, tmp_path, tmp_path)).function()
        return [timing.Timing("1 sample", 6.0, 1.0, 0, "float32", output.strip())]

    monkeypatch.setattr(peers, "run_job", run_job)
    ours = timing.Timing("1 sample", 2.0, 1.0, 0, "float32", "ours")
    (row,) = format_rows(peers.compare_with_release(JOBS[0], [ours], str(tmp_path), None))
    assert row[1:5] == ["1 sample, ours (release: from the release)", "float32", "2 s", "3.0x"]


def test_manual_has_a_row_for_each_workload():
    page = (Path(__file__).parents[2] / "docs/speed.md").read_text("utf-8")
    job_names = re.findall(r"^\| (\w+GAN [^|]*?) +\|.*\| (?:float32|mixed_bfloat16) ", page, re.M)
    assert job_names == [job.name for job in JOBS for _ in job.workloads]
    assert len(job_names) <= 30


def test_bad_job_selection_is_rejected_before_any_timing(run_failing_command, data_dir):
    assert "--data_dir is required" in run_failing_command(main)
    assert "lacks banking77/train.csv" in run_failing_command(main, f"--data_dir={data_dir}")
    assert "is not a checkout" in run_failing_command(main, f"--release_dir={data_dir}")
    assert "matches no job" in run_failing_command(main, f"--data_dir={data_dir}", "--only=SeqGAN")
    assert "not a regular expression" in run_failing_command(
        main, f"--data_dir={data_dir}", "--only=("
    )
