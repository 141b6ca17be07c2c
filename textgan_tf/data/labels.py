"""Merges different spellings of one class label."""

import collections
import re
import unicodedata
from collections.abc import Iterable

from textgan_tf.base.console import log_message

_REDUNDANT_ENDING = re.compile(r"^([+-]?\d+)[.,]0+$|(?<=\w)\.$")
_MAX_LOGGED_CLASSES = 10


def make_label_key(label: str) -> str:
    """Returns `label` without case, character width, a final period or a zero fraction (1.0)."""
    return _REDUNDANT_ENDING.sub(r"\1", unicodedata.normalize("NFKC", label)).casefold()


def choose_label_spellings(labels: Iterable[str]) -> dict[str, str]:
    """Maps each label to the most frequent spelling of its class, and logs the merged classes."""
    counts = collections.Counter(labels)
    classes = collections.defaultdict(list)
    for label in sorted(counts, key=lambda label: (-counts[label], label)):
        classes[make_label_key(label)].append(label)
    merges = [
        f"{', '.join(map(repr, others))} into {chosen!r}"
        for chosen, *others in classes.values()
        if others
    ]
    if merges:
        omitted_count = len(merges[_MAX_LOGGED_CLASSES:])
        listing = "; ".join(merges[:_MAX_LOGGED_CLASSES])
        listing += f"; and {omitted_count:,} more" if omitted_count else ""
        log_message(f"Merged labels: {listing}. --nomerge_labels keeps them apart.")
    return {label: spellings[0] for spellings in classes.values() for label in spellings}
