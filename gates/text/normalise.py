"""A text without what hides a value from a pattern: invisible characters, escapes, colours and wide forms."""

import unicodedata
from bisect import bisect_right
from functools import lru_cache

import regex

__all__ = ["Plain", "skeleton"]

# A terminal's colours, JSON's escapes, a URL's escapes of separators, and all that may have a plainer form.
_ODD = regex.compile(
    r"(?:\x1b|\\u001[bB])\[[\d;]{0,40}[A-Za-z]|\\u[0-9a-fA-F]{4}|\\[nrt/]|%(?:40|20|2[89BDEbde]|3[Aa])|[^\x01-\x7f]"
)
_MAYBE_ODD = regex.compile(r"[\\%\x1b\0]")
_NO_LETTER = regex.compile(r"[^\p{L}\p{N}]+")


class Plain:
    """`text` is the plain form. Each of its characters stands for one stretch of the original."""

    def __init__(self, original: str, growing: bool = False) -> None:
        """In a text that is still `growing`, an escape that is not yet whole is left out."""
        if growing and (unfinished := _unfinished(original)) is not None:
            original = original[:unfinished]
        self._original, self._starts, self._origins = original, [0], [0]
        pieces, position, length = [], 0, 0
        for odd in () if original.isascii() and not _MAYBE_ODD.search(original) else _ODD.finditer(original):
            if (plain := _plainer(odd[0])) != odd[0]:
                pieces += [original[position : odd.start()], plain]
                length, position = length + odd.start() - position + len(plain), odd.end()
                self._starts.append(length)
                self._origins.append(position)
        self.text = "".join([*pieces, original[position:]])

    def origin(self, place: int) -> int:
        """Where a character was."""
        shift = bisect_right(self._starts, place) - 1
        return self._origins[shift] + place - self._starts[shift]

    def span(self, start: int, end: int) -> tuple[int, int]:
        """Where a stretch was, with all of the escape that it may end in."""
        last = _ODD.match(self._original, at := self.origin(end - 1))
        return self.origin(start), last.end() if last else at + 1


def skeleton(text: str) -> str:
    """A text's letters and digits, without case or accents."""
    return str(_NO_LETTER.sub("", unicodedata.normalize("NFKD", text).casefold()))


def _unfinished(text: str) -> int | None:
    for place in range(max(0, len(text) - 48), len(text)):
        found = text[place] in "\\%\x1b" and _ODD.match(text, place, partial=True)
        if found and (found.partial or text[place:].lower().rstrip("0123456789;") in ("\\u001b", "\\u001b[")):
            return place
    return None


@lru_cache(4096)
def _plainer(odd: str) -> str:
    """At most one character."""
    if "[" in odd or odd == "\0":
        return ""
    if len(odd) == 2:
        return "/" if odd[1] == "/" else "\n"
    character = chr(int(odd.lstrip("\\u%"), 16)) if len(odd) > 1 else odd
    if len(odd) == 1 and "\udc80" <= odd <= "\udcff":  # A byte that was not UTF-8.
        character = bytes([ord(odd) & 0xFF]).decode("cp1252", "replace")
    category = unicodedata.category(character)
    if category in ("Cf", "Cs"):
        return ""
    if category == "Nd":
        return str(unicodedata.decimal(character))
    if category == "Pd" or character == "\N{MINUS SIGN}":
        return "-"
    return plain if len(plain := unicodedata.normalize("NFKC", character)) == 1 else character
