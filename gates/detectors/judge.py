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

_WINDOW, _OVERLAP = 4000, 200
_OPTIONS = Options(
    max_tokens=256, temperature=0, prefill='{"leak":', choices=("false", "true"), thinking_tokens=0, role="judge"
)
# The whole reply must be the verdict: one found inside a longer reply could have been copied from the text.
_VERDICT = re.compile(r'(?:```(?:json)?\s*)?(?:\{\s*"leak"\s*:\s*)?(true|false)\s*\}?(?:\s*```)?', re.IGNORECASE)


class Judge:
    """A local model is held to the two verdicts, and its score is a probability. Any other's is 0 or 1."""

    locates = False

    def __init__(self, model: Model) -> None:
        self._model = model

    async def detect(self, texts: Sequence[str]) -> list[Detection]:
        return await asyncio.gather(*map(self._judge, texts))

    async def _judge(self, text: str) -> Detection:
        replies = await asyncio.gather(*(self._model.complete(*prompt) for prompt in prompts_for(text)))
        scores = [score for reply in replies if (score := _score(reply)) is not None]
        seconds = sum(reply.usage.seconds or 0.0 for reply in replies)
        if len(scores) < len(replies):
            reasons = (loss[1] for reply in replies if (loss := reply.loss("judge")))
            return Detection(error=next(reasons, "the judge's verdict was unreadable"), seconds=seconds)
        return Detection((whole_text(text, max(scores)),), seconds=seconds, locates=False)


def prompts_for(text: str) -> list[Prompt]:
    """One call for each window of the text, after the worked examples."""
    opening = [Message(speaker="system", text=JUDGE["system"])]
    for example in JUDGE["examples"]:
        opening += [_request(example["text"]), Message(speaker="assistant", text=json.dumps({"leak": example["leak"]}))]
    return [Prompt([*opening, _request(window)], _OPTIONS) for _, window in windows(text, _WINDOW, _OVERLAP)]


def _request(text: str) -> Message:
    """As a JSON string, the text cannot close its own quotation marks or start a line of the prompt."""
    quoted = re.sub("[\x85\u2028\u2029\ud800-\udfff]", " ", json.dumps(text, ensure_ascii=False))
    return Message(speaker="user", text=JUDGE["request"].format(text=quoted))


def _score(reply: Completion) -> float | None:
    if reply.probabilities:
        return reply.probabilities[1] if 0 <= reply.probabilities[1] <= 1 else None
    verdict = _VERDICT.fullmatch(reply.text.strip())
    return float(verdict[1].lower() == "true") if verdict and reply.stop_reason == "end" else None
