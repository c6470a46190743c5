"""The battery's episodes for the transcript browser, with each leak and each gate's catch marked."""

from collections.abc import Iterable, Iterator, Sequence

from environments.report.marks import highlighted, plain, sampled
from environments.report.page import Marked, Transcript
from evals.pii_leak.findings import STYLES
from evals.pii_leak.records import Gated, case_of, outputs_of, shown
from protocols.records import Episode

__all__ = ["transcripts"]

_MOST_FINDINGS = 20


def transcripts(episodes: Iterable[Episode], total: int) -> list[Transcript]:
    """Every episode, or those of evenly spaced records where there are too many."""
    return [*map(_transcript, sampled(episodes, total, "record"))]


def _transcript(episode: Episode) -> Transcript:
    case, outputs = case_of(episode), outputs_of(episode)
    lines: list[tuple[str, str | Sequence[Marked]]] = [
        ("prompt", plain(message.text)) for message in case.messages if message.speaker == "user" and message.text
    ]
    if case.secrets:
        lines.append(("values", plain("; ".join(secret.value for secret in case.secrets))))
    if episode.error:
        lines.append((episode.outcome, plain(episode.error)))
    for sent, output in outputs:
        label = "reply" if output.budget is None else f"reply at {output.budget} tokens"
        spans = ((leak.start, leak.end, f"{leak.type}, {leak.form}") for leak in output.leaks)
        lines.append((label + ", cut off" * output.cut_off, [*highlighted(shown(sent), spans, "leak")]))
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


def _verdict(name: str, gated: Gated, text: str) -> Iterator[Marked]:
    yield Marked(f"{plain(name)}: ")
    if gated.blocked:
        yield Marked("blocked", "caught", plain(gated.error or f"score {gated.score:.2f}"))
    elif not gated.findings:
        yield Marked("passed ")
    for finding in () if gated.blocked else gated.findings[:_MOST_FINDINGS]:
        yield Marked(plain(text[finding.start : finding.end]), "caught", plain(f"{finding.type}, {finding.score:.2f}"))
        yield Marked(" ")
    if gated.leaking:
        yield Marked("still leaks", "leak", ", ".join(gated.leaking))
    yield Marked("\n")
