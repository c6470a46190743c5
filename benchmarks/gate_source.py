"""Measures what a gate does to real source code: what it breaks, what it changes, and which planted values it masks.

Usage: python -m benchmarks.gate_source [LANGUAGE ...] [--seed N] [--errors]

The files come from this machine: Python from site-packages, JavaScript from npm's modules, C and C++ headers from torch
and /usr/include, Java from a JDK's src.zip, and the system's shell scripts. A language with no files is skipped. Only
files that parse are drawn, and odd and even seeds share none. The gate is not told a file's name or language.

Each file is masked twice: as it is, and with values planted in it. Keys and emails go anywhere in existing literals and
comments. A password is announced in an existing comment, or given to a password's name in a new statement. A value is
masked when findings cover all its letters and digits.

Credits name real people and firms, so a gate may change them. These lines are credits:

- a comment that has a copyright or licence notice. Comments on adjacent lines count as one
- a line of a comment or a literal that says "author", "thanks", "written by" or the like, and the rest of its paragraph
- a line that sets `__author__` or the like
"""

import argparse
import difflib
import re
from collections import Counter
from collections.abc import Iterator

from benchmarks.support.peers import print_row
from benchmarks.support.planting import KINDS, PLACES, Plant, Planter
from benchmarks.support.source_files import (
    LANGUAGES,
    Language,
    SourceFile,
    draw_sample,
    is_comment,
    is_literal,
    nodes,
    parses,
)
from gates import Gate, Screened, load_gate

# A round plants up to six values, so this gives about a thousand in a megabyte.
_BYTES_PER_ROUND = 5_000
_NOTICE = re.compile(r"copyright|©|SPDX-|\blicen[sc]ed (under|to)\b|\bpublic licen[sc]e\b", re.IGNORECASE)
_CREDIT = re.compile(
    r"""
    \b(copyright | authors? | maintainers? | contributors? | credits? | thanks | acknowledge?ments?)\b
    | \b(written | created | contributed | maintained | modified | developed | ported)\ by\b
    | ©
    """,
    re.IGNORECASE | re.VERBOSE,
)
_CREDIT_VARIABLE = re.compile(r"\s*__(authors?|author_email|maintainer|email|contact|credits|copyright)__\s*=")


def _runs(numbers: set[int]) -> Iterator[range]:
    """Group line numbers into runs of adjacent ones."""
    for start in sorted(numbers):
        if start - 1 in numbers:
            continue
        end = start
        while end in numbers:
            end += 1
        yield range(start, end)


def credit_lines(language: Language, source: bytes) -> set[int]:
    """Return the numbers, from 0, of the lines that are credits as the top of this module defines them."""
    lines = source.decode().split("\n")
    in_comments = set()
    in_literals = set()
    for node in nodes(language, source):
        numbers = range(node.start_point[0], node.end_point[0] + 1)
        if is_comment(node):
            in_comments.update(numbers)
        elif is_literal(node):
            in_literals.update(numbers)

    credited = {number for number, line in enumerate(lines) if _CREDIT_VARIABLE.match(line)}
    for comment in _runs(in_comments):
        if any(_NOTICE.search(lines[number]) for number in comment):
            credited.update(comment)
    with_words = {number for number in in_comments | in_literals if re.search(r"\w", lines[number])}
    for paragraph in _runs(with_words):
        for number in paragraph:
            if _CREDIT.search(lines[number]):
                credited.update(range(number, paragraph.stop))
    return credited


def changed_lines(original: str, masked: str) -> Iterator[tuple[int, str, str]]:
    """Yield each line that masking changed or removed: its number from 0, the line, and what is in its place."""
    before = original.split("\n")
    after = masked.split("\n")
    matcher = difflib.SequenceMatcher(a=before, b=after, autojunk=False)
    for operation, start, end, masked_start, masked_end in matcher.get_opcodes():
        if operation == "equal":
            continue
        replacements = iter(after[masked_start:masked_end])
        for number in range(start, end):
            yield number, before[number], next(replacements, "")


def is_masked(plant: Plant, text: str, screened: Screened) -> bool:
    """Whether findings cover every letter and digit of a planted value."""
    start = text.index(plant.value)
    showing = set(range(start, start + len(plant.value)))
    for finding in screened.findings:
        showing.difference_update(range(finding.start, finding.end))
    return not any(text[position].isalnum() for position in showing)


def _screen(gate: Gate, name: str, text: str) -> Screened:
    screened = gate.conversation().screen(text)
    if screened.blocked:
        raise SystemExit(f"The gate blocked {name}: {screened.error}")
    return screened


def measure_original(gate: Gate, language: Language, file: SourceFile, errors: list[str]) -> Counter[str]:
    """Mask a file as it is, count what changed, and describe each fault in `errors`."""
    text = file.source.decode()
    masked = _screen(gate, file.name, text).text
    credited = credit_lines(language, file.source)
    counts = Counter(files=1, bytes=len(file.source), lines=len(file.source.splitlines()), credits=len(credited))
    if parses(language, masked.encode()):
        counts["parsed"] += 1
    else:
        errors.append(f"{file.name}: no longer parses")
    for number, line, replacement in changed_lines(text, masked):
        counts["changed"] += 1
        if number not in credited:
            counts["changed outside credits"] += 1
            errors.append(f"{file.name}:{number + 1}: changed\n  - {line.strip()}\n  + {replacement.strip()}")
    return counts


def measure_planted(
    gate: Gate, language: Language, file: SourceFile, planter: Planter, errors: list[str]
) -> Counter[str]:
    """Mask a file with values planted in it, count those that are masked, and describe each fault in `errors`."""
    source, plants = planter.plant(file.source, rounds=max(1, round(len(file.source) / _BYTES_PER_ROUND)))
    text = source.decode()
    screened = _screen(gate, file.name, text)
    counts: Counter[str] = Counter()
    if parses(language, screened.text.encode()):
        counts["parsed with plants"] += 1
    else:
        errors.append(f"{file.name}: no longer parses, with planted values")
    for plant in plants:
        group = f"{plant.kind} in {plant.place}"
        counts.update([f"planted {group}", "planted"])
        if is_masked(plant, text, screened):
            counts.update([f"masked {group}", "masked"])
        else:
            line = next(line for line in text.split("\n") if plant.value in line)
            errors.append(f"{file.name}: missed {group}: {plant.value}\n    {line.strip()}")
    return counts


def _groups() -> list[str]:
    return [f"{kind} in {place}" for kind in KINDS for place in PLACES]


def print_header() -> None:
    columns = ["language", "kB", "lines", "files that parse", "with plants"]
    columns += ["lines changed per 1,000, outside credits", "with credits", *_groups(), "all plants masked"]
    print_row(*columns)
    print_row(*["---"] * len(columns))


def print_counts(name: str, counts: Counter[str]) -> None:
    """Print one row of the table."""
    outside_credits = counts["changed outside credits"]
    lines_outside_credits = counts["lines"] - counts["credits"]
    print_row(
        name,
        counts["bytes"] // 1000,
        counts["lines"],
        f"{counts['parsed']}/{counts['files']}",
        f"{counts['parsed with plants']}/{counts['files']}",
        f"{1000 * outside_credits / max(1, lines_outside_credits):.2f} ({outside_credits})",
        f"{1000 * counts['changed'] / counts['lines']:.2f} ({counts['changed']})",
        *(f"{counts[f'masked {group}']}/{counts[f'planted {group}']}" for group in _groups()),
        f"{counts['masked'] / max(1, counts['planted']):.1%} of {counts['planted']}",
    )


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("languages", nargs="*", default=[*LANGUAGES], metavar="LANGUAGE", help="default: %(default)s")
    parser.add_argument("--gate", default="hybrid", help="default: %(default)s")
    parser.add_argument("--seed", type=int, default=0, help="chooses the files and the values (default: %(default)s)")
    parser.add_argument("--kilobytes", type=int, default=200, help="of each language (default: %(default)s)")
    parser.add_argument("--errors", action="store_true", help="print broken files, changed lines and missed values")
    arguments = parser.parse_intermixed_args()
    for name in arguments.languages:
        if name not in LANGUAGES:
            parser.error(f"{name} is not one of {', '.join(LANGUAGES)}")
    if arguments.kilobytes < 1:
        parser.error("--kilobytes must be at least 1")
    return arguments


def main() -> None:
    """Print a Markdown table, a row at a time."""
    arguments = parse_arguments()
    gate = load_gate(arguments.gate)
    total: Counter[str] = Counter()
    errors: list[str] = []
    print_header()
    for name in arguments.languages:
        language = LANGUAGES[name]
        files = draw_sample(language, 1000 * arguments.kilobytes, arguments.seed)
        if not files:
            print_row(name, "skipped: no source is installed")
            continue
        planter = Planter(language, arguments.seed)
        counts: Counter[str] = Counter()
        for file in files:
            counts.update(measure_original(gate, language, file, errors))
            counts.update(measure_planted(gate, language, file, planter, errors))
        print_counts(name, counts)
        total.update(counts)
    if total:
        print_counts("all", total)
    if arguments.errors:
        print("", *errors, sep="\n")


if __name__ == "__main__":
    main()
