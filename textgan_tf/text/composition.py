"""Unicode composition for one vocabulary, with ops that need no ICU normalization data.

TensorFlow Serving is built without that data, so `NormalizeUTF8` fails there.
"""

import functools
import itertools
import unicodedata
from collections.abc import Iterable, Iterator, Set

_END_OF_DECOMPOSABLE_CHARACTERS = 0x30000


def build_composition_table(tokens: Iterable[str]) -> dict[str, str]:
    """Maps each non-NFC spelling of the tokens' non-ASCII characters to its NFC form.

    >>> build_composition_table(["caf\\xe9"])["e\\u0301"] == "\\xe9"
    True
    """
    characters = {character for character in set().union(*tokens) if not character.isascii()}
    if not characters:
        return {}
    normal_forms = {spelling: _compose(spelling) for spelling in _list_spellings(characters)}
    return {
        spelling: normal_form
        for spelling, normal_form in normal_forms.items()
        if spelling != normal_form and characters.issuperset(normal_form)
    }


def _list_spellings(characters: Set[str]) -> Iterator[str]:
    """Yields candidates for the keys of the table."""
    for character in characters:
        base, *marks = list(unicodedata.normalize("NFD", character))
        for ordered_marks in itertools.permutations(marks):
            decomposed = base + "".join(ordered_marks)
            for length in range(1, len(decomposed)):
                yield _compose(decomposed[:length]) + decomposed[length:]
    yield from map("".join, itertools.permutations(filter(unicodedata.combining, characters), 2))
    yield from _list_unnormalized_characters()


@functools.cache
def _list_unnormalized_characters() -> list[str]:
    """Returns the characters that NFC always replaces, such as U+212B ANGSTROM SIGN."""
    characters = map(chr, range(_END_OF_DECOMPOSABLE_CHARACTERS))
    return list(
        itertools.filterfalse(functools.partial(unicodedata.is_normalized, "NFC"), characters)
    )


def _compose(text: str) -> str:
    return unicodedata.normalize("NFC", text)
