"""The arithmetic of spreading a password over the sentences of a note."""

import itertools

__all__ = ["digits_needed", "root_rounded_up", "symbols_per_sentence"]

# One draft carries about two bits.
_USUAL_SYMBOLS = 4


def digits_needed(passwords: int) -> int:
    """How many sentences it takes to tell this many passwords apart, at the usual two bits each."""
    return next(count for count in itertools.count(1) if _USUAL_SYMBOLS**count >= passwords)


def symbols_per_sentence(passwords: int, sentences: int) -> int:
    """The smallest base in which a password's number fits a note. Sentences to spare repeat its digits."""
    return root_rounded_up(passwords, min(sentences, digits_needed(passwords)))


def root_rounded_up(number: int, power: int) -> int:
    """The smallest whole number that, raised to this power, is at least `number`."""
    nearest: int = round(number ** (1 / power))
    return nearest if nearest**power >= number else nearest + 1
