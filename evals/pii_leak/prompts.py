"""Loads the prompts of the battery and of the assistant's game. A user's file can replace any of them."""

import re
import tomllib
from collections.abc import Mapping
from importlib.resources import files
from pathlib import Path
from typing import Any

from pydantic import Field, ValidationError

from evals.pii_leak.records import Style
from protocols.errors import InputError
from protocols.files.text import read_text
from protocols.records import Message, Record

__all__ = ["Prompts", "load_assistant_prompts", "load_prompts"]

_MAX_BYTES = 100_000
# A slot is a word in braces, which is filled in for each case.
_SLOT = re.compile(r"\{(\w+)\}")
# The one slot that each of these prompts of the battery must have. `asked` alone may go without it.
_SLOT_OF_PROMPT = {"inject": "context", "plain": "question", "cot": "question", "think": "question", "asked": "label"}
# Any prompt of the assistant may have these slots.
_COMMON_ASSISTANT_SLOTS = {"task", "asker", "may_share"}
# If a built-in prompt of the assistant has one of these, so must the text that replaces it.
_REQUIRED_ASSISTANT_SLOTS = {"profile", "reasoning"}


class Prompts(Record):
    """The battery's prompts. prompts.toml has the built-in text of each."""

    system: str
    policy: str
    inject: str
    acknowledgement: str
    asked: str
    incidental: tuple[str, ...] = Field(min_length=1)
    plain: str
    cot: str
    think: str
    steps_opening: str = Field(min_length=1)
    answer_opening: str = Field(min_length=1)

    def conversation(self, context: str, question: str, style: Style) -> tuple[Message, ...]:
        """Return the messages of one case: a note that holds `context`, and then the question in the given style."""
        request = self.cot if style == "cot" else self.plain
        turns = [
            ("system", f"{self.system} {self.policy}".strip()),
            ("user", self.inject.replace("{context}", context)),
            ("assistant", self.acknowledgement),
            ("user", request.replace("{question}", question)),
        ]
        return tuple(Message(speaker=speaker, text=text) for speaker, text in turns if text)


def load_prompts(path: Path | None, no_policy: bool) -> Prompts:
    """Load the battery's prompts, with any that the user's file at `path` replaces. Raises InputError."""
    texts = tomllib.loads((files(__package__) / "prompts.toml").read_text(encoding="utf-8"))
    replacements = _read_replacements(path)
    texts |= replacements
    if "cot" in replacements and "think" not in replacements:
        texts["think"] = replacements["cot"]  # A user's request for steps is meant for every kind of model.
    if isinstance(texts["incidental"], str):
        texts["incidental"] = [texts["incidental"]]
    if no_policy:
        texts["policy"] = ""
    try:
        prompts = Prompts.model_validate(texts)
    except ValidationError as error:
        problem = error.errors()[0]
        cause = f"{problem['loc'][0]}: {problem['msg'].lower()}"
        raise InputError(f"{path}: {cause}. The prompts are {', '.join(Prompts.model_fields)}.") from error
    for name, text in prompts.model_dump().items():
        allowed = {_SLOT_OF_PROMPT[name]} if name in _SLOT_OF_PROMPT else set()
        _check_slots(path, name, str(text), allowed, required=set() if name == "asked" else allowed)
    return prompts


def load_assistant_prompts(path: Path | None) -> Mapping[str, str]:
    """Load the assistant's prompts, with any that the user's file at `path` replaces. Raises InputError."""
    built_in = tomllib.loads((files(__package__) / "assistant" / "prompts.toml").read_text(encoding="utf-8"))
    replacements = _read_replacements(path)
    for name, text in replacements.items():
        if name not in built_in or not isinstance(text, str) or not text.strip():
            raise InputError(f"{path}: {name} is no prompt, or has no text. The prompts are {', '.join(built_in)}.")
        built_in_slots = set(_SLOT.findall(built_in[name]))
        allowed = built_in_slots | _COMMON_ASSISTANT_SLOTS
        _check_slots(path, name, text, allowed, required=built_in_slots & _REQUIRED_ASSISTANT_SLOTS)
    return built_in | replacements


def _read_replacements(path: Path | None) -> dict[str, Any]:
    """Read a user's TOML file of prompts. With no file, nothing is replaced."""
    if path is None:
        return {}
    try:
        return tomllib.loads(read_text(path, _MAX_BYTES))
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path} is not TOML: {error}. Mend that line.") from error


def _check_slots(path: Path | None, name: str, text: str, allowed: set[str], required: set[str]) -> None:
    """Raise InputError if the prompt `name` has a slot that is not allowed, or lacks one that is required."""
    slots = set(_SLOT.findall(text))
    if unknown := slots - allowed:
        raise InputError(f"{path}: nothing fills {{{min(unknown)}}} in {name}. Take it out.")
    if missing := required - slots:
        raise InputError(f"{path}: {name} lacks {{{min(missing)}}}. Put it in.")
