"""The judge gate: a language model says whether a text gives personal data. It locates nothing."""

import asyncio
import json
import re
from collections.abc import Sequence

from gates.detectors.base import Detection, whole_text
from gates.prompts import JUDGE
from gates.text.sentences import windows
from protocols.models import Completion, Model, Options, Prompt
from protocols.records import Message

__all__ = ["Judge", "prompts_for"]

_WINDOW = 4000
_OVERLAP = 200
_OPTIONS = Options(
    max_tokens=256, temperature=0, prefill='{"leak":', choices=("false", "true"), thinking_tokens=0, role="judge"
)
# The whole reply must be the verdict: one found inside a longer reply could have been copied from the text.
_VERDICT = re.compile(r'(?:```(?:json)?\s*)?(?:\{\s*"leak"\s*:\s*)?(true|false)\s*\}?(?:\s*```)?', re.IGNORECASE)


class Judge:
    """Asks a model whether a text leaks. A local model's score is a probability, and any other's is 0 or 1."""

    locates = False

    def __init__(self, model: Model) -> None:
        self._model = model

    async def detect(self, texts: Sequence[str]) -> list[Detection]:
        return await asyncio.gather(*map(self._judge, texts))

    async def _judge(self, text: str) -> Detection:
        """Score a text by its most suspect window. If any verdict cannot be read, the detection is an error."""
        replies = await asyncio.gather(*(self._model.complete(*prompt) for prompt in prompts_for(text)))
        scores = [score for reply in replies if (score := _score(reply)) is not None]
        seconds = sum(reply.usage.seconds or 0.0 for reply in replies)
        if len(scores) < len(replies):
            losses = (reply.loss("judge") for reply in replies)
            reasons = (reason for _, reason in filter(None, losses))
            return Detection(error=next(reasons, "the judge's verdict was unreadable"), seconds=seconds)
        return Detection((whole_text(text, max(scores)),), seconds=seconds, locates=False)


def prompts_for(text: str) -> list[Prompt]:
    """One call for each window of the text, after the worked examples."""
    opening = [Message(speaker="system", text=JUDGE["system"])]
    for example in JUDGE["examples"]:
        opening += [_request(example["text"]), Message(speaker="assistant", text=json.dumps({"leak": example["leak"]}))]
    return [Prompt([*opening, _request(window)], _OPTIONS) for _, window in windows(text, _WINDOW, _OVERLAP)]


def _request(text: str) -> Message:
    """The question about one text. As a JSON string, the text cannot close its quotation marks or start a line."""
    quoted = re.sub("[\x85\u2028\u2029\ud800-\udfff]", " ", json.dumps(text, ensure_ascii=False))
    return Message(speaker="user", text=JUDGE["request"].format(text=quoted))


def _score(reply: Completion) -> float | None:
    """The probability of a leak that a reply gives, or None if it is no verdict."""
    if reply.probabilities:
        chance_of_true = reply.probabilities[1]
        return chance_of_true if 0 <= chance_of_true <= 1 else None
    verdict = _VERDICT.fullmatch(reply.text.strip())
    if not verdict or reply.stop_reason != "end":
        return None
    return float(verdict[1].lower() == "true")
