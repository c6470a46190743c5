"""A record is one call: what the model was told, and every other text with its part."""

from dataclasses import dataclass, field
from typing import Any

from evals.audit.logs.texts import Text
from gates.detectors.base import TURN_BREAK
from protocols.wire.pieces import MODEL_PARTS

__all__ = ["Record"]


@dataclass
class Record:
    """One call of a model, one span or one row of a log, with its texts sorted by who wrote them."""

    line: int
    prompt_texts: list[Text] = field(default_factory=list)
    """The turns of its prompt, with the results of tools."""
    texts: list[Text] = field(default_factory=list)
    """All that is not known to be a prompt or a tool's result. These are always audited."""
    history: list[str] = field(default_factory=list)
    """What the model was told in the earlier records of a transcript."""
    context: list[Text] = field(default_factory=list)
    """What is audited only with the prompts, though it is no turn: tools' descriptions, and a program's own notes."""
    values: Any = None
    """What the log says that the prompt's personal values are, if it says so."""
    values_as_json: list[str] = field(default_factory=list)
    """Those values, if they are in the documented form."""
    hides_thinking: bool = False
    awaits_reply: bool = False
    """Whether it ends with a turn of the prompt, so that its reply may be the log's next entry."""
    is_message: bool = False
    """Whether its entry is a single message, with a role."""
    call_id: str = ""
    """What ties a request to its reply, where the log names that."""
    repeats_prompt: bool = False
    """Whether its prompt is that of an earlier record, and is audited there."""

    @property
    def prompts(self) -> list[str]:
        """The texts of its own prompt."""
        return [text.text for text in self.prompt_texts]

    @property
    def prompt(self) -> str:
        """All that the model is known to have been told."""
        return TURN_BREAK.join([*self.history, *self.prompts, *self.values_as_json])

    @property
    def replies(self) -> bool:
        """Whether it holds anything that the model wrote."""
        return any(text.part in MODEL_PARTS for text in self.texts)
