"""Detects inputs whose scores would mislead."""

from collections import Counter
from collections.abc import Iterator

import regex

from textgan_tf import metrics
from textgan_tf.evaluation.inputs import EvaluationInputs

COPY_SHARE_THRESHOLD = 0.25
_COLLAPSE_THRESHOLD = 0.5  # The share of distinct samples, relative to that of the references.
_LEAK_SHARE_THRESHOLD = 0.9  # The share of samples that are references.
_BLANK_SHARE_THRESHOLD = 0.01
_PLACEHOLDER_SHARE_THRESHOLD = 0.01
_MAX_INSPECTED_TEXTS = 10_000

_TOKEN_NAME = "pad|padding|unk|unknown|oov|mask|eos|bos|sos|eot|eof|go|start|end|stop|sep|cls"
_PLACEHOLDER = regex.compile(
    rf"< ?/?(?:s|{_TOKEN_NAME}|extra_id_\d+) ?>|<\|\w+\|>"  # <pad>, </s>, <|endoftext|>
    rf"|\[(?:{_TOKEN_NAME})\]|\b_+(?:{_TOKEN_NAME})_*\b|(?-i:\bUNK\b)",  # [PAD], _PAD, UNK
    regex.IGNORECASE,
)


def find_warnings(inputs: EvaluationInputs) -> list[str]:
    checks = (_check_blanks, _check_placeholders, _check_collapse, _check_copies, _check_references)
    return [warning for check in checks for warning in check(inputs)]


def _check_blanks(inputs: EvaluationInputs) -> Iterator[str]:
    if inputs.blank_share >= _BLANK_SHARE_THRESHOLD:
        yield (
            f"Blank: {inputs.blank_share:.0%} of the samples are blank. The scores describe only "
            f"the other {len(inputs.samples):,}."
        )


def _check_placeholders(inputs: EvaluationInputs) -> Iterator[str]:
    corpora = {
        "samples": inputs.samples,
        "references": inputs.references,
        "training texts": inputs.train_texts,
    }
    for name, texts in corpora.items():
        subset = metrics.sample_subset(texts or (), _MAX_INSPECTED_TEXTS)
        matches = list(filter(None, map(_PLACEHOLDER.findall, subset)))
        if matches and (share := len(matches) / len(subset)) >= _PLACEHOLDER_SHARE_THRESHOLD:
            counts = Counter(token for tokens in matches for token in tokens)
            yield (
                f"Placeholders: {share:.0%} of the {name} contain "
                f"{', '.join(token for token, _ in counts.most_common(5))}. Such tokens are scored "
                "as text, which distorts BLEU and hides copies: remove them and evaluate again."
            )


def _check_collapse(inputs: EvaluationInputs) -> Iterator[str]:
    samples, tokenizer = inputs.samples, inputs.tokenizer
    share = metrics.distinct_share(samples, tokenizer=tokenizer)
    references = metrics.sample_subset(inputs.references or (), len(samples))
    expected_share = metrics.distinct_share(references, tokenizer=tokenizer) if references else 1.0
    if share < _COLLAPSE_THRESHOLD * expected_share:
        count = round(share * len(samples))
        yield (
            f"Collapsed: the {len(samples):,} samples hold only {count:,} different "
            f"text{'s' * (count > 1)}. BLEU does not penalize repetition, so it is too high."
        )


def _check_copies(inputs: EvaluationInputs) -> Iterator[str]:
    if (share := inputs.compute_copied_share(inputs.samples) or 0) >= COPY_SHARE_THRESHOLD:
        yield (
            f"Copying: {share:.0%} of the samples are training texts, so the scores measure "
            "memorization."
        )


def _check_references(inputs: EvaluationInputs) -> Iterator[str]:
    if not (references := inputs.references):
        return
    if (share := inputs.compute_copied_share(references) or 0) >= COPY_SHARE_THRESHOLD:
        yield (
            f"Not held out: {share:.0%} of the references are training texts, which inflates "
            "every score against them."
        )
    leaked_share = metrics.copied_share(inputs.samples, references, tokenizer=inputs.tokenizer)
    if leaked_share >= _LEAK_SHARE_THRESHOLD:
        yield (
            f"Leaked: at least {_LEAK_SHARE_THRESHOLD:.0%} of the samples are among the "
            "references, so BLEU compares texts with themselves."
        )
