"""Finds what may be personal in the definitions of tools and formats. Their names and structure never change."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from gates.masking import Replacement
from gates.proxy.request.fields import SCHEMA, Slot, free_text_names
from gates.text.sentences import last_boundary

__all__ = ["asks_for_parts_of_names", "drop_examples", "schema_slots", "split_names"]

_EXAMPLE_CUE = re.compile(r"(?i)\b(?:such as|e\.g\b|for (?:example|instance)|examples?:|like ['\"`])")
# An example of one of these is made up. A number, a key or an address outside the reserved domains may well be real.
_TYPES_OF_EXAMPLES = ("name", "company", "job_title", "sex", "date_of_birth", "address")
_RESERVED_DOMAIN = re.compile(r"(?i)[@.]example(?:\.com|\.org|\.net)?\Z")
_PART_OF_A_NAME = re.compile(r"(?i)(?:first|last|given|family|fore|sur)[ _-]?name|\A[fl]_?name")
_CUE_REACH = 120


def schema_slots(holder: Any, key: str | int, parameter: str = "") -> Iterator[Slot]:
    """Yield the slots of the descriptions and the values in the schema at `holder[key]`.

    `parameter` is the name of the parameter that the schema describes, under which its values are read.
    """
    node = holder[key]
    if isinstance(node, list):
        for index in range(len(node)):
            yield from schema_slots(node, index, parameter)
    elif isinstance(node, dict):
        yield from _object_slots(node, parameter)
    elif isinstance(node, str) and node:
        yield Slot(holder, key, use="description")


def _object_slots(node: dict[str, Any], parameter: str) -> Iterator[Slot]:
    """Yield the slots of one object of a schema, key by key."""
    yield from free_text_names(node)
    for key, child in node.items():
        if key in SCHEMA["named"] and isinstance(child, dict):
            yield from free_text_names(child)
            for name in child:
                yield from schema_slots(child, name, name)
        elif key in SCHEMA["data"]:
            yield Slot(node, key, "data", "schema data", label=parameter or key)
        elif key not in SCHEMA["unchanged"] or (key == "format" and isinstance(child, dict)):
            yield from schema_slots(node, key, parameter)


def asks_for_parts_of_names(node: Any) -> bool:
    """Whether any tool or format has a parameter such as `first_name`."""
    if isinstance(node, list):
        return any(map(asks_for_parts_of_names, node))
    if not isinstance(node, dict):
        return False
    properties = node.get("properties")
    if isinstance(properties, dict) and any(map(_PART_OF_A_NAME.search, properties)):
        return True
    return any(map(asks_for_parts_of_names, node.values()))


def split_names(text: str, replacements: Sequence[Replacement]) -> Iterator[Replacement]:
    """Yield the replacements, with that of a name split into one for each word.

    A model cannot take a surname out of one mask, and would invent it.
    """
    for replacement in replacements:
        written = text[replacement.start : replacement.end].split(" ")
        words = replacement.value.split(" ")
        if replacement.type != "name" or len(written) != len(words):
            yield replacement
            continue
        start = replacement.start
        for piece, word in zip(written, words, strict=True):
            if piece:
                yield replacement._replace(start=start, end=start + len(piece), value=word)
            start += len(piece) + 1


def drop_examples(description: str, replacements: Sequence[Replacement]) -> list[Replacement]:
    """Leave out what a description gives as an example, as in "the first name, such as John"."""
    kept = []
    for replacement in replacements:
        reach = max(0, replacement.start - _CUE_REACH)
        cues = list(_EXAMPLE_CUE.finditer(description, reach, replacement.start))
        is_example = False
        if cues:
            cue_end = cues[-1].end()
            # It must be in the cue's sentence. The stop and the space of "e.g. " do not end that.
            is_example = last_boundary(description, replacement.start, cue_end) <= cue_end + 2
        is_made_up = replacement.type in _TYPES_OF_EXAMPLES or _RESERVED_DOMAIN.search(replacement.value)
        if not (is_example and is_made_up):
            kept.append(replacement)
    return kept
