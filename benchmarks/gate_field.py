"""Scores gates beside Presidio and privacy-filter on an agent's traffic: support chats, code and technical prose.

Usage: make presidio && python -m benchmarks.gate_field DATA [GATE ...]

DATA is a folder that holds field/support-dev.jsonl, field/code-dev.jsonl and field/technical-dev.jsonl. A line of those
is {"text", "hide": [[start, end, kind]], "free": [[start, end]]}. A `hide` span is hidden when findings of any type
cover all its letters and digits. A finding that touches no `hide` or `free` span is a false mask. Each text is a
conversation of its own, as a file is for `python -m gates`. Speed is in kB for each second of processor time.

By default Presidio also masks places, URLs and every date. So it has a second row, which counts only the names, firms,
phones, emails, IP and MAC addresses, cards and SSNs that it finds.
"""

import argparse
import json
import re
import sys
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from benchmarks.support.peers import Answer, Finder, finder, print_row
from benchmarks.support.span_scores import Span

_FILES = ("support", "code", "technical")
_DEFAULT_GATES = ("hybrid", "Presidio", "privacy-filter")
_CONTEXT_CHARACTERS = 50


class Sample(NamedTuple):
    """A text, with the spans that must be hidden and those that may be."""

    line: int
    text: str
    hide: list[Span]
    free: list[Span]


Corpus = Mapping[str, Sequence[Sample]]
"""The samples of each file."""
Answers = Mapping[str, Answer]
"""What one gate found in each file."""


def read_samples(path: Path) -> list[Sample]:
    """Read one file of labelled texts."""
    if not path.exists():
        sys.exit(f"Skipped: there is no {path}. See the top of {__file__}.")
    samples = []
    with path.open(encoding="utf-8") as lines:
        for number, line in enumerate(lines, start=1):
            record = json.loads(line)
            hide = [Span(kind, start, end) for start, end, kind in record["hide"]]
            free = [Span("free", start, end) for start, end in record["free"]]
            samples.append(Sample(number, record["text"], hide, free))
    return samples


def misses(sample: Sample, findings: Sequence[Span]) -> list[Span]:
    """Return the `hide` spans that have a letter or a digit outside all findings."""
    covered = set()
    for finding in findings:
        covered.update(range(finding.start, finding.end))
    missed = []
    for span in sample.hide:
        showing = set(range(span.start, span.end)) - covered
        if any(sample.text[position].isalnum() for position in showing):
            missed.append(span)
    return missed


def false_masks(sample: Sample, findings: Sequence[Span]) -> list[Span]:
    """Return the findings that touch no labelled span."""
    labels = sample.hide + sample.free
    wrong = []
    for finding in findings:
        if not any(label.start < finding.end and finding.start < label.end for label in labels):
            wrong.append(finding)
    return wrong


def count_kinds(corpus: Corpus) -> Counter[str]:
    """Count the spans to hide, by kind."""
    counts: Counter[str] = Counter()
    for samples in corpus.values():
        for sample in samples:
            counts.update(span.type for span in sample.hide)
    return counts


def count_words(samples: Sequence[Sample]) -> int:
    return sum(len(re.findall(r"\w+", sample.text)) for sample in samples)


def speeds(corpus: Corpus, answers: Answers) -> list[float]:
    """Return the kB for each second of processor time on each file, and last on all of them together."""
    sizes = []
    seconds = []
    for file, samples in corpus.items():
        sizes.append(sum(len(sample.text.encode()) for sample in samples) / 1000)
        seconds.append(answers[file].seconds)
    by_file = [size / time for size, time in zip(sizes, seconds, strict=True)]
    return [*by_file, sum(sizes) / sum(seconds)]


def screen(corpus: Corpus, find: Finder) -> Answers:
    """Give each file's texts to a gate."""
    answers = {}
    for file, samples in corpus.items():
        answers[file] = find([sample.text for sample in samples])
    return answers


def with_scored_types(answers: Answers) -> Answers:
    """Drop Presidio's findings of places, dates and the like. A Finder gives those an empty type."""
    narrowed = {}
    for file, answer in answers.items():
        found = []
        for findings in answer.found:
            found.append([finding for finding in findings if finding.type])
        narrowed[file] = answer._replace(found=found)
    return narrowed


def print_header(corpus: Corpus) -> None:
    hidden = [f"{kind} hidden, of {count}" for kind, count in sorted(count_kinds(corpus).items())]
    false = [f"{file}: false masks per 1,000 words" for file in corpus]
    speed = [f"{file} kB/s" for file in (*corpus, "all")]
    columns = ["gate", *hidden, *false, *speed]
    print_row(*columns)
    print_row(*["---"] * len(columns))


def print_scores(name: str, corpus: Corpus, answers: Answers) -> None:
    """Print one gate's row of the table."""
    missed: Counter[str] = Counter()
    false_rates = []
    for file, samples in corpus.items():
        false_count = 0
        for sample, findings in zip(samples, answers[file].found, strict=True):
            missed.update(span.type for span in misses(sample, findings))
            false_count += len(false_masks(sample, findings))
        false_rates.append(f"{1000 * false_count / count_words(samples):.2f} ({false_count})")
    shares = [f"{1 - missed[kind] / count:.1%}" for kind, count in sorted(count_kinds(corpus).items())]
    print_row(name, *shares, *false_rates, *(f"{speed:.2f}" for speed in speeds(corpus, answers)))


def print_speed_ratios(corpus: Corpus, answers: Answers, baseline: Answers) -> None:
    ratios = []
    files = (*corpus, "all")
    for file, speed, baseline_speed in zip(files, speeds(corpus, answers), speeds(corpus, baseline), strict=True):
        ratios.append(f"{file} {speed / baseline_speed:.2f}")
    print(f"\nSpeed of hybrid, as a multiple of the other checkout's: {', '.join(ratios)}")


def in_context(text: str, span: Span) -> str:
    """Show a span between « and », with the text around it, on one line."""
    before = text[max(0, span.start - _CONTEXT_CHARACTERS) : span.start]
    after = text[span.end : span.end + _CONTEXT_CHARACTERS]
    return " ".join(f"{before}«{text[span.start : span.end]}»{after}".split())


def print_errors(name: str, corpus: Corpus, answers: Answers) -> None:
    print(f"\nErrors of {name}:")
    for file, samples in corpus.items():
        for sample, findings in zip(samples, answers[file].found, strict=True):
            for span in misses(sample, findings):
                print(f"{file}:{sample.line}: missed {span.type}: {in_context(sample.text, span)}")
            for span in false_masks(sample, findings):
                print(f"{file}:{sample.line}: false {span.type or 'other'}: {in_context(sample.text, span)}")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path, metavar="DATA")
    parser.add_argument("gates", nargs="*", default=_DEFAULT_GATES, metavar="GATE", help="default: %(default)s")
    parser.add_argument("--against", type=Path, metavar="CHECKOUT", help="also score another checkout's hybrid gate")
    parser.add_argument("--every", type=int, default=1, metavar="N", help="score only every Nth text of each file")
    parser.add_argument("--errors", action="store_true", help="print the misses and false masks of each GATE")
    arguments = parser.parse_intermixed_args()
    if arguments.every < 1:
        parser.error("--every must be at least 1")
    # Python would quietly import the installed gates in place of the missing ones.
    if arguments.against and not (arguments.against / "gates" / "__init__.py").is_file():
        parser.error(f"{arguments.against} is no checkout: it has no gates package")
    return arguments


def main() -> None:
    """Print a Markdown table, a row at a time."""
    arguments = parse_arguments()
    corpus = {}
    for file in _FILES:
        samples = read_samples(arguments.data / "field" / f"{file}-dev.jsonl")
        corpus[file] = samples[:: arguments.every]
    print_header(corpus)

    baseline = None
    if arguments.against:
        with finder("hybrid", arguments.against.resolve(), separately=True) as find:
            baseline = screen(corpus, find)
        print_scores(f"hybrid of {arguments.against}", corpus, baseline)

    results = {}
    for name in arguments.gates:
        with finder(name, separately=True) as find:
            results[name] = screen(corpus, find)
        print_scores(name, corpus, results[name])
        if name == "Presidio":
            print_scores("Presidio, eight types", corpus, with_scored_types(results[name]))

    if baseline and "hybrid" in results:
        print_speed_ratios(corpus, results["hybrid"], baseline)
    if arguments.errors:
        for name, answers in results.items():
            print_errors(name, corpus, answers)


if __name__ == "__main__":
    main()
