import dataclasses
import functools
import json
import re
from pathlib import Path

import filelock
import numpy as np
import pytest

import relgan_tf
import textgan_tf
from textgan_tf import api
from textgan_tf.base.errors import UserError
from textgan_tf.base.settings import setting
from textgan_tf.cli.command import run_command
from textgan_tf.evaluation import loading
from tools.reproduce.__main__ import ReproduceSettings, reproduce_experiments
from tools.reproduce.experiments import EXPERIMENTS
from tools.reproduce.plan import Experiment, Panel, Row, Trial
from tools.reproduce.results import ResultStore
from tools.reproduce.runner import TrialRunner, make_pretraining_config
from tools.reproduce.tables import format_tables, insert_tables

DOCS_DIRECTORY = Path(__file__).parents[2] / "docs"
TINY_FLAGS = (
    "--preset=coco --head_size=4 --filters=2 --pretrain_epochs=1 --max_length=5 "
    "--precision=float32 --selection_start=0 --validate_every=1 --adversarial_iterations="
)
TINY_EXPERIMENT = Experiment(
    "relgan",
    1,
    ("bleu_2", "nll_gen", "distinct_of_1000"),
    (Row("GAN", TINY_FLAGS + "2 --beta_max=7", "0.5 ± 0.1 / 0.6"), Row("MLE", TINY_FLAGS + "0")),
    (Panel("bleu_3", ("GAN",)),),
)
main = functools.partial(run_command, reproduce_experiments, ReproduceSettings, doc="")


@pytest.mark.usefixtures("eager_execution")
@pytest.mark.slow
def test_experiment_shares_pretraining_and_resumes(
    invoke_command, read_checkpoint, monkeypatch, data_dir
):
    monkeypatch.setitem(EXPERIMENTS, "table_2", TINY_EXPERIMENT)
    monkeypatch.setattr(loading, "NUM_SAMPLES", 100)
    trained, run_training = [], api.run_training

    def interrupt_second_run(config, run_dir):
        trained.append(run_dir.name)
        if len(trained) == 2:
            raise KeyboardInterrupt
        run_training(config, run_dir)

    monkeypatch.setattr(api, "run_training", interrupt_second_run)
    flags = [f"--{name}_dir={data_dir}" for name in ("data", "work", "results")]
    with pytest.raises(SystemExit):
        invoke_command(main, "--experiment=table_2", *flags)
    printed = invoke_command(main, "--experiment=table_2", *flags).out
    assert invoke_command(main, "--experiment=table_2", *flags).out == printed
    gan, baseline = TINY_EXPERIMENT.list_all_trials()
    assert trained[0].startswith("pretrained-")
    assert trained[1].startswith(gan.name)
    assert trained[2:] == [trained[1]]

    store = ResultStore(data_dir)
    assert store.read(gan)["curves"]["iteration"] == [0, 1, 2]
    assert store.read(baseline)["iteration"] == 0
    run = textgan_tf.load(data_dir / trained[1], "adversarial")
    bleu = run.evaluate(data_dir / "coco/test.txt", metrics="bleu")["bleu_2"]
    assert store.read(gan)["scores"]["bleu_2"] == pytest.approx(bleu, abs=1e-4)
    assert (data_dir / "table_2.md").read_text("utf-8") in printed
    assert (data_dir / "table_2.png").read_bytes().startswith(b"\x89PNG")

    # A row's flags give the same weights in a single relgan-train run.
    config = dataclasses.replace(gan.build_config(), train_file=data_dir / "coco/train.txt")
    run_training(config, data_dir / "whole")
    shared, whole = (read_checkpoint(data_dir / name)[1] for name in (trained[1], "whole"))
    for name, weights in whole.items():
        np.testing.assert_array_equal(shared[name], weights)


def test_edited_preset_does_not_resume_the_earlier_run(monkeypatch, tmp_path):
    trial, run_dirs = TINY_EXPERIMENT.list_all_trials()[0], []
    config = trial.build_config()

    def record_run_dir(config, run_dir):
        run_dirs.append(run_dir)
        if config.adversarial_iterations:
            raise KeyboardInterrupt

    monkeypatch.setattr("tools.reproduce.runner._train_once", record_run_dir)
    for rate in (1e-4, 1e-4, 2e-4):
        edited_config = dataclasses.replace(config, generator_learning_rate=rate)
        monkeypatch.setattr(Trial, "build_config", lambda _, config=edited_config: config)
        with pytest.raises(KeyboardInterrupt):
            TrialRunner(tmp_path, None, ResultStore(tmp_path)).run_all([trial])
    assert len(set(run_dirs[::2])) == 1
    assert run_dirs[1] == run_dirs[3] != run_dirs[5]


def test_locked_trial_runs_last(monkeypatch, tmp_path):
    first, second = TINY_EXPERIMENT.list_all_trials()
    other_lock = filelock.FileLock(tmp_path / "locks" / first.name)
    other_lock.acquire()
    order = []

    def run_trial(self, trial, blocking):
        order.append(trial)
        other_lock.release()
        return {}

    monkeypatch.setattr(TrialRunner, "run_trial", run_trial)
    TrialRunner(tmp_path, None, ResultStore(tmp_path)).run_all([first, second])
    assert order == [second, first]


def test_tables_show_standard_deviation_and_missing_seeds(tmp_path):
    experiment, store = dataclasses.replace(TINY_EXPERIMENT, seed_count=3), ResultStore(tmp_path)
    for trial, value in zip(
        experiment.list_trials(TINY_EXPERIMENT.rows[0]), (0.2, 0.4), strict=False
    ):
        scores = dict.fromkeys(TINY_EXPERIMENT.score_names, value)
        minutes = {"pretraining": value, "adversarial": 2}
        store.write(trial, {"scores": scores, "minutes": minutes, "iteration": 5 + trial.seed})
    lines = re.sub(" +", " ", format_tables(experiment, store)).splitlines()
    assert lines[2:5] == [
        "| *GAN, the paper* | 0.5 ± 0.1 | 0.6 | |",
        "| GAN (2 of 3 seeds) | 0.300 ± 0.141 | 0.300 ± 0.141 | 30% |",
        "| MLE (not run) | | | |",
    ]
    assert f"| GAN (2 of 3 seeds) | 5, 6 | 0.3 + 2.0 | `{experiment.rows[0].flags}` |" in lines


def test_setting_newer_than_result_is_compared_by_legacy_value(monkeypatch, tmp_path):
    @dataclasses.dataclass(frozen=True, kw_only=True)
    class NewerConfig(relgan_tf.Config):
        changed_behaviour: bool = setting(True, "", legacy=False)
        new_option: int = setting(3, "")

    def read_result(**settings):
        monkeypatch.setattr(Trial, "build_config", lambda trial: NewerConfig(**settings))
        return store.read(trial)

    store, trial = ResultStore(tmp_path), Trial("relgan", "--seed=0", 0)
    monkeypatch.setattr(Trial, "build_config", lambda trial: relgan_tf.Config())
    store.write(trial, {"iteration": 7})
    assert read_result(changed_behaviour=False)["iteration"] == 7
    with pytest.raises(UserError, match="made with --changed_behaviour=False"):
        read_result()
    with pytest.raises(UserError, match="made with --new_option=3"):
        read_result(changed_behaviour=False, new_option=4)


def test_result_with_changed_setting_is_rejected(tmp_path):
    store, trial = ResultStore(tmp_path), TINY_EXPERIMENT.list_all_trials()[0]
    store.write(trial, {})
    (path,) = tmp_path.glob("numbers/*.json")
    path.write_text(json.dumps({"settings": store.read(trial)["settings"] | {"dropout": 0.9}}))
    with pytest.raises(UserError, match=r"made with --dropout=0\.9"):
        store.read(trial)


def test_pretraining_config_ignores_only_adversarial_settings():
    def get_config(flags, seed=0):
        return make_pretraining_config(Trial("relgan", flags, seed).build_config())

    assert get_config("--preset=coco") == get_config("--preset=coco_1000 --gan_loss=hinge")
    assert get_config("--preset=coco") != get_config("--preset=coco", seed=1)
    assert get_config("--preset=coco") != get_config("--preset=coco --cell=lstm")


def test_training_accepts_the_settings_of_every_trial():
    for experiment in EXPERIMENTS.values():
        for row in experiment.rows:
            config = experiment.list_trials(row)[0].build_config()
            config.check_applicability({})
            make_pretraining_config(config).check_applicability({})


def test_manual_tables_match_stored_results():
    page = (DOCS_DIRECTORY / "papers.md").read_text("utf-8")
    store = ResultStore(DOCS_DIRECTORY / "papers")
    for name, experiment in EXPERIMENTS.items():
        has_results = bool(store.read_finished(experiment.list_all_trials()))
        assert f"`{name}`" in page
        assert (f"<!-- {name} -->" in page) == has_results, name
    assert insert_tables(page, store) == page


def test_manual_summary_quotes_scores_of_the_linked_experiment():
    page = (DOCS_DIRECTORY / "papers.md").read_text("utf-8")
    store = ResultStore(DOCS_DIRECTORY / "papers")
    summary_rows = re.findall(r"^\| \[.*\]\(#(.*?)\) (\|.*)", page, re.MULTILINE)
    assert summary_rows
    for anchor, cells in summary_rows:
        names = [name for name in anchor.split("-") if name in EXPERIMENTS]
        tables = "".join(format_tables(EXPERIMENTS[name], store) for name in names)
        assert tables, anchor
        assert [score for score in re.findall(r"\d\.\d{3}", cells) if score not in tables] == []


def test_every_stored_result_belongs_to_an_experiment():
    names = {
        f"{trial.name}.json"
        for experiment in EXPERIMENTS.values()
        for trial in experiment.list_all_trials()
    }
    assert {path.name for path in (DOCS_DIRECTORY / "papers/numbers").iterdir()} <= names


def test_experiment_flag_is_required_and_validated(run_failing_command):
    assert "table_1" in run_failing_command(main)
    assert "--experiment must be one of" in run_failing_command(main, "--experiment=table_99")
