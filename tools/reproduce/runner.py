"""Trains and scores trials. Those that differ only in the adversarial phase share pre-training."""

import contextlib
import dataclasses
import hashlib
import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import filelock

from textgan_tf import api, metrics
from textgan_tf.base.console import log_message
from textgan_tf.data.datasets import load_test_texts, read_training_texts
from textgan_tf.data.readers import read_texts
from textgan_tf.storage.checkpoints import Checkpoints
from textgan_tf.storage.progress import ADVERSARIAL
from textgan_tf.storage.run_directory import RunDirectory
from textgan_tf.training.settings import TrainSettings

from .plan import Trial
from .reference_sets import score_reference_sets
from .results import Result, ResultStore

if TYPE_CHECKING:
    from textgan_tf.run import Run
    from tilgan_tf.run import TILGANRun

# Pre-training reads none of these. Omitting one here only causes a redundant pre-training run.
_ADVERSARIAL_SETTINGS = {
    *("adversarial_iterations", "validate_every", "select_by", "default_temperature"),
    *("generator_learning_rate", "discriminator_learning_rate", "discriminator_steps"),
    *("gan_loss", "optimizer", "estimator", "likelihood_weight", "representations"),
    *("beta_max", "beta_iterations", "generator", "discriminator", "local_discriminator"),
    *("adversarial_encoder", "enhance_decoder", "joint", "quality_checks", "separate_batches"),
    *("windows", "filters", "highway", "highway_bias", "discriminator_dropout", "selection_start"),
}
_SAMPLE_COUNT = 10_000
_METRICS = ["bleu", "self_bleu", "backward_bleu", "distinct", "copied", "lengths"]
_MODEL_METRICS = {"relgan": ["nll_gen", "nll_oracle"], "tilgan": ["unsmoothed"]}
_CURVE_NAMES = (
    *("bleu_2", "bleu_3", "bleu_4", "self_bleu_4", "distinct", "length_ratio"),
    *("nll_gen", "nll_oracle"),
)


class TrialRunner:
    def __init__(self, work_dir: Path, data_dir: str | None, store: ResultStore) -> None:
        self._work_dir, self._data_dir, self._store = work_dir, data_dir, store

    def run_all(self, trials: list[Trial]) -> None:
        """Runs the trials that no other process has locked, and then waits for the rest."""
        for blocking in (False, True):
            for trial in trials:
                with contextlib.suppress(filelock.Timeout), self._make_lock(trial.name, blocking):
                    if not self._store.read(trial):
                        self._store.write(trial, self.run_trial(trial, blocking))

    def run_trial(self, trial: Trial, blocking: bool) -> Result:
        """Raises `filelock.Timeout` if not `blocking` and another process is pre-training it."""
        from .best_epoch import EpochSampler  # It imports TensorFlow.

        is_tilgan = trial.model == "tilgan"
        config, test_file = self._apply_data_dir(trial.build_config())
        pretraining_config = make_pretraining_config(config)
        run_dir = pretrained_dir = self._get_run_dir("pretrained", pretraining_config)
        with self._make_lock(pretrained_dir.name, blocking):
            log_message(f"\n{trial.name}")
            minutes = {"pretraining": _train_once(pretraining_config, pretrained_dir)}
        if config.adversarial_iterations:
            run_dir = self._get_run_dir(trial.name, config)
            minutes["adversarial"] = _train_once(
                dataclasses.replace(config, init_from=str(pretrained_dir), pretrain_epochs=0),
                run_dir,
                **({"callbacks": [EpochSampler(run_dir)]} if is_tilgan else {}),
            )
        checkpoint = "adversarial" if config.adversarial_iterations else "pretrained"
        run = api.load(run_dir, checkpoint, precision=config.precision)
        scores = _compute_scores(run, test_file, config.default_temperature)
        if is_tilgan and config.adversarial_iterations:
            scores |= _compute_tilgan_scores(cast("TILGANRun", run), config, test_file)
        return {
            "minutes": minutes,
            "cores": _count_cores(),
            "precision": run.model.execution.precision,
            "iteration": run.step if run.phase == ADVERSARIAL else 0,
            "scores": scores,
            "curves": _read_curves(run),
        }

    def _apply_data_dir(self, config: TrainSettings) -> tuple[TrainSettings, Path | None]:
        """Returns the config and the test file, with --data_dir replacing a named data set."""
        if not self._data_dir or config.train_file or config.uses_oracle:
            return config, None
        directory = Path(self._data_dir).absolute() / config.dataset.replace("_", "-")
        train_files = (str(directory / "train.txt"),)
        return dataclasses.replace(config, train_file=train_files), directory / "test.txt"

    def _get_run_dir(self, name: str, config: TrainSettings) -> Path:
        """A resumed run keeps its stored settings, so each config needs its own directory."""
        digest = hashlib.sha256(repr(config).encode()).hexdigest()[:12]
        return self._work_dir / f"{name}-{digest}"

    def _make_lock(self, name: str, blocking: bool) -> filelock.BaseFileLock:
        return filelock.FileLock(self._work_dir / "locks" / name, blocking=blocking)


def make_pretraining_config(config: TrainSettings) -> TrainSettings:
    """Returns the config of a run that does only the pre-training of `config`."""
    defaults: dict[str, Any] = {
        field.name: field.default
        for field in dataclasses.fields(config)
        if field.name in _ADVERSARIAL_SETTINGS
    }
    defaults["adversarial_iterations"] = 0
    return config.replace_defaults(**defaults)


def _train_once(config: TrainSettings, run_dir: Path, **options: Any) -> float:
    """Trains unless the run has finished. Returns its minutes, summed over all resumptions."""
    marker_file = run_dir / "finished"
    if not marker_file.exists():
        api.run_training(config, run_dir, **options)
        marker_file.touch()
    progress, _ = Checkpoints(RunDirectory(run_dir)).read("last", weights_only=True)
    return progress.seconds / 60


def _count_cores() -> int | None:
    if sys.platform == "linux":
        return len(os.sched_getaffinity(0))
    return os.cpu_count()


def _compute_scores(run: "Run", test_file: Path | None, temperature: float) -> dict[str, float]:
    """Scores the model's own distribution, copies of training texts included, as the papers do."""
    metric_names = _METRICS + _MODEL_METRICS[run.model_name]
    report = run.evaluate(test_file, metrics=metric_names, temperature=temperature)
    scores = {name: value for name, value in report.items() if isinstance(value, int | float)}
    # Like Self-BLEU, the distinct share depends on the sample count.
    samples = run.sample(1000, temperature=temperature, allow_copies=True)
    return scores | {
        "distinct_of_1000": metrics.distinct_share(samples),
        "length_ratio": scores["length_mean"] / scores["reference_length_mean"],
    }


def _compute_tilgan_scores(
    run: "TILGANRun", config: TrainSettings, test_file: Path | None
) -> dict[str, float]:
    """Returns the scores by the authors' protocol, at equal diversity, and by reference set."""
    from textgan_tf.data.corpus import load_corpus

    from .best_epoch import score_best_epoch
    from .equal_diversity import score_latent_sources

    if test_file:
        train_texts, references = read_texts(config.train_file).texts, read_texts([test_file]).texts
    else:
        train_texts, references = read_training_texts(config), load_test_texts(config)
    scores = score_best_epoch(Path(run.run_dir), references)
    scores |= score_latent_sources(run, train_texts, references)
    validation_texts = load_corpus(config).validation_texts
    real_texts = sorted(set(train_texts) - set(validation_texts))
    sample_sets = {
        "generated": run.sample(_SAMPLE_COUNT, allow_copies=True),
        "real": metrics.sample_subset(real_texts, _SAMPLE_COUNT),
    }
    return scores | score_reference_sets(sample_sets, validation_texts, references)


def _read_curves(run: "Run") -> dict[str, list[float]]:
    """Returns validation scores by adversarial iteration, where 0 is the pre-trained model."""
    points: dict[int, dict[str, float]] = {}
    for row in run.history():
        scores = {name: row[key] for name in _CURVE_NAMES if (key := f"validation/{name}") in row}
        if scores:
            points.setdefault(row["step"] if row["phase"] == ADVERSARIAL else 0, {}).update(scores)
    curves = {name: [point[name] for point in points.values()] for name in points[0]}
    return {"iteration": list(points), **curves}
