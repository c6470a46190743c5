"""The last step of the cascade: a judge is asked about the doubtful spans, and about nothing else."""

import asyncio
from collections.abc import Sequence

from gates.detectors.base import Candidate, Detection, Detector, Query, examine, merged
from gates.detectors.judge import Judge

__all__ = ["SecondLook"]

# A span that scores less is not worth a call of the judge.
_LEAST_DOUBT = 0.2
# The judge upholds a span if it takes a leak for at least this likely.
_UPHELD = 0.5
# The judge is shown so many characters on each side of a span.
_CONTEXT = 80


class SecondLook:
    """Has a judge look at a detector's doubtful spans. It can only add findings. If it fails, the text is blocked."""

    reads_prompts = by_value = True

    def __init__(self, detector: Detector, judge: Judge, threshold: float) -> None:
        self._detector = detector
        self._judge = judge
        self._threshold = threshold
        self.types: Sequence[str] = getattr(detector, "types", ())

    async def detect(self, texts: Sequence[str]) -> list[Detection]:
        return await self.examine([*map(Query, texts)])

    async def examine(self, queries: Sequence[Query]) -> list[Detection]:
        detections = await examine(self._detector, queries)
        return await asyncio.gather(*map(self._review, queries, detections))

    async def _review(self, query: Query, detection: Detection) -> Detection:
        """Add to a detection those of its doubtful spans that the judge upholds, with scores that now count."""
        sure = merged(span for span in detection.candidates if span.score >= self._threshold)
        doubtful = merged(span for span in detection.candidates if _LEAST_DOUBT <= span.score < self._threshold)
        doubtful = [span for span in doubtful if not _lies_within(span, sure)]
        if detection.unsettled_from is not None:
            doubtful = [span for span in doubtful if span.start < detection.unsettled_from]
        verdicts = await self._judge.detect([_excerpt(query.text, span, sure) for span in doubtful])
        upheld = []
        for span, verdict in zip(doubtful, verdicts, strict=True):
            if verdict.error:
                return Detection(error=verdict.error)
            score = verdict.candidates[0].score
            if score >= _UPHELD:
                upheld.append(span._replace(score=max(self._threshold, score), rule="judge"))
        seconds = (detection.seconds or 0.0) + sum(verdict.seconds or 0.0 for verdict in verdicts)
        return detection._replace(candidates=(*detection.candidates, *upheld), seconds=seconds)


def _lies_within(span: Candidate, others: Sequence[Candidate]) -> bool:
    return any(other.start <= span.start and span.end <= other.end for other in others)


def _excerpt(text: str, span: Candidate, sure: Sequence[Candidate]) -> str:
    """The span in its context, less what is already known to be personal, which the judge has no need to see."""
    position = max(0, span.start - _CONTEXT)
    end = span.end + _CONTEXT
    pieces = []
    for sure_span in sure:
        if sure_span.end > position and sure_span.start < end:
            pieces += [text[position : sure_span.start], "..."]
            position = sure_span.end
    return "".join([*pieces, text[position:end]])
