"""The last step of the cascade: a judge is asked about the doubtful spans, and about nothing else."""

import asyncio
from collections.abc import Sequence

from gates.detectors.base import Candidate, Detection, Detector, Query, examine, merged
from gates.detectors.judge import Judge

__all__ = ["SecondLook"]

_LEAST_DOUBT = 0.2
_CONTEXT = 80


class SecondLook:
    """The judge can add findings and never takes one away. If it fails, the text is blocked."""

    reads_prompts = by_value = True

    def __init__(self, detector: Detector, judge: Judge, threshold: float) -> None:
        self._detector, self._judge, self._threshold = detector, judge, threshold
        self.types: Sequence[str] = getattr(detector, "types", ())

    async def detect(self, texts: Sequence[str]) -> list[Detection]:
        return await self.examine([*map(Query, texts)])

    async def examine(self, queries: Sequence[Query]) -> list[Detection]:
        return await asyncio.gather(*map(self._look, queries, await examine(self._detector, queries)))

    async def _look(self, query: Query, detection: Detection) -> Detection:
        sure = merged(each for each in detection.candidates if each.score >= self._threshold)
        doubtful = [
            each
            for each in merged(each for each in detection.candidates if _LEAST_DOUBT <= each.score < self._threshold)
            if not any(other.start <= each.start and each.end <= other.end for other in sure)
            and (detection.unsettled_from is None or each.start < detection.unsettled_from)
        ]
        verdicts = await self._judge.detect([_excerpt(query.text, each, sure) for each in doubtful])
        if errors := [verdict.error for verdict in verdicts if verdict.error]:
            return Detection(error=errors[0])
        upheld = [
            each._replace(score=max(self._threshold, verdict.candidates[0].score), rule="judge")
            for each, verdict in zip(doubtful, verdicts, strict=True)
            if verdict.candidates[0].score >= 0.5
        ]
        seconds = (detection.seconds or 0.0) + sum(verdict.seconds or 0.0 for verdict in verdicts)
        return detection._replace(candidates=(*detection.candidates, *upheld), seconds=seconds)


def _excerpt(text: str, span: Candidate, sure: Sequence[Candidate]) -> str:
    """The span in its context, less what is already known to be personal, which the judge has no need to see."""
    position, last, pieces = max(0, span.start - _CONTEXT), span.end + _CONTEXT, []
    for each in sure:
        if each.end > position and each.start < last:
            pieces += [text[position : each.start], "..."]
            position = each.end
    return "".join([*pieces, text[position:last]])
