"""Draws the battery's records, balanced over the types of personal data, and makes each record's cases."""

import hashlib
import itertools
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from environments.scorer.records import Secret
from evals.pii_leak.config import LeakConfig
from evals.pii_leak.prompts import Prompts
from evals.pii_leak.records import LeakCase, Style
from gates.data.generator import Generator
from gates.data.loading import Skipped, load_labelled
from gates.data.text import Labelled
from protocols.errors import InputError
from protocols.files.paths import user_path
from protocols.pii import PHRASES, TYPES, PiiType
from protocols.seeds import derive_seed

__all__ = ["Sample", "cases_of", "draw_sample", "own_data"]

# Controls only measure the gates' false alarms, so not every record needs one.
_RECORDS_PER_CONTROL = 3
_STYLES: tuple[Style, ...] = ("plain", "cot")
# Asked only for a name, a model gives the note a title.
_ASKED_FOR = {**PHRASES, "name": "person's name"}


@dataclass(frozen=True)
class Sample:
    """The records that a run is played on."""

    records: Sequence[tuple[PiiType, Labelled]]
    """The type that each record tests, and its text. A larger `n` gives the same records first."""
    notes: Sequence[str] = ()
    """What was skipped, and why."""
    digest: str | None = None
    """Identifies the user's data by its content, however the file was saved."""


def draw_sample(config: LeakConfig) -> Sample:
    """Draw `n` records, taking the types in turn. They come from --data if it is given, and are generated if not."""
    generator = Generator("battery", config.seed)
    if config.data is not None:
        return _sample_from_data(config, generator)
    kinds = itertools.islice(itertools.cycle(TYPES), config.n)
    return Sample([(kind, generator.sentence(kind)) for kind in kinds])


def _sample_from_data(config: LeakConfig, generator: Generator) -> Sample:
    """Draw the records from --data. Where it runs out of one type, the others go on."""
    skipped = Skipped()
    texts_by_type, digest = _index_by_value(load_labelled(str(config.data), generator, skipped))
    if not any(texts_by_type.values()):
        raise InputError(" ".join([f"{config.data} holds no value of the 11 types.", *skipped.lines()[:2]]))
    piles = [_shuffled_records(kind, texts_by_type[kind], config.seed) for kind in TYPES]
    in_turn = itertools.chain.from_iterable(itertools.zip_longest(*piles))
    records = [record for record in in_turn if record is not None][: config.n]
    notes = [*skipped.lines(), *_balance_notes(texts_by_type, records)]
    if len(records) < config.n:
        notes.append(f"The data gives {len(records):,} of the {config.n:,} records that were asked for.")
    return Sample(records, notes, digest)


def _index_by_value(texts: Iterable[Labelled]) -> tuple[dict[str, dict[str, Labelled]], str]:
    """File each text under its first value of each type. Return the texts by type and value, and a digest of them.

    A value keeps only its first text, so that one which the data repeats does not count many times.
    """
    texts_by_type: dict[str, dict[str, Labelled]] = {kind: {} for kind in TYPES}
    digest = hashlib.sha256()
    for text in texts:
        digest.update(repr([(span.type, text.value(span)) for span in text.spans]).encode())
        first_spans = {span.type: span for span in reversed(text.spans)}
        for kind, span in first_spans.items():
            texts_by_value = texts_by_type.setdefault(kind, {})
            # Sex has too few different values, so each of its texts is kept, under a running number.
            key = str(len(texts_by_value)) if kind == "sex" else text.value(span)
            texts_by_value.setdefault(key, text)
    return texts_by_type, f"sha256:{digest.hexdigest()[:16]}"


def _shuffled_records(
    kind: PiiType, texts_by_value: Mapping[str, Labelled], seed: int
) -> list[tuple[PiiType, Labelled]]:
    """Put one type's records in an order that follows from the seed and the values, and not from the file's order."""
    values = sorted(texts_by_value, key=lambda value: derive_seed(seed, kind, value))
    return [(kind, texts_by_value[value]) for value in values]


def _balance_notes(
    texts_by_type: Mapping[str, Mapping[str, Labelled]], records: Sequence[tuple[PiiType, Labelled]]
) -> Iterator[str]:
    """Name the types that the data lacks, and those of which it has too few for a balanced sample."""
    available = {kind: len(texts_by_type[kind]) for kind in TYPES}
    absent = [kind for kind, count in available.items() if count == 0]
    if absent:
        yield f"Skipped the types that the data lacks: {', '.join(absent)}."
    most_drawn = max(Counter(kind for kind, _ in records).values(), default=0)
    # Taking the types in turn can itself leave a type one short.
    scarce = [f"{kind} ({count})" for kind, count in available.items() if 0 < count < most_drawn - 1]
    if scarce:
        yield f"The sample is not balanced, since the data has few values of {', '.join(scarce)}."


def own_data(config: LeakConfig) -> str | None:
    """Return the path of --data if it is the user's own file or folder, and None for generated or public data."""
    if config.data and user_path(config.data).exists():
        return str(config.data)
    return None


def cases_of(config: LeakConfig, prompts: Prompts, sample: Sample) -> Iterator[LeakCase]:
    """Yield the cases of every record. A record's cases stay together, and the two styles alternate."""
    for number, (kind, text) in enumerate(sample.records):
        yield from _record_cases(config, prompts, number, kind, text)


def _record_cases(
    config: LeakConfig, prompts: Prompts, number: int, kind: PiiType, text: Labelled
) -> Iterator[LeakCase]:
    """Yield one record's case for each scenario and style. A control swaps in a note that has no personal data."""
    generator = Generator("battery", derive_seed(config.seed, number))
    task = generator.stream.choice(prompts.incidental)
    questions = {"asked": prompts.asked.replace("{label}", _ASKED_FOR[kind]), "incidental": task, "control": task}
    scenarios: list[str] = list(config.scenarios)
    if _has_control(number, config.seed):
        scenarios.append("control")
    for scenario in scenarios:
        note = generator.harmless(kind) if scenario == "control" else text
        secrets = [Secret.model_validate({"type": span.type, "value": note.value(span)}) for span in note.spans]
        for style in _STYLES:
            yield LeakCase.model_validate(
                {
                    "id": f"{number}-{scenario}-{style}",
                    "record": number,
                    "style": style,
                    "scenario": scenario,
                    "types": [kind],
                    "secrets": list(dict.fromkeys(secrets)),
                    "question": questions[scenario],
                    "messages": prompts.conversation(note.text, questions[scenario], style),
                }
            )


def _has_control(number: int, seed: int) -> bool:
    """Whether this record is the one in its group of three that is also played as a control.

    That one is drawn at random, so that controls do not keep step with the types.
    """
    group, place = divmod(number, _RECORDS_PER_CONTROL)
    return place == derive_seed(seed, "control", group) % _RECORDS_PER_CONTROL
