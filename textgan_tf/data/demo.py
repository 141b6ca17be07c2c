"""Captions from a small grammar, so that a sample can be checked for being grammatical.

The verb agrees with the subject across a phrase that has a number of its own, and so do later
pronouns: "The tall boy near the barns carries his basket while he sings."
"""

import random
import re
from collections.abc import Iterator, Sequence


def _split_productions(text: str) -> list[list[str]]:
    return [production.split() for production in text.split("|")]


def _split_terminals(text: str) -> list[list[str]]:
    return [[word] for word in text.split()]


def _format_sentence_productions(
    person: str, number: str, pronoun: str, possessive: str, reflexive: str
) -> str:
    subject = f"DETERMINER_{number} TRAIT {person} PREPOSITION the PLACE"
    transitive_phrase = f"HANDLE_{number} {possessive} LOOK THING"
    predicates = [  # The hardest form is listed twice, which doubles its probability.
        f"ACT_{number} MANNER",
        f"ACT_{number} by {reflexive}",
        transitive_phrase,
        f"{transitive_phrase} CONJUNCTION {pronoun} ACT_{number}",
        f"{transitive_phrase} CONJUNCTION {pronoun} ACT_{number}",
    ]
    return "|".join(f"{subject} {predicate} ." for predicate in predicates)


# An upper-case symbol is a nonterminal with its productions. Any other is a terminal.
_GRAMMAR = {
    "CAPTION": _split_productions(
        "|".join(
            [
                _format_sentence_productions("MAN", "ONE", "he", "his", "himself"),
                _format_sentence_productions("WOMAN", "ONE", "she", "her", "herself"),
                _format_sentence_productions("PEOPLE", "MANY", "they", "their", "themselves"),
                _format_sentence_productions("PEOPLE", "MANY", "they", "their", "themselves"),
            ]
        )
    ),
    "DETERMINER_ONE": _split_terminals("a the this"),
    "DETERMINER_MANY": _split_terminals("the two three some"),
    "TRAIT": _split_productions(
        "| | | young | tall | tired | happy | quiet | busy | friendly | curious"
    ),
    "MAN": _split_terminals("man boy father king monk brother"),
    "WOMAN": _split_terminals("woman girl mother queen nun sister"),
    "PEOPLE": _split_terminals("men boys women girls farmers sailors children students"),
    "PREPOSITION": _split_terminals("near behind beside under beyond outside"),
    "PLACE": _split_terminals(
        "barn barns bridge bridges tree trees tower towers tent tents gate gates"
    ),
    "ACT_ONE": _split_terminals("waits sings rests smiles walks talks dances listens"),
    "ACT_MANY": _split_terminals("wait sing rest smile walk talk dance listen"),
    "MANNER": _split_terminals("calmly gladly alone today again outdoors"),
    "HANDLE_ONE": _split_terminals("holds carries paints cleans repairs lifts drops opens"),
    "HANDLE_MANY": _split_terminals("hold carry paint clean repair lift drop open"),
    "LOOK": _split_productions("| | | red | blue | green | new | old | small | heavy"),
    "THING": _split_terminals(
        "basket baskets bag bags box boxes umbrella umbrellas lantern lanterns"
    ),
    "CONJUNCTION": _split_terminals("while before after"),
}


def generate_demo_texts(count: int, seed: int) -> list[str]:
    rng = random.Random(seed)
    captions = (" ".join(_expand_symbol("CAPTION", rng)) for _ in range(count))
    return [caption.replace(" .", ".").capitalize() for caption in captions]


def is_grammatical(text: str) -> bool:
    """Returns whether the grammar produces `text`, ignoring case and a space before the period."""
    tokens = re.findall(r"\w+|\S", text.lower())
    return len(tokens) in _find_end_indices(["CAPTION"], tokens, 0)


def _expand_symbol(symbol: str, rng: random.Random) -> Iterator[str]:
    if symbol not in _GRAMMAR:
        yield symbol
        return
    productions = _GRAMMAR[symbol]
    # Of Python's random methods, only `random` is guaranteed to be stable across versions.
    for part in productions[int(rng.random() * len(productions))]:
        yield from _expand_symbol(part, rng)


def _find_end_indices(symbols: Sequence[str], tokens: list[str], start: int) -> set[int]:
    """Returns each token index at which `symbols` can end, if they begin at `start`."""
    end_indices = {start}
    for symbol in symbols:
        if symbol in _GRAMMAR:
            end_indices = {
                end
                for index in end_indices
                for production in _GRAMMAR[symbol]
                for end in _find_end_indices(production, tokens, index)
            }
        else:
            end_indices = {
                index + 1 for index in end_indices if tokens[index : index + 1] == [symbol]
            }
    return end_indices
