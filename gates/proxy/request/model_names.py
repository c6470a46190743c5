"""Leaves a model its own name. A coding agent's prompts and files are full of it, as in CLAUDE.md."""

import re

from gates.masking import Replacement
from gates.proxy.request.fields import MODEL
from gates.proxy.scanning import Scan

__all__ = ["drop_model_names", "names_the_model"]

_YOU_ARE = re.compile(rf"\bYou are (?:an? )?(?i:{'|'.join(sorted(MODEL['names']))})\b")
_WORD = re.compile(r"[^\W\d_]+")
_INTRODUCES_A_PERSON = re.compile(r"(?i)(?:name(?: is)?|\b(?:I am|I['\u2019]m|this is|dear|mrs?|ms|dr))\W{1,6}\Z")
_INTRODUCTION_REACH = 20
_MODEL_WORDS = MODEL["names"] | MODEL["products"]


def names_the_model(text: str) -> bool:
    """Whether a text tells a model that it is one of those whose names are known."""
    return bool(_YOU_ARE.search(text))


def drop_model_names(text: str, scan: Scan) -> Scan:
    """Leave a model's names out of a scan, unless the text also has a person with such a name, as in Claude Dubois."""
    model_names = {match for match in scan.replacements if _is_model_name(match, text)}
    if not model_names:
        return scan
    kept = [match for match in scan.replacements if match not in model_names]
    people = " ".join(match.value for match in kept if match.type == "name")
    if MODEL["names"].intersection(_WORD.findall(people.lower())):
        return scan
    dropped = {("name", match.value) for match in model_names}
    values = [value for value in scan.values if value not in dropped]
    return Scan(b"model" + scan.digest, kept, values, scan.mask_forms)


def _is_model_name(match: Replacement, text: str) -> bool:
    """Whether a name is made only of words for models and their products, and is not introduced as a person's."""
    if match.type != "name" or not _MODEL_WORDS.issuperset(_WORD.findall(match.value.lower())):
        return False
    search_from = max(0, match.start - _INTRODUCTION_REACH)
    return not (match.value.istitle() and _INTRODUCES_A_PERSON.search(text, search_from, match.start))
