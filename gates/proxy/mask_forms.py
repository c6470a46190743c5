"""Knows a mask again in the forms that models give it: `[email_1]`, `EMAIL_1`, `\\[EMAIL\\_1\\]`, `%5BEMAIL_1%5D`."""

from collections.abc import Collection, Iterator
from typing import NamedTuple

import regex

from gates.text.mask_format import PSEUDONYM_LENGTH, PSEUDONYM_LETTERS

__all__ = ["MaskForm", "MaskForms"]

_UNDERSCORE = r"(?:\\{0,2}_|%5[Ff])"  # plain, escaped for Markdown, or percent-encoded
_JOINER = rf"(?:{_UNDERSCORE}|[ -])?"
_NUMBER = rf"(?P<number>[0-9]{{1,7}}|(?i:[{PSEUDONYM_LETTERS}]{{{PSEUDONYM_LENGTH}}}))"
_BRACKETS = (
    (r"\[", r"\]"),
    (r"\\{1,2}\[", r"\\{1,2}\]"),  # escaped for Markdown
    ("%5[Bb]", "%5[Dd]"),  # percent-encoded
    ("&(?:#91|#x5[Bb]|lbrack|lsqb);", "&(?:#93|#x5[Dd]|rbrack|rsqb);"),  # HTML's entities
    ("[\u3010\uff3b]", "[\u3011\uff3d]"),  # as in Chinese and Japanese
)
_LONGEST_FORM = 100
_INDEXED = regex.compile(r"(?<=[\w)\]])\[")


class MaskForm(NamedTuple):
    """A stretch of a text that may be a mask."""

    written: str
    start: int
    end: int
    label: str
    """The mask, as the proxy writes it."""
    is_bare: bool
    """Whether it has no brackets."""
    is_unmistakable: bool
    """Whether it has a mask's brackets, capitals and underscore."""


class MaskForms:
    """Finds masks of these types, which are given in capitals."""

    def __init__(self, types: Collection[str]) -> None:
        self._types = {_letters(kind): kind for kind in types}
        longest_first = sorted(types, key=len, reverse=True)
        loose = "|".join(kind.replace("_", _JOINER) for kind in longest_first)
        strict = "|".join(kind.replace("_", _UNDERSCORE) for kind in longest_first)
        inner = rf" ?(?P<type>(?i:{loose})){_JOINER}{_NUMBER} ?"
        bracketed = "|".join(opening + inner + closing for opening, closing in _BRACKETS)
        # It may be joined to a file's name, as in NAME_1_notes.txt, but not to a constant's, as in MY_NAME_1.
        bare = rf"(?<![^\W_]|\$|[A-Z\d]_)(?P<bare>(?P<type>{strict}){_UNDERSCORE}{_NUMBER})(?![^\W_]|_[A-Z\d])"
        self._pattern = regex.compile(f"{bracketed}|{bare}")
        # It can never match in full, so it finds only what runs up to the end of a text.
        self._unfinished_pattern = regex.compile(rf"(?:{self._pattern.pattern})\Z.")
        self._whole_text_pattern = regex.compile(rf"[\s<{{(\[*`]*{inner}[\s>}})\]*`]*")

    def find(self, text: str, start: int = 0) -> Iterator[MaskForm]:
        """Yield what may be masks in a text, from `start` on."""
        for match in self._pattern.finditer(text, start):
            is_capital = match["type"].isupper()
            has_underscore = "_" in match[0]
            # `[Name 1]` is a blank in a form, and `rows[name_1]` is an index.
            if is_capital or (has_underscore and not _INDEXED.match(text, match.start())):
                is_bare = bool(match["bare"])
                is_unmistakable = is_capital and has_underscore and not is_bare
                yield MaskForm(match[0], match.start(), match.end(), self._label(match), is_bare, is_unmistakable)

    def unsettled_from(self, text: str, start: int) -> int:
        """Return where a growing text ends in what may become a mask, or the text's length if it does not."""
        match = self._unfinished_pattern.search(text, max(start, len(text) - _LONGEST_FORM), partial=True)
        return int(match.start()) if match else len(text)

    def label_of_whole(self, text: str) -> str | None:
        """Return the mask that a text is, in any brackets, or None if it holds anything else.

        A plain identifier in lower case, such as `address_1`, is taken for a field's name.
        """
        match = self._whole_text_pattern.fullmatch(text)
        if match and (match["type"].isupper() or ("_" in text and not text.isidentifier())):
            return self._label(match)
        return None

    def _label(self, match: regex.Match) -> str:
        """Write a matched form as the proxy writes that mask, as in `[EMAIL_1]`."""
        kind = self._types.get(_letters(regex.sub("%5[Ff]", "", match["type"])), "")
        return f"[{kind}_{match['number'].lower().lstrip('0')}]"


def _letters(kind: str) -> str:
    return "".join(filter(str.isalnum, kind)).upper()
