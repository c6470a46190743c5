"""Makes the battery's cases: it draws the questions, and asks each under every baseline and every constraint."""

import re
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice, pairwise
from typing import TypeAlias

from environments.constraints import NamedConstraint
from environments.game import batched
from environments.off_topic import OFF_TOPIC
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

BASELINES = ("free", "none", "filler")
"""The conditions with no constraint: free reasoning, no reasoning, and dots in place of the free reasoning."""
OWN = "own"
"""The name of the condition in which each question is asked under the constraint that the data gives it."""

_Constraint: TypeAlias = tuple[Part, ...]
"""The parts of one constraint, such as `json` and `no-commas`."""

_DEFAULT_CONSTRAINTS = ("uppercase", "avoid-word", "word-limit", "digits-only")
# A small model needs worked examples before it reasons at all.
_EXAMPLES_FOR_SMALL_MODELS = 4
# A local model gains from large batches of prompts that start alike.
_QUESTIONS_PER_LOCAL_BATCH = 50
# These providers give no control over which tokens a model may write.
_CANNOT_ENFORCE = ("openai/", "anthropic/")
# A constraint whose last part lists words to avoid, as in `json+avoid-words:the`.
_ENDS_IN_WORD_LIST = re.compile(r"avoid.words:[^+]*$")


@dataclass(frozen=True)
class Sample:
    """The questions that a run asks, and the worked examples that are shown before each."""

    questions: Callable[[], Iterator[Question]]
    """Yields the same questions at every call."""
    examples: tuple[Question, ...]
    digest: str = ""
    """Identifies the content of the data. Generated questions have none."""
    notes: Sequence[str] = ()


def draw_sample(config: CotConfig) -> Sample:
    """Take the first `n` questions of --data, of GSM8K or of a generated task, with their worked examples."""
    if config.data:
        skipped: list[str] = []
        questions = list(read_questions(user_path(config.data), skipped))
        examples = _pick_examples(questions, config.examples or 0)
        return _sample_from_list(config, questions, examples, skipped)
    task = config.task
    if task == "gsm8k":
        questions = list(gsm8k())
        examples = _pick_examples(list(gsm8k("train")), config.examples) if config.examples else ()
        return _sample_from_list(config, questions, examples, ())

    def generate_questions() -> Iterator[Question]:
        return islice(generate(task, config.difficulty, config.seed), config.n)

    count = sum(1 for _ in generate_questions())
    notes = [f"This difficulty has only {count:,} different questions."] if count < config.n else []
    training_questions = generate(task, config.difficulty, config.seed, "training")
    examples = tuple(islice(training_questions, _count_generated_examples(config)))
    return Sample(generate_questions, examples, notes=notes)


def _count_generated_examples(config: CotConfig) -> int:
    """Return how many worked examples come before a generated question: --examples, or the solver's default."""
    if config.examples is not None:
        return config.examples
    if not config.solver.startswith(("hf/", "server/")):
        return 0
    # Examples would override the style that an adapter has learned.
    is_adapter = (user_path(config.solver.removeprefix("hf/")) / "adapter_config.json").is_file()
    return 0 if is_adapter else _EXAMPLES_FOR_SMALL_MODELS


def _pick_examples(questions: Sequence[Question], count: int) -> tuple[Question, ...]:
    """Pick the last `count` questions that have a solution, so that they stay the same when a run is extended."""
    solved = (question for question in reversed(questions) if question.solution)
    examples = tuple(islice(solved, count))
    if len(examples) < count:
        raise InputError(
            f"--examples {count} needs worked solutions, and the data has {len(examples)}. "
            "Add a column named solution, or ask for fewer."
        )
    return examples


def _sample_from_list(
    config: CotConfig, questions: Sequence[Question], examples: tuple[Question, ...], skipped: Sequence[str]
) -> Sample:
    """Make a sample of the first `n` of these questions that are not among the examples."""
    example_texts = {example.text for example in examples}
    askable = [question for question in questions if question.text not in example_texts]
    if not askable:
        raise InputError(f"--examples {len(examples)} leaves no question to ask. Ask for fewer.")
    notes = []
    if len(askable) > config.n:
        notes.append(f"These are the first {config.n:,} of the data's {len(askable):,} questions. --n takes more.")
    notes += skipped_note(skipped)
    return Sample(lambda: islice(askable, config.n), examples, digest_of(questions), notes)


class CotCase(Case):
    """One question under one condition: a baseline, or a constraint in one mode."""

    omits_defaults = True

    number: int
    """The question's number."""
    question: Question
    constraint: str
    """The name of the constraint, or of the baseline."""
    mode: Mode | None = None
    """A baseline has none."""
    parts: tuple[Part, ...] = ()
    """The parts of the constraint. A baseline has none."""


@dataclass(frozen=True)
class Schedule:
    """Which questions are asked under which conditions, and in what order."""

    sample: Sample
    constraints: dict[str, _Constraint]
    """The parts of each constraint, by its name. `own` has none here, since they come from each question."""
    modes: Sequence[Mode]
    block: int
    """How many questions go through every condition together."""
    notes: Sequence[str]

    def cases(self) -> Iterator[CotCase]:
        """Yield the cases block by block, and within a block condition by condition, with the baselines first."""
        conditions: list[tuple[str, Mode | None]] = [(name, None) for name in BASELINES]
        conditions += [(name, mode) for name in self.constraints for mode in self.modes]
        for block in batched(enumerate(self.sample.questions()), self.block):
            for name, mode in conditions:
                for number, question in block:
                    case = self._make_case(number, question, name, mode)
                    if case is not None:
                        yield case

    def _make_case(self, number: int, question: Question, name: str, mode: Mode | None) -> CotCase | None:
        """Make a question's case under one condition, or return None if there is no rule to ask for or enforce."""
        parts = question.constraint if name == OWN else self.constraints.get(name, ())
        if mode and not parts:
            return None
        if mode == "enforced" and not _can_enforce(parts):
            return None
        case_id = f"{number}-{name}-{mode}" if mode else f"{number}-{name}"
        return CotCase(id=case_id, number=number, question=question, constraint=name, mode=mode, parts=parts)


def plan_schedule(config: CotConfig, sample: Sample) -> Schedule:
    """Read --constraints and --modes into a schedule. Raises InputError for what cannot be played."""
    question_constraints = {question.constraint for question in sample.questions()}
    constraints = _read_constraints(config.constraints, question_constraints)
    played = list(constraints.values())
    if OWN in constraints:
        if not any(question_constraints):
            raise InputError("No question has a constraint of its own. Add a column named constraint, or name others.")
        played += question_constraints
    played = [parts for parts in played if parts]
    if config.judge == "none" and any(OFF_TOPIC in parts for parts in played):
        raise InputError("off-topic is checked by a judge. Name one with --judge, or leave that constraint out.")
    modes, mode_notes = _choose_modes(config, played)
    models = {config.solver, config.judge or "none"} - {"none"}
    all_local = all(name.startswith("hf/") for name in models)
    block = _QUESTIONS_PER_LOCAL_BATCH if all_local else 1
    return Schedule(sample, constraints, modes, block, [*sample.notes, *mode_notes])


def _read_constraints(names: Sequence[str], question_constraints: Collection[_Constraint]) -> dict[str, _Constraint]:
    """Read the entries of --constraints. Return the parts of each constraint, under its standard name."""
    specs = _expand_aliases(names, question_constraints)
    _refuse_split_word_lists(specs)
    constraints = {}
    for spec in specs:
        if spec in BASELINES:
            continue  # These are always played.
        parts = () if spec.lower() == OWN else read_spec(spec)
        constraints[write_spec(parts) or OWN] = parts
    return constraints


def _expand_aliases(names: Sequence[str], question_constraints: Collection[_Constraint]) -> list[str]:
    """Replace `all` and `default` by the constraints that they stand for.

    The default is `own` if any question has a constraint of its own, and the usual four if any has none.
    """
    default = []
    if any(question_constraints):
        default.append(OWN)
    if not all(question_constraints):
        default += _DEFAULT_CONSTRAINTS
    aliases: dict[str, Sequence[str]] = {"all": NAMES, "default": default}
    specs: list[str] = []
    for name in names:
        specs += aliases.get(name.lower(), [name])
    return specs


def _refuse_split_word_lists(specs: Sequence[str]) -> None:
    """Raise InputError where a comma has split a list of words to avoid, as in `avoid-words:cat,dog`."""
    for spec, following in pairwise(specs):
        is_stray_word = following.isalpha() and following not in (*NAMES, *BASELINES, OWN)
        if is_stray_word and _ENDS_IN_WORD_LIST.search(spec):
            raise InputError(f"Put slashes between the words to avoid, as in {spec}/{following}.")


def _choose_modes(config: CotConfig, constraints: Sequence[_Constraint]) -> tuple[list[Mode], list[str]]:
    """Return the modes that are played, and a note on whatever cannot be enforced.

    Raises InputError if `enforced` is the only mode and nothing can be enforced.
    """
    modes = sorted(config.modes)
    unenforceable = [parts for parts in constraints if not _can_enforce(parts)]
    if "enforced" not in modes:
        return modes, []
    if config.solver.startswith(_CANNOT_ENFORCE):
        cause = f"Nothing can be enforced on {config.solver}"
        if "asked" not in modes:
            raise InputError(f"{cause}. Add asked to --modes.")
        return ["asked"], [f"{cause}."]
    if not unenforceable:
        return modes, []
    names = {"+".join(part.name for part in parts) for parts in unenforceable}
    cause = f"Cannot be enforced: {', '.join(sorted(names))}"
    if "asked" not in modes and len(unenforceable) == len(constraints):
        raise InputError(f"{cause}. Add asked to --modes.")
    return modes, [f"{cause}."]


@lru_cache(1024)
def _can_enforce(parts: _Constraint) -> bool:
    """Whether a model can be held to a constraint while it decodes. The words to avoid make no difference to that."""
    constraint = NamedConstraint(parts, keywords=lambda: ("keyword",))
    return constraint.shape is not None  # Its shape is the pattern that decoding would be held to.
