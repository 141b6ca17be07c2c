"""The scoring tokenizers, which no run can change, and the rule that chooses between them."""

import functools
import statistics
import unicodedata
from collections import Counter
from collections.abc import Sequence

import regex

from textgan_tf.base.errors import UserError
from textgan_tf.metrics.checks import require_strings
from textgan_tf.metrics.subsets import sample_subset
from textgan_tf.text.copy_keys import make_copy_key

TOKENIZERS = {
    "words": "lower-cased words, with punctuation and English clitics split off",
    "chars": "characters, case kept",
}

# The `regex` package, because \w in `re` does not match combining marks such as Hindi vowels.
_CLITIC = r"(?:n't|'(?:s|m|d|re|ve|ll))\b"
_LETTERS = r"(?:(?!n't\b)\w)+"
_JOINER = rf"(?:-|(?!{_CLITIC})'|(?<=\d)[.,:](?=\d))"  # two-tone, o'clock, 3.5
_WORD = regex.compile(rf"{_CLITIC}|{_LETTERS}(?:{_JOINER}{_LETTERS})*|\.\.\.|\X")
_GRAPHEME = regex.compile(r"\X")
# Scripts that are written without spaces between words.
_UNSPACED_SCRIPT = regex.compile(
    r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}]"
)
_SENTENCE_END = regex.compile(r"\p{Sentence_Terminal}\p{Quotation_Mark}?$")

_MAX_INSPECTED_TEXTS = 2_000
_MAX_INSPECTED_CHARACTERS = 1_000  # Of each text.
_MAX_WORD_LENGTH = 15
_MAX_WORDS_IN_SHORT_TEXT = 3
# Mean words in common for two texts: about 0.01 for names, 0.1 for commands, 1 for sentences.
_MIN_OVERLAP_OF_SHORT_TEXTS = 0.04
_MIN_OVERLAP_OF_LONG_TEXTS = 0.01


def tokenize(texts: Sequence[str], tokenizer: str = "words") -> list[list[str]]:
    """Splits each text with one of `TOKENIZERS`.

    "chars" drops the spaces of a text in a script such as Chinese or Thai, so that a segmented
    text has the same tokens as the original.

    >>> tokenize(["It isn't red."])
    [['it', 'is', "n't", 'red', '.']]
    """
    _check_arguments(texts, tokenizer)
    normalized = (unicodedata.normalize("NFC", text) for text in texts)
    if tokenizer == "chars":
        return [_GRAPHEME.findall(_remove_segmentation(text.strip())) for text in normalized]
    split = functools.cache(_WORD.findall)  # Words repeat, so most calls are cache hits.
    return [
        [word for chunk in text.lower().replace("’", "'").split() for word in split(chunk)]
        for text in normalized
    ]


def make_copy_keys(texts: Sequence[str], tokenizer: str = "words") -> list[str]:
    """Returns the `make_copy_key` of each text. Letter case counts only under "chars"."""
    _check_arguments(texts, tokenizer)
    return [make_copy_key(text, case_sensitive=tokenizer == "chars") for text in texts]


def choose_tokenizer(references: Sequence[str]) -> str:
    """Returns "words" or "chars". Training, checkpoint selection and evaluation all call this.

    Each criterion is a median or a mean over texts or over pairs of texts. None depends on the
    size of the corpus, as the share of rare words would, so a subset gets the same result.

    >>> choose_tokenizer(["Ada Lovelace", "Alan Turing"]), choose_tokenizer(["call a taxi"])
    ('chars', 'words')
    """
    require_strings(references)
    subset = sample_subset(references, _MAX_INSPECTED_TEXTS)
    texts = {text.strip()[:_MAX_INSPECTED_CHARACTERS] for text in subset} - {""}
    if not texts:
        return "words"
    rows = [text.lower().split() for text in texts]
    word_lengths = [len(word) for row in rows for word in row]
    words_per_text = statistics.median(map(len, rows))

    if 2 * len(_UNSPACED_SCRIPT.findall("".join(texts))) > len(word_lengths):
        return "chars"  # Chinese, Japanese or Thai, segmented or not.
    if words_per_text < 2 or statistics.median(word_lengths) > _MAX_WORD_LENGTH:
        return "chars"  # Single names, molecules, sequences.
    if statistics.fmean(bool(_SENTENCE_END.search(text)) for text in texts) > 0.5:
        return "words"
    is_short = words_per_text <= _MAX_WORDS_IN_SHORT_TEXT
    if is_short and statistics.fmean(map(_is_proper_name, texts)) > 0.5:
        return "chars"
    min_overlap = _MIN_OVERLAP_OF_SHORT_TEXTS if is_short else _MIN_OVERLAP_OF_LONG_TEXTS
    return "words" if _estimate_word_overlap(rows) >= min_overlap else "chars"


def _is_proper_name(text: str) -> bool:
    """Returns whether the first and last words are capitalized, as in "Vincent van Gogh"."""
    words = text.split()
    return words[0][0].isupper() and words[-1][0].isupper() and not text.isupper()


def _estimate_word_overlap(rows: Sequence[Sequence[str]]) -> float:
    """Returns the mean number of words that two texts have in common.

    Add-one smoothing keeps the estimate high for a few texts, which may share no word by chance.
    """
    text_counts = Counter(word for row in rows for word in set(row))
    shared_count = sum(count * (count - 1) // 2 for count in text_counts.values())
    return (shared_count + 1) / (len(rows) * (len(rows) - 1) // 2 + 1)


def _remove_segmentation(text: str) -> str:
    is_unspaced = not text.isascii() and _UNSPACED_SCRIPT.search(text)
    return "".join(text.split()) if is_unspaced else text


def _check_arguments(texts: Sequence[str], tokenizer: str) -> None:
    if tokenizer not in TOKENIZERS:
        raise UserError(f"tokenizer must be {' or '.join(TOKENIZERS)}, not {tokenizer!r}.")
    require_strings(texts)
