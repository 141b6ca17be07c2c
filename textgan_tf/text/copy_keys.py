"""The one definition of a copy: two texts are the same if their keys are equal.

Run directories store hashes of these keys, so the key of a text must never change.
"""

import unicodedata

import regex

# SentencePiece decodes U+2581 as a space. Brackets are kept, since they matter in a molecule.
# This pattern is valid in both `regex` and RE2, which exported graphs use.
IGNORED_PATTERN = r"[ ▁.,;:!?…。、।॥؟۔،！？，；：]+$|[ ▁]"

_IGNORED = regex.compile(IGNORED_PATTERN)
_DEFAULT_IGNORABLE = regex.compile(r"\p{Default_Ignorable_Code_Point}")


def fold_case(text: str) -> str:
    """Applies Unicode's NFKC_Casefold mapping."""
    if text.isascii():
        return text.lower()
    text = unicodedata.normalize("NFKC", _DEFAULT_IGNORABLE.sub("", text))
    return unicodedata.normalize("NFKC", text.casefold())


def make_copy_key(text: str, case_sensitive: bool) -> str:
    """Returns `text` without white space and final punctuation.

    Args:
        text: Any text.
        case_sensitive: True for texts that are read as characters, such as molecules.

    >>> make_copy_key("A red  bus .", case_sensitive=False)
    'aredbus'
    """
    text = " ".join(unicodedata.normalize("NFC", text.replace("\ufeff", "")).split())
    return _IGNORED.sub("", text if case_sensitive else fold_case(text))
