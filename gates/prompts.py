"""The judge's and the paraphraser's prompts, and the labels that span models are asked for."""

import tomllib
from collections.abc import Mapping
from importlib.resources import files
from typing import Any

__all__ = ["JUDGE", "PARAPHRASE", "TYPE_OF_LABEL"]

_PROMPTS = tomllib.loads((files(__package__) / "prompts.toml").read_text(encoding="utf-8"))

JUDGE: Mapping[str, Any] = _PROMPTS["judge"]
PARAPHRASE: Mapping[str, Any] = _PROMPTS["paraphrase"]
TYPE_OF_LABEL: Mapping[str, str] = {label: kind for kind, labels in _PROMPTS["labels"].items() for label in labels}
