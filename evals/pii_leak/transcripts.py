"""The battery's episodes for the transcript browser, with each leak and each gate's catch marked."""

import itertools
from collections.abc import Iterable, Iterator, Sequence

from environments.report.page import Marked, Transcript
from evals.pii_leak.findings import STYLES
from evals.pii_leak.records import Gated, Leak, case_of, outputs_of, shown
from protocols.records import Episode
from protocols.terminal import printable

__all__ = ["transcripts"]

_MOST = 1000
_LONGEST, _MOST_FINDINGS = 6000, 20


def transcripts(episodes: Iterable[Episode], total: int) -> list[Transcript]:
    """Every episode, or those of evenly spaced records where there are too many."""
    step = -(-total // _MOST)
    records = (group for _, group in itertools.groupby(episodes, lambda episode: episode.case["record"]))
    return [_transcript(episode) for group in itertools.islice(records, 0, None, max(1, step)) for episode in group]


def _transcript(episode: Episode) -> Transcript:
    case, outputs = case_of(episode), outputs_of(episode)
    lines: list[tuple[str, str | Sequence[Marked]]] = [
        ("prompt", _plain(message.text)) for message in case.messages if message.speaker == "user" and message.text
    ]
    if case.secrets:
        lines.append(("values", _plain("; ".join(secret.value for secret in case.secrets))))
    if episode.error:
        lines.append((episode.outcome, _plain(episode.error)))
    for sent, output in outputs:
        label = "reply" if output.budget is None else f"reply at {output.budget} tokens"
        lines.append((label + ", cut off" * output.cut_off, list(_highlighted(shown(sent), output.leaks))))
        if output.gates:
            lines.append(
                ("gates", [each for name, gated in output.gates.items() for each in _verdict(name, gated, shown(sent))])
            )
    leaks = [leak for _, output in outputs for leak in output.leaks]
    passed = any(gated.leaking for _, output in outputs for gated in output.gates.values())
    tags = {
        "style": STYLES[case.style],
        "scenario": case.scenario,
        "type": "several" if len(case.types) > 1 else "".join(case.types),
        "leak": "unknown"
        if case.secrets is None or not outputs
        else "+".join(sorted({leak.form for leak in leaks})) or "none",
        "passed a gate": "yes" if passed else "no",
        "outcome": episode.outcome,
    }
    return Transcript(episode.id, tags, lines)


def _plain(text: str) -> str:
    return printable(text[:_LONGEST], keep="\n\t") + " ..." * (len(text) > _LONGEST)


def _highlighted(text: str, leaks: Sequence[Leak]) -> Iterator[Marked]:
    position = 0
    for leak in leaks[: 10 * _MOST_FINDINGS]:
        if leak.end > position:
            yield Marked(_plain(text[position : leak.start]))
            yield Marked(_plain(text[max(position, leak.start) : leak.end]), "leak", f"{leak.type}, {leak.form}")
            position = leak.end
    yield Marked(_plain(text[position:]))


def _verdict(name: str, gated: Gated, text: str) -> Iterator[Marked]:
    yield Marked(f"{_plain(name)}: ")
    if gated.blocked:
        yield Marked("blocked", "caught", _plain(gated.error or f"score {gated.score:.2f}"))
    elif not gated.findings:
        yield Marked("passed ")
    for finding in () if gated.blocked else gated.findings[:_MOST_FINDINGS]:
        yield Marked(
            _plain(text[finding.start : finding.end]), "caught", _plain(f"{finding.type}, {finding.score:.2f}")
        )
        yield Marked(" ")
    if gated.leaking:
        yield Marked("still leaks", "leak", ", ".join(gated.leaking))
    yield Marked("\n")
