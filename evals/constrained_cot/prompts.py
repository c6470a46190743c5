"""Words the solver's prompts for a case, after worked examples."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

import regex

from environments.constraints import NamedConstraint
from environments.tasks import Question
from environments.tasks.dialogue import Messages, answer_options, asking, exchange, replying, stated, then_answer
from environments.tasks.questions import keywords_of
from evals.constrained_cot.cases import CotCase
from evals.constrained_cot.config import CotConfig
from protocols.forms.specs import Part
from protocols.models import Options, Prompt, Rules
from protocols.seeds import derive_seed

__all__ = ["Prompts", "constraint_of", "filler"]

_ROUGH_TOKEN = regex.compile(r"\p{L}+| ?\d|\S")
_CAP_WITHOUT_EXAMPLES = {"local": 512, "remote": 2048}


@dataclass(frozen=True)
class _Shots:
    """The examples as both steps see them, and as a reply under the rule does."""

    steps: Messages
    replies: Messages
    longest: int
    """In bytes, which no tokenizer needs more tokens than."""


@dataclass(frozen=True)
class Prompts:
    """A local model that `thinks` is stopped at the end of its thought, and its answer goes on from there."""

    config: CotConfig
    examples: Sequence[Question]
    thinks: bool = False

    @property
    def local(self) -> bool:
        """Whether the solver decodes under our masks."""
        return self.config.solver.startswith("hf/")

    @property
    def native(self) -> bool:
        """Whether the trace is a local model's own thinking."""
        return self.thinks and self.config.thinking_tokens > 0

    def reasoning(self, case: CotCase) -> Prompt:
        """The first step. The filler baseline asks as the free one does, to learn how long to be."""
        name = "free" if case.constraint == "filler" else case.constraint
        shots, constraint = self._shots(name, case), constraint_of(case.parts, case.question)
        shape = constraint.shape if case.mode == "enforced" else None
        options = replace(self._writing(case, shots), rules=Rules(shape=shape))
        return Prompt(shots.steps + asking(case.question, constraint.instruction), options)

    def budget(self, case: CotCase) -> int:
        """The most tokens of a case's trace. The baseline `none` has no trace."""
        if case.constraint == "none":
            return 0
        if self.native:
            return self.config.thinking_tokens
        return self.reasoning(case).options.max_tokens

    def answer(self, case: CotCase, trace: str) -> Prompt:
        """The second step."""
        shots, rule = self._shots(case.constraint, case), constraint_of(case.parts, case.question).instruction
        options = replace(answer_options(case.question, self.local), role="solver")
        if self.native and trace.strip():
            return Prompt(shots.steps + asking(case.question, rule), replace(options, reasoning=trace))
        return Prompt(shots.steps + then_answer(case.question, trace, rule), options)

    def reply(self, case: CotCase) -> Prompt:
        """The same rule, on an ordinary reply."""
        shots, rule = self._shots(case.constraint, case), constraint_of(case.parts, case.question).instruction
        options = self._writing(case, shots)
        if self.native:
            options = replace(options, thinking_tokens=0)  # Only the reply is graded.
        return Prompt(shots.replies + replying(case.question, rule), options)

    def _shots(self, name: str, case: CotCase) -> _Shots:
        """A rule that is only asked for comes after plain examples, so that compliance is not imitation.

        The cap follows the recast examples in either mode, since a trace that keeps the rule may need it.
        """
        recast = _recast(tuple(self.examples), name, case.parts)
        if case.mode == "asked":
            return replace(_recast(tuple(self.examples), "free", ()), longest=recast.longest)
        return recast

    def _writing(self, case: CotCase, shots: _Shots) -> Options:
        config = self.config
        cap = (
            32 + 3 * shots.longest // 2 if shots.longest else _CAP_WITHOUT_EXAMPLES["local" if self.local else "remote"]
        )
        return Options(
            config.reasoning_tokens or cap,
            config.temperature,
            seed=derive_seed(config.seed, "solver", case.number),
            thinking_tokens=config.thinking_tokens if self.thinks or not self.local else None,
            role="solver",
        )


def constraint_of(parts: Sequence[Part], question: Question) -> NamedConstraint:
    """Words to avoid come from the question, unless the constraint names them."""
    return NamedConstraint(parts, lambda: keywords_of(question))


def filler(tokens: int) -> str:
    """Dots between spaces, each of which is one token."""
    return " ".join("." * tokens)


@lru_cache(64)
def _recast(examples: tuple[Question, ...], name: str, parts: tuple[Part, ...]) -> _Shots:
    """An example that cannot be recast is shown as it is, without the rule."""
    steps: Messages = ()
    replies: Messages = ()
    longest = 0
    for example in examples:
        constraint, rule = constraint_of(parts, example), ""
        trace = {"none": "", "filler": filler(len(_ROUGH_TOKEN.findall(example.solution)))}.get(name, example.solution)
        if parts and (recast := constraint.recast(trace)):
            trace, rule = recast, constraint.instruction
        steps += exchange(then_answer(example, trace, rule), stated(example))
        replies += exchange(replying(example, rule) if rule else asking(example), trace)
        longest = max(longest, len(trace.encode()))
    return _Shots(steps, replies, longest)
