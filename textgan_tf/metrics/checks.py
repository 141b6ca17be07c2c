"""Input checks that the metrics share."""

from collections.abc import Sequence, Sized

from textgan_tf.base.errors import UserError


def require_texts(minimum: int = 1, **corpora: Sized) -> None:
    """Rejects a corpus of fewer than `minimum` texts, whose score would be 0 or NaN."""
    for name, texts in corpora.items():
        if len(texts) < minimum:
            raise UserError(f"Too few {name} to score ({len(texts)}): give at least {minimum}.")


def require_strings(texts: Sequence[str]) -> None:
    """Rejects a bare string, and items such as token lists, None or NaN."""
    if isinstance(texts, str):
        raise UserError("Texts must be a list of strings, not one string: put it in a list.")
    for text in texts:
        if not isinstance(text, str):
            raise UserError(
                f"Texts must be a list of strings, but one is a {type(text).__name__}: "
                "give one whole text in each string."
            )
