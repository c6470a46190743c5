"""The inflected forms of an English word."""

from collections import defaultdict
from functools import cache

__all__ = ["forms_of"]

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
