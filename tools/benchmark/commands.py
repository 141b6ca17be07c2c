"""The workloads that run a whole command in a new process, in float32."""

import functools
import subprocess
import sys
import tempfile
from typing import TYPE_CHECKING, NamedTuple, cast

from textgan_tf import api
from textgan_tf.base.errors import UserError
from textgan_tf.data.readers import read_texts
from textgan_tf.data.writers import write_texts

from .context import JobContext, Operation

if TYPE_CHECKING:
    from relgan_tf.run import RelGANRun

SAMPLE_MODULE = "textgan_tf.cli.sample"
COMMAND_ITERATION = "train command, per iteration"
COMMAND_SAMPLING = "sample command, per text"
_HELD_OUT_TEXTS = slice(7, None, 10)  # The defaults were chosen on the tenths from 4 and from 9.
_DEFAULT_RUN_NAME = "run"


class Command(NamedTuple):
    """Runs `python -m MODULE FLAGS`.

    Attributes:
        flags: May contain {data_dir}, {train_file}, {run_dir}, {output} and {count}.
        counts: Two values of {count}, for the time of one more item without the start-up.
    """

    name: str
    module: str
    flags: str
    counts: tuple[int, int] | None = None

    def __call__(self, context: JobContext) -> Operation:
        def run(count: int = 0) -> None:
            values = {
                "data_dir": context.data_dir,
                "train_file": context.train_file,
                "run_dir": context.run_dir,
                "output": tempfile.mkdtemp(dir=context.output_directory),
                "count": count,
            }
            run_module(self.module, *(flag.format(**values) for flag in self.flags.split()))

        if not self.counts:
            return Operation(self.name, run, is_repeated=False)
        run_short, run_long = (functools.partial(run, count) for count in self.counts)
        item_count = self.counts[1] - self.counts[0]
        return Operation(self.name, run_long, item_count, is_repeated=False, baseline=run_short)


def prepare_default_pretraining(context: JobContext) -> Operation:
    """Trains on nine tenths of the file, and reports the NLL per token of the other tenth."""
    label_column = context.job.overrides.get("label_column")
    source = read_texts([context.train_file], label_column=label_column)
    texts, labels = source.texts, source.labels or []
    held_out_texts, held_out_labels = texts[_HELD_OUT_TEXTS], labels[_HELD_OUT_TEXTS]
    del texts[_HELD_OUT_TEXTS], labels[_HELD_OUT_TEXTS]
    train_file = context.output_directory / "train.jsonl"
    run_dir = context.output_directory / _DEFAULT_RUN_NAME
    write_texts(train_file, texts, labels or None)
    flags = [f"--train_file={train_file}", f"--run_dir={run_dir}", "--adversarial_iterations=0"]
    flags += ["--precision=float32", *["--label_column=label"] * bool(labels)]

    def describe_outcome() -> str:
        run = cast("RelGANRun", api.load(run_dir))
        result = run.compute_likelihood(held_out_texts, held_out_labels or None)
        return f"NLL {result.nll / result.tokens:.4f}"

    train = functools.partial(run_module, "relgan_tf.train", *flags, cwd=context.job.checkout)
    return Operation("pre-training", train, is_repeated=False, describe_outcome=describe_outcome)


def prepare_first_sample(context: JobContext) -> Operation:
    """Samples one text, in a new process, from the run of `prepare_default_pretraining`."""
    flags = f"--run_dir={context.output_directory / _DEFAULT_RUN_NAME}", "--num_samples=1"
    sample = functools.partial(run_module, SAMPLE_MODULE, *flags, cwd=context.job.checkout)
    return Operation("1 sample", sample)


def run_module(module: str, *flags: str, cwd: str | None = None) -> str:
    """Python imports `module` from `cwd` if it is there, before any installed copy."""
    return run_subprocess([sys.executable, "-m", module, *flags], cwd)


def run_subprocess(arguments: list[str], cwd: str | None = None) -> str:
    """Returns the command's standard output, or raises `UserError` with its standard error."""
    process = subprocess.run(arguments, capture_output=True, text=True, cwd=cwd)
    if process.returncode:
        raise UserError(f"{' '.join(arguments)} failed:\n{process.stderr[-2000:]}")
    return process.stdout
