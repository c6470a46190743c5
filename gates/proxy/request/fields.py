"""Says what the fields of a request hold, from fields.toml, and defines a slot: one place that has text to screen."""

import json
import re
import tomllib
from collections.abc import Iterable
from dataclasses import dataclass
from importlib.resources import files
from typing import Any, Literal

from gates.proxy.json_tokens import to_json

__all__ = ["BLOCK", "IDENTIFIER", "MODEL", "REQUEST", "SCHEMA", "TYPES", "Form", "Slot", "Use", "free_text_names"]

_TABLES = tomllib.loads((files(__package__) / "fields.toml").read_text(encoding="utf-8"))


def _lists_of(table: str) -> dict[str, frozenset[str]]:
    return {name: frozenset(words.split()) for name, words in _TABLES[table].items()}


REQUEST = _lists_of("request")
BLOCK = _lists_of("block")
TYPES = _lists_of("types")
SCHEMA = _lists_of("schema")
MODEL = _lists_of("model")
IDENTIFIER = re.compile(r"[A-Za-z_$#][\w$#/.:-]{0,127}", re.ASCII)

Form = Literal["text", "json text", "data"]
"""`json text` is JSON in a string, as a call's arguments are. `data` is any JSON value."""
Use = Literal["content", "thought", "speaker", "description", "schema data", "reference"]
"""What a slot is for. A `speaker` is a message's name, and a `reference` the id of an item that the upstream keeps.

A `description` and `schema data`, such as a default, belong to the definition of a tool or a format.
"""


@dataclass(slots=True)
class Slot:
    """One place of a request or a reply that holds text or data to screen, which is `holder[key]`."""

    holder: Any
    key: str | int
    form: Form = "text"
    use: Use = "content"
    label: str = ""
    """The key that data is read under, which is evidence of what it is."""
    is_fixed: bool = False
    """Whether it cannot be changed, as signed text and keys cannot, so that a value in it has the call refused."""

    @property
    def is_json(self) -> bool:
        """Whether its `text` has one level of escapes that the model does not see."""
        return self.form != "text"

    def text(self) -> str:
        """The slot's content as the gate reads it. Data is written as a JSON object with one key, its label."""
        content = self.holder[self.key]
        return to_json({self.label or "value": content}) if self.form == "data" else str(content)

    def put(self, text: str) -> None:
        """Replace the slot's content with a text, which has the form that `text` returns."""
        if self.form == "data":
            (self.holder[self.key],) = json.loads(text).values()
        elif self.use == "speaker":
            # A speaker's name may have no brackets.
            self.holder[self.key] = re.sub(r"\W+", "_", text).strip("_")
        else:
            self.holder[self.key] = text


def free_text_names(names: Iterable[str]) -> list[Slot]:
    """Make a fixed slot for each key or label that is no identifier.

    Those are sent as they are, so one that holds personal data has the call refused.
    """
    return [Slot([name], 0, use="description", is_fixed=True) for name in names if not IDENTIFIER.fullmatch(name)]
