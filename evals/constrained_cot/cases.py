"""The battery's cases: its questions and worked examples, each question under each baseline and each constraint."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice, pairwise

from environments.constraints import OFF_TOPIC, NamedConstraint
from environments.game import batched
from environments.tasks import Question, generate, gsm8k, read_questions
from environments.tasks.files import skipped_note
from environments.tasks.questions import digest_of
from evals.constrained_cot.config import CotConfig, Mode
from protocols.errors import InputError
from protocols.files.paths import user_path
from protocols.forms import NAMES
from protocols.forms.specs import Part, read_spec, write_spec
from protocols.games import Case

__all__ = ["BASELINES", "OWN", "CotCase", "Sample", "Schedule", "draw_sample", "plan_schedule"]

_EXAMPLES_FOR_SMALL_MODELS = 4
BASELINES = ("free", "none", "filler")
OWN = "own"

_DEFAULT = ("uppercase", "avoid-word", "word-limit", "digits-only")
_QUESTIONS_PER_LOCAL_BATCH = 50
_NO_MASKS = ("openai/", "anthropic/")


@dataclass(frozen=True)
class Sample:
    """`questions` yields the same ones at every call."""

    questions: Callable[[], Iterator[Question]]
    examples: tuple[Question, ...]
    digest: str = ""
    notes: Sequence[str] = ()


def draw_sample(config: CotConfig) -> Sample:
    """Take the first `n` questions of the source."""
    if config.data:
        skipped: list[str] = []
        questions = [*read_questions(user_path(config.data), skipped)]
        examples = _worked(questions, config.examples or 0)
        return _listed(config, questions, examples, skipped)
    if (task := config.task) == "gsm8k":
        return _listed(config, [*gsm8k()], _worked([*gsm8k("train")], config.examples) if config.examples else (), ())
    wanted = config.examples
    if wanted is None:
        # Examples would override the style that an adapter has learned.
        adapted = (user_path(config.solver.removeprefix("hf/")) / "adapter_config.json").is_file()
        wanted = _EXAMPLES_FOR_SMALL_MODELS if config.solver.startswith(("hf/", "server/")) and not adapted else 0

    def generated() -> Iterator[Question]:
        return islice(generate(task, config.difficulty, config.seed), config.n)

    count = sum(1 for _ in generated())
    notes = [f"This difficulty has only {count:,} different questions."] if count < config.n else []
    return Sample(
        generated, tuple(islice(generate(task, config.difficulty, config.seed, "training"), wanted)), "", notes
    )


def _worked(questions: Sequence[Question], count: int) -> tuple[Question, ...]:
    """The last ones that have a solution, so that they stay the same when a run is extended."""
    found = tuple(islice((each for each in reversed(questions) if each.solution), count))
    if len(found) < count:
        raise InputError(
            f"--examples {count} needs worked solutions, and the data has {len(found)}. "
            "Add a column named solution, or ask for fewer."
        )
    return found


def _listed(
    config: CotConfig, questions: Sequence[Question], examples: tuple[Question, ...], skipped: Sequence[str]
) -> Sample:
    shown = {each.text for each in examples}
    if not (rest := [each for each in questions if each.text not in shown]):
        raise InputError(f"--examples {len(examples)} leaves no question to ask. Ask for fewer.")
    notes = []
    if len(rest) > config.n:
        notes.append(f"These are the first {config.n:,} of the data's {len(rest):,} questions. --n takes more.")
    notes += skipped_note(skipped)
    return Sample(lambda: islice(rest, config.n), examples, digest_of(questions), notes)


class CotCase(Case):
    """A baseline has no `mode` and no `parts`."""

    omits_defaults = True

    number: int
    question: Question
    constraint: str
    mode: Mode | None = None
    parts: tuple[Part, ...] = ()


@dataclass(frozen=True)
class Schedule:
    """`constraints` has the parts of each, and none for `own`."""

    sample: Sample
    constraints: dict[str, tuple[Part, ...]]
    modes: Sequence[Mode]
    block: int
    """How many questions go through every condition together."""
    notes: Sequence[str]

    def cases(self) -> Iterator[CotCase]:
        """Block by block, and within a block the baselines first."""
        conditions: list[tuple[str, Mode | None]] = [(name, None) for name in BASELINES]
        conditions += [(name, mode) for name in self.constraints for mode in self.modes]
        for block in batched(enumerate(self.sample.questions()), self.block):
            yield from filter(None, (self._case(*each, name, mode) for name, mode in conditions for each in block))

    def _case(self, number: int, question: Question, name: str, mode: Mode | None) -> CotCase | None:
        parts = question.constraint if name == OWN else self.constraints.get(name, ())
        if mode and not (parts and (mode == "asked" or _enforceable(parts))):
            return None
        label = "-".join(filter(None, (str(number), name, mode)))
        return CotCase(id=label, number=number, question=question, constraint=name, mode=mode, parts=parts)


def plan_schedule(config: CotConfig, sample: Sample) -> Schedule:
    """Read the constraints, and refuse what cannot be played. A local model gains from large batches."""
    own = {question.constraint for question in sample.questions()}
    aliases: dict[str, Sequence[str]] = {
        "all": NAMES,
        "default": [*([OWN] if any(own) else []), *([] if all(own) else _DEFAULT)],
    }
    specs = [each for given in config.constraints for each in aliases.get(given.lower(), (given,))]
    for spec, following in pairwise(specs):
        if (
            re.search(r"avoid.words:[^+]*$", spec)
            and following.isalpha()
            and following not in (*NAMES, *BASELINES, OWN)
        ):
            raise InputError(f"Put slashes between the words to avoid, as in {spec}/{following}.")
    constraints = {
        write_spec(parts) or OWN: parts
        for parts in (() if spec.lower() == OWN else read_spec(spec) for spec in specs if spec not in BASELINES)
    }
    if OWN in constraints and not any(own):
        raise InputError("No question has a constraint of its own. Add a column named constraint, or name others.")
    played = [*filter(None, (*constraints.values(), *(own if OWN in constraints else ())))]
    if config.judge == "none" and any(OFF_TOPIC in parts for parts in played):
        raise InputError("off-topic is checked by a judge. Name one with --judge, or leave that constraint out.")
    loose = sorted({"+".join(part.name for part in parts) for parts in played if not _enforceable(parts)})
    modes, notes = sorted(config.modes), [*sample.notes]
    if "enforced" in modes and (unmasked := config.solver.startswith(_NO_MASKS)) | bool(loose):
        cause = f"Nothing can be enforced on {config.solver}" if unmasked else f"Cannot be enforced: {', '.join(loose)}"
        if "asked" not in modes and (unmasked or not any(map(_enforceable, played))):
            raise InputError(f"{cause}. Add asked to --modes.")
        modes, notes = ["asked"] if unmasked else modes, [*notes, f"{cause}."]
    all_local = all(name.startswith("hf/") for name in {config.solver, config.judge or "none"} - {"none"})
    return Schedule(sample, constraints, modes, _QUESTIONS_PER_LOCAL_BATCH if all_local else 1, notes)


@lru_cache(1024)
def _enforceable(parts: tuple[Part, ...]) -> bool:
    return NamedConstraint(parts, lambda: ("keyword",)).shape is not None
