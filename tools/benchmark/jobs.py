"""The jobs of the benchmark."""

import dataclasses
from typing import Any

from .commands import (
    COMMAND_ITERATION,
    COMMAND_SAMPLING,
    SAMPLE_MODULE,
    Command,
    prepare_default_pretraining,
    prepare_first_sample,
)
from .context import Job
from .workloads import prepare_iteration, prepare_pretrain_step, prepare_sampling

_ITERATION = (prepare_iteration,)
_TRAINING = (prepare_pretrain_step, prepare_iteration)
_ALL = (*_TRAINING, prepare_sampling)
_HIGHWAY = {"highway": True, "windows": (2, 3, 4, 5), "discriminator_dropout": 0.25}

# The authors' sizes, batch size and padded lengths.
_RELGAN = Job(
    "RelGAN coco", "relgan", "coco/train.txt", _ALL, {"batch_size": 64, "max_length": 37}, "paper"
)
_TILGAN = Job("TILGAN coco", "tilgan", "coco/train.txt", _ALL, {"batch_size": 64}, "paper_2021")

_CONTINUE = (
    " --train_file={train_file} --init_from={run_dir} --run_dir={output} --precision=float32"
    " --pretrain_epochs=0 --adversarial_iterations={count}"
)
_WRITE_SAMPLES = "--run_dir={run_dir} --num_samples={count} --output_file={output}/samples.txt"
_RELGAN_COMMANDS = (
    Command(COMMAND_SAMPLING, SAMPLE_MODULE, _WRITE_SAMPLES, (64, 20_544)),
    Command(COMMAND_ITERATION, "relgan_tf.train", "--preset=coco_likelihood" + _CONTINUE, (5, 35)),
)
_TILGAN_COMMANDS = (
    Command(
        COMMAND_ITERATION,
        "tilgan_tf.train",
        "--preset=paper_2021 --batch_size=64" + _CONTINUE,
        (3, 28),
    ),
)
# In order of memory use, because the peak is the maximum so far.
_OTHER_COMMANDS = (
    Command("--help", "relgan_tf.train", "--help"),
    Command("export", "textgan_tf.cli.export", "--run_dir={run_dir} --export_dir={output}"),
    Command(
        "every metric, and the report",
        "textgan_tf.cli.evaluate",
        "--run_dir={run_dir} --report_file={output}/report.html"
        " --reference_file={data_dir}/coco/test.txt --train_file={train_file}",
    ),
)
COMMANDS = (*_OTHER_COMMANDS, *_RELGAN_COMMANDS, *_TILGAN_COMMANDS)


def _vary_job(job: Job, suffix: str, workloads: tuple, **overrides: Any) -> Job:
    return dataclasses.replace(
        job, name=f"{job.name} {suffix}", workloads=workloads, overrides=job.overrides | overrides
    )


def _make_ablation(job: Job, suffix: str, workloads: tuple, **overrides: Any) -> Job:
    job = _vary_job(job, suffix, workloads, **overrides)
    return dataclasses.replace(job, is_ablation=True, has_peer=False)


def _make_pretraining_job(name: str, train_file: str, *workloads: Any, **overrides: Any) -> Job:
    return Job(
        f"RelGAN defaults {name}",
        "relgan",
        train_file,
        (prepare_default_pretraining, *workloads),
        overrides,
        pretrain_epochs=0,
        has_peer=False,
        has_release_peer=True,
    )


JOBS = [
    _make_pretraining_job("captions", "coco/train.txt", prepare_first_sample),
    _make_pretraining_job("Banking77", "banking77/train.csv", label_column="category"),
    _make_pretraining_job("names", "names/names.txt"),
    _make_pretraining_job("molecules", "smiles/qm9.txt"),
    _RELGAN,
    _vary_job(_RELGAN, "highway", _ITERATION, **_HIGHWAY),
    _vary_job(_RELGAN, "commands", _RELGAN_COMMANDS),
    _TILGAN,
    _vary_job(_TILGAN, "commands", _TILGAN_COMMANDS),
    Job("TILGAN defaults molecules", "tilgan", "smiles/qm9.txt", _ALL, has_peer=False),
    dataclasses.replace(_vary_job(_RELGAN, "tools", _OTHER_COMMANDS), has_peer=False),
    _make_ablation(_RELGAN, "WGAN-GP", _ITERATION, gan_loss="wgan_gp"),
    _make_ablation(_RELGAN, "nofast", _TRAINING, fast=False),
    _make_ablation(_TILGAN, "nofast", _TRAINING, fast=False),
]
