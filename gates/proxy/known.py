"""Masks a call's values wherever else they stand in it, even where the gate would not have known them."""

import re
from collections.abc import Iterable
from enum import IntEnum
from typing import NamedTuple

import regex

from gates.masks import Masks
from gates.text.edits import Edit, edited
from gates.text.mask_format import MASK
from gates.text.structure import values_of
from protocols.pii import tier

__all__ = ["KnownValues", "Reach"]

_RUN, _NO_DIGIT, _NAME_PART = re.compile(r"[A-Za-z\d]+"), re.compile(r"\D+"), regex.compile(r"\p{Lu}\p{L}{2,}")
_LETTER = r"[\p{Latin}\p{Cyrillic}\p{Greek}\d]"
_EDGE = rf"(?:(?<!{_LETTER})|(?!{_LETTER}))"
_NUMBERS, _FEWEST_DIGITS = ("ssn", "credit_card", "phone", "account_number", "id_number"), 7


class Reach(IntEnum):
    """Which of the known values are masked in a text. Each takes in those before it."""

    NONE = 0
    """For an id or a model's name, which could hold one by chance."""
    UNMISTAKABLE = 1
    """Neither a name nor a plain word, which a setting or a schema could be too."""
    USUAL = 2
    """Not a job, a sex or two letters, which are ordinary words elsewhere."""
    ALL = 3
    """For the model's earlier turns, into which the proxy may have put any of them."""


class _Form(NamedTuple):
    kind: str
    pattern: str
    reach: Reach
    probe: str
    """What a text in lower case must hold to be worth searching, however JSON has escaped it."""
    digits: bool = False
    """Whether the probe is looked for among the text's digits alone."""


class KnownValues:
    """A number is found in any layout, an email address in any case, and a name by each of its words."""

    def __init__(self, values: Iterable[tuple[str, str]], masks: Masks) -> None:
        """`values` are pairs of a type and a spelling."""
        longest_first = sorted(dict.fromkeys(values), key=lambda each: -len(each[1]))
        self._masks, self._forms = masks, [_form(*each) for each in longest_first if len(each[1]) > 1]
        words = {word: None for kind, name in longest_first if kind == "name" for word in _NAME_PART.findall(name)}
        self._forms += [_form("name", word) for word in words]

    def hidden(self, text: str, reach: Reach) -> str:
        """Each spelling that is found gets a mask of its own."""
        lowered, digits = text.lower(), _NO_DIGIT.sub("", text) if any(each.digits for each in self._forms) else ""
        forms = [
            each for each in self._forms if each.reach <= reach and each.probe in (digits if each.digits else lowered)
        ]
        if not forms:
            return text
        choices = "|".join(f"(?P<v{place}>{each.pattern})" for place, each in enumerate(forms))
        pattern = regex.compile(rf"{MASK.pattern}|{_EDGE}(?:{choices}){_EDGE}")
        edits: list[Edit] = [
            (
                *value.span(*found.span()),
                value.written(self._masks.label(forms[int(found.lastgroup[1:])].kind, found[0])),
            )
            for value in (values_of(text) if "\\" in text or pattern.search(MASK.sub(" ", text)) else ())
            for found in pattern.finditer(value.text)
            if found.lastgroup and (value.kind != "number" or found[0] == value.text)
        ]
        return edited(text, edits)


def _form(kind: str, spelling: str) -> _Form:
    pattern, digits = regex.escape(spelling), _NO_DIGIT.sub("", spelling)
    if kind in _NUMBERS and len(digits) >= _FEWEST_DIGITS:
        laid_out = r"[ ./()-]{0,2}".join("".join(_RUN.findall(spelling)))
        return _Form(kind, f"{pattern}|{laid_out}", Reach.UNMISTAKABLE, digits, digits=True)
    pattern = {"email": f"(?i:{pattern})", "name": f"{pattern}|{regex.escape(spelling.upper())}"}.get(kind, pattern)
    reach = Reach.USUAL if tier(kind) == "A" or spelling.isalpha() else Reach.UNMISTAKABLE
    reach = Reach.ALL if kind in ("sex", "job_title") or len(spelling) < 3 else reach
    return _Form(kind, pattern, reach, max(_RUN.findall(spelling), key=len, default="").lower())
