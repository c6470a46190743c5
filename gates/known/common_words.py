"""Says whether a word is too ordinary to be masked wherever it stands. The word lists load on first use."""

from functools import lru_cache
from importlib.resources import files

__all__ = ["is_common", "is_keyword", "is_ordinary_word", "is_title_or_particle"]

# Zipf frequencies: 3 is once in a million words, and each step is ten times as often.
_COMMON = 4.5
_IN_EVERYDAY_USE = 3.3
_END_OF_SMALL_LIST = 3.0


def _words_of(file: str) -> frozenset[str]:
    """Read a word list of this package, leaving out its comments."""
    lines = (files(__package__) / file).read_text(encoding="utf-8").splitlines()
    return frozenset(word for line in lines if not line.startswith("#") for word in line.split())


_RESERVED = _words_of("reserved_words.txt")
_TITLES_AND_PARTICLES = _words_of("titles_and_particles.txt")


def is_keyword(word: str) -> bool:
    """Whether programs or calendars use a word so often that its frequency in prose says too little."""
    return word.lower() in _RESERVED


def is_title_or_particle(word: str) -> bool:
    """Whether a word before a surname is one that many people have there, as "Doctor" and "Van" are."""
    return word.lower() in _TITLES_AND_PARTICLES


def is_common(word: str, frequency: float = _COMMON) -> bool:
    """Whether a word's Zipf frequency in English is at least `frequency`."""
    from wordfreq import zipf_frequency

    wordlist = "small" if frequency >= _END_OF_SMALL_LIST else "large"
    return bool(zipf_frequency(word, "en", wordlist) >= frequency)


@lru_cache(16_384)
def is_ordinary_word(word: str) -> bool:
    """Whether a name, in lower case, is also an everyday word, as Brown is and Davis is not."""
    if not is_common(word, _IN_EVERYDAY_USE):
        return False
    import simplemma

    return bool(simplemma.is_known(word, lang="en") and simplemma.lemmatize(word, lang="en").islower())
