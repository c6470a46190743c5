"""What counts as a word, and its inflected forms: for checking a text, and for enforcing the same while decoding."""

import unicodedata
from collections import defaultdict
from functools import cache

import regex

__all__ = ["WORD", "fold", "forms_of", "words_of"]

WORD = regex.compile(r"[\p{L}\p{N}][\p{L}\p{N}\p{M}]*")


def fold(text: str) -> str:
    """Erase differences of case, width and Unicode composition."""
    return unicodedata.normalize("NFKC", text).casefold()


def words_of(text: str) -> tuple[str, ...]:
    """Return the runs of letters and digits in a text, folded."""
    return tuple(fold(word) for word in WORD.findall(text))


_WORDS_KNOWN = 60_000


@cache
def _forms_by_lemma() -> dict[str, set[str]]:
    import simplemma
    from wordfreq import top_n_list

    forms: dict[str, set[str]] = defaultdict(set)
    for word in filter(str.isalpha, top_n_list("en", _WORDS_KNOWN)):
        forms[simplemma.lemmatize(word, lang="en").lower()].add(word)
    return dict(forms)


def forms_of(word: str) -> set[str]:
    """For a word in lower case: itself, and what shares its dictionary form. Any noun may have a regular plural."""
    import simplemma

    if len(word) < 3 or not (word.isalpha() and word.isascii()):
        return {word}
    lemma = simplemma.lemmatize(word, lang="en").lower()
    plural = word + ("es" if word.endswith(("s", "x", "z", "ch", "sh")) else "s")
    known = _forms_by_lemma()
    return {word, lemma, *known.get(lemma, ()), *known.get(word, ()), *([] if plural in known else [plural])}
