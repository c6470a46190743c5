"""What a policy file may hold. docs/policy.md describes it."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

from gates.detectors.base import OWN_PRIORITY

__all__ = ["AllowEntry", "PolicyDocument", "RuleEntry"]

_Level = Literal["sure", "likely", "plausible", "doubtful", "none"]
_Text = Annotated[str, Field(min_length=1)]


class _Table(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)


class AllowEntry(_Table):
    """One value or pattern that may pass."""

    value: _Text | None = None
    pattern: _Text | None = None
    type: str | None = None
    exact: bool = False


class RuleEntry(_Table):
    """One rule, in the form of the built-in ones."""

    id: _Text
    type: str
    shape: _Text
    priority: int = OWN_PRIORITY
    sign: str = ""
    validator: str = ""
    level: _Level | None = None
    cue: str = ""
    cued_level: _Level = "sure"
    vetoes: list[str] = []
    overlaps: bool = False
    shrinks: bool = False
    matches: list[str] = []
    misses: list[str] = []


class _CueEntry(_Table):
    words: _Text
    just_before: str = ""
    reach: int = Field(60, ge=1, le=300)


class _VetoEntry(_Table):
    value: str = ""
    before: str = ""
    after: str = ""
    label: str = ""


class _FieldLists(_Table):
    always: list[str] = []
    never: list[str] = []


def _as_table(entry: Any) -> Any:
    """Let an allowed value be written as a plain string."""
    return {"value": entry} if isinstance(entry, str) else entry


class PolicyDocument(_Table):
    """All of a policy file."""

    types: list[str] | None = None
    allow: list[Annotated[AllowEntry, BeforeValidator(_as_table)]] = []
    fields: _FieldLists = _FieldLists()
    rules: list[RuleEntry] = []
    cues: dict[str, _CueEntry] = {}
    vetoes: dict[str, _VetoEntry] = {}
