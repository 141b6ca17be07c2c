"""Samples texts from a trained run, and writes them to standard output or to a file."""

import dataclasses

from textgan_tf.base.console import log_message
from textgan_tf.base.settings import Settings, setting
from textgan_tf.cli.command import run_command
from textgan_tf.cli.run_loading import load_run
from textgan_tf.data.writers import check_output_format, format_plain_text, write_texts
from textgan_tf.decoding.settings import SampleSettings
from textgan_tf.storage.outputs import check_output_file, record_output_file
from textgan_tf.storage.settings import RunSettings


@dataclasses.dataclass(frozen=True, kw_only=True)
class _OutputSettings(Settings):
    output_file: str | None = setting(
        None,
        "File to write instead of standard output. Its suffix selects the format; "
        ".csv, .tsv, .jsonl and .json include each text's label.",
    )


def write_samples(source: RunSettings, sampling: SampleSettings, output: _OutputSettings) -> None:
    output_file = output.output_file
    if output_file:
        check_output_format(output_file)
    run = load_run(source)
    if output_file:
        check_output_file("output_file", output_file, run=run)
    texts: list[str] = []
    labels: list[str] = []
    sample_count = copy_count = 0
    for batch_texts, batch_labels in run.sample_batches(sampling):
        sample_count += len(batch_texts)
        if sampling.allow_copies:
            copy_count += int(run.is_copy(batch_texts).sum())
        if output_file:
            texts += batch_texts
            labels += batch_labels
        else:  # Flushed for each batch, so that a consumer such as `head` can stop the sampling.
            print(format_plain_text(batch_texts, run.config.multiline), end="", flush=True)
    if output_file:
        write_texts(output_file, texts, labels or None, run.config.multiline)
        record_output_file(output_file, run)
    if sampling.allow_copies:
        log_message(f"{copy_count:,} of {sample_count:,} samples are training texts.")


def main() -> None:
    run_command(write_samples, RunSettings, SampleSettings, _OutputSettings, doc=__doc__)


if __name__ == "__main__":
    main()
