"""Finds the chunks of a corpus that may be the values of fields.

Resuming a run repeats the search, so a change to these rules changes a stored run's corpus.
"""

import itertools
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence, Set
from typing import NamedTuple

import regex

from textgan_tf.metrics import sample_subset
from textgan_tf.text import chunks
from textgan_tf.text.fields import CONTEXT_GAP_LENGTH
from textgan_tf.text.identifiers import find_identifier_spans, is_token_id_sequence

MAX_VALUE_LENGTH = 200
RARE_COUNT_LIMIT = 5  # A model does not learn a token with fewer examples.

_MAX_INSPECTED_TEXTS = 20_000
_MIN_WORDS_PER_OPEN_SLOT = 8
_MIN_UNIQUE_NAME_SHARE = 0.5
_MIN_UNIQUE_WORD_SHARE = 0.7
_RARE_NEIGHBOUR = "?"
_CHUNK = regex.compile(chunks.CHUNK)
_STRUCTURED = regex.compile(r"\d|^[~.]*/|\\")
_VALUE_MARK = regex.compile(r"[\d@/]")

_Context = tuple[str | None, str | None]  # `left` and `right`. None matches any.
_Span = tuple[int, int, tuple[str, ...]]  # The start, the end and the identifiers of a chunk.


class Occurrence(NamedTuple):
    """One chunk of one text."""

    text: str
    start: int
    value: str
    identifiers: tuple[str, ...]  # Those that `value` contains.
    left: str  # The previous chunk and the punctuation after it, such as "port=".
    right: str  # The following punctuation, or else the next chunk.

    @property
    def contexts(self) -> list[_Context]:
        return [(self.left, None), (None, self.right), (self.left, self.right)]


class _SplitText(NamedTuple):
    """All chunks of a text, in columns, which are cheaper than an `Occurrence` for each."""

    text: str
    spans: list[_Span]
    lefts: list[str]
    rights: list[str]

    def select_occurrences(self, selected: Set[str]) -> list[Occurrence]:
        """Returns the chunks that are in `selected` or contain an identifier."""
        text = self.text
        return [
            Occurrence(text, start, text[start:end], found, self.lefts[index], self.rights[index])
            for index, (start, end, found) in enumerate(self.spans)
            if found or text[start:end] in selected
        ]


class CandidateFinder:
    """Selects identifiers, numbers, paths, and the words of slots that rarely repeat a word.

    Args:
        texts: Distinct texts.
        has_word_tokens: Whether the vocabulary consists of words. Characters and subwords can
            spell a name or a short number, so only identifiers and long numbers are selected.
    """

    def __init__(self, texts: Sequence[str], has_word_tokens: bool) -> None:
        self._texts = [text for text in texts if not is_token_id_sequence(text)]
        self._has_word_tokens = has_word_tokens
        self._text_counts = Counter(
            chunk for text in self._texts for chunk in set(_CHUNK.findall(text))
        )
        # Contexts are stored with the run, so they contain no value and no rare word.
        self._neighbour_names = {
            chunk: "0" if has_value else chunk
            for chunk, count in self._text_counts.items()
            if (has_value := _VALUE_MARK.search(chunk)) or count >= RARE_COUNT_LIMIT
        }

    def find_candidates(self) -> list[Occurrence]:
        counts = self._text_counts
        is_structured = _STRUCTURED.search if self._has_word_tokens else _is_long_number
        values = {c for c in counts if len(c) <= MAX_VALUE_LENGTH and is_structured(c)}
        open_slots = self._find_open_slots(values) if self._has_word_tokens else set()
        rare_words = {c for c, count in counts.items() if open_slots and count < RARE_COUNT_LIMIT}
        selected = values | rare_words
        return [
            occurrence
            for text in self._texts
            for occurrence in self._iterate_occurrences(text, selected)
            if occurrence.identifiers
            or (occurrence.value in values and (self._has_word_tokens or _has_wording(occurrence)))
            or not open_slots.isdisjoint(self._list_slots(occurrence))
        ]

    def sample_occurrences(self) -> Iterator[Occurrence]:
        """Yields every chunk of a bounded number of the texts."""
        for text in sample_subset(self._texts, _MAX_INSPECTED_TEXTS):
            yield from self._iterate_occurrences(text, self._text_counts.keys())

    def _find_open_slots(self, values: Set[str]) -> set[tuple[bool, _Context]]:
        """Returns the slots in which most words occur in only one text, as after "Dear".

        Without a field, a model would predict the unknown token there, and skip the word.
        """
        totals: Counter[_Context] = Counter()
        unique_chunks = {chunk for chunk, count in self._text_counts.items() if count == 1}
        unique_words = defaultdict(set)
        for text in sample_subset(self._texts, _MAX_INSPECTED_TEXTS):
            split = self._split_text(text, find_identifier_spans(text))
            totals.update(zip(split.lefts, itertools.repeat(None)))
            totals.update(zip(itertools.repeat(None), split.rights))
            totals.update(zip(split.lefts, split.rights, strict=True))
            for occurrence in split.select_occurrences(unique_chunks):
                if occurrence.value not in unique_chunks:
                    continue
                is_word = occurrence.value not in values and not occurrence.identifiers
                # Among codes such as "X7K9PQ", a few have no digit.
                if is_word or occurrence.value.isupper():
                    for slot in self._list_slots(occurrence):
                        unique_words[slot].add(occurrence.value)
        return {
            (is_name, context)
            for (is_name, context), words in unique_words.items()
            if len(words) >= _MIN_WORDS_PER_OPEN_SLOT
            and len(words) / totals[context]
            >= (_MIN_UNIQUE_NAME_SHARE if is_name else _MIN_UNIQUE_WORD_SHARE)
        }

    def _list_slots(self, occurrence: Occurrence) -> list[tuple[bool, _Context]]:
        """Returns (is_name, context) for each context that can mark the word as a field.

        An ordinary word needs a specific context: most words after "the" are rare in a small file.
        """
        word, (left, right, both) = occurrence.value, occurrence.contexts
        is_capitalized = word[0].isupper() and word.lower() not in self._text_counts
        if is_capitalized or "." in word or "_" in word:
            contexts = [left, right, both] if occurrence.left else [right, both]
            return [(True, context) for context in contexts]
        if occurrence.left.endswith(("=", "@", "#", ":")):
            return [(False, left), (False, both)]
        has_word_after = occurrence.right not in ("", _RARE_NEIGHBOUR, ".", ",")
        is_specific = occurrence.left != _RARE_NEIGHBOUR and has_word_after
        return [(False, both)] if is_specific else []

    def _iterate_occurrences(self, text: str, selected: Set[str]) -> Iterator[Occurrence]:
        """Yields the chunks of `text` that are in `selected` or contain an identifier."""
        identifier_spans = find_identifier_spans(text)
        if not identifier_spans and selected.isdisjoint(_CHUNK.findall(text)):
            return
        yield from self._split_text(text, identifier_spans).select_occurrences(selected)

    def _split_text(self, text: str, identifier_spans: Sequence[tuple]) -> _SplitText:
        spans: list[_Span] = [(*match.span(), ()) for match in _CHUNK.finditer(text)]
        if identifier_spans:
            spans = _merge_spans([*spans, *((a, b, (text[a:b],)) for a, b, _ in identifier_spans)])
        get_name = self._neighbour_names.get
        names = ["0" if found else get_name(text[a:b], _RARE_NEIGHBOUR) for a, b, found in spans]
        ends, starts = [0, *(span[1] for span in spans)], [*(span[0] for span in spans), len(text)]
        gaps = ["".join(text[a:b].split()) for a, b in zip(ends, starts, strict=True)]
        names = ["", *names, ""]
        indices = range(len(spans))
        lefts = [names[index] + gaps[index][-CONTEXT_GAP_LENGTH:] for index in indices]
        rights = [gaps[index + 1][:CONTEXT_GAP_LENGTH] or names[index + 2] for index in indices]
        return _SplitText(text, spans, lefts, rights)


def _is_long_number(chunk: str) -> bool:
    return sum(map(str.isdecimal, chunk)) > max(2, sum(map(str.isalpha, chunk)))


def _has_wording(occurrence: Occurrence) -> bool:
    """A text without other letters, such as a formula or a sum, is itself the thing to learn."""
    return sum(map(str.isalpha, occurrence.text)) > sum(map(str.isalpha, occurrence.value))


def _merge_spans(spans: list[_Span]) -> list[_Span]:
    """Joins the overlapping spans, so that "10.0.0.1:80" is one value."""
    merged: list[_Span] = []
    for start, end, identifiers in sorted(spans):
        if merged and start < merged[-1][1]:
            start, previous_end, previous_identifiers = merged.pop()
            end, identifiers = max(end, previous_end), previous_identifiers + identifiers
        merged.append((start, end, identifiers))
    return merged
