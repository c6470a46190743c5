"""What counts as a word, and its inflected forms: for checking a text, and for enforcing the same while decoding."""

import unicodedata
from collections import defaultdict
from functools import cache

import regex

__all__ = ["WORD", "fold", "forms_of", "words_of"]

WORD = regex.compile(r"[\p{L}\p{N}][\p{L}\p{N}\p{M}]*")

# Inflections are looked for among so many of the commonest English words.
_WORDS_KNOWN = 60_000
# Shorter words, such as "a" and "I", would get plurals that are other words.
_SHORTEST_INFLECTED = 3


def fold(text: str) -> str:
    """Erase differences of case, width and Unicode composition."""
    return unicodedata.normalize("NFKC", text).casefold()


def words_of(text: str) -> tuple[str, ...]:
    """Return the runs of letters and digits in a text, folded."""
    return tuple(fold(word) for word in WORD.findall(text))


@cache
def _forms_by_lemma() -> dict[str, set[str]]:
    """Map each dictionary form to the common English words that have it, as `run` to `ran` and `running`."""
    import simplemma
    from wordfreq import top_n_list

    forms: dict[str, set[str]] = defaultdict(set)
    for word in filter(str.isalpha, top_n_list("en", _WORDS_KNOWN)):
        forms[simplemma.lemmatize(word, lang="en").lower()].add(word)
    return dict(forms)


def forms_of(word: str) -> set[str]:
    """Return a lower-case word with its English inflections: the words that share its dictionary form, and a plural."""
    import simplemma

    if len(word) < _SHORTEST_INFLECTED or not (word.isalpha() and word.isascii()):
        return {word}
    lemma = simplemma.lemmatize(word, lang="en").lower()
    forms_by_lemma = _forms_by_lemma()
    forms = {word, lemma, *forms_by_lemma.get(lemma, ()), *forms_by_lemma.get(word, ())}
    plural = word + ("es" if word.endswith(("s", "x", "z", "ch", "sh")) else "s")
    # A rare noun's plural is in no list. One that is a dictionary form itself, as "news" is, is another word.
    if plural not in forms_by_lemma:
        forms.add(plural)
    return forms
