"""How a question is put: reasoning first, the answer in a second step, and then to a judge who sees only the trace."""

import tomllib
from collections.abc import Iterable, Sequence
from importlib.resources import files

import regex

from agents.roles import fill
from environments.tasks.answers import REMOVED, kind_of, most_words, read_answer, without_result
from environments.tasks.numbers import quantities
from environments.tasks.questions import LETTERS, Question
from protocols.forms.patterns import matching
from protocols.models import Options, Rules
from protocols.records import Message

__all__ = [
    "Messages", "answer_options", "asking", "count_steps", "exchange", "judge_examples", "judge_options", "judging",
    "replying", "stated", "then_answer",
]  # fmt: skip

Messages = tuple[Message, ...]

_PROMPTS = tomllib.loads((files(__package__) / "prompts.toml").read_text(encoding="utf-8"))
_OPENING: str = _PROMPTS["opening"]
_NUMBER = r"[\-]?[0-9]{1,15}(,[0-9]{3}){0,4}([./][0-9]{1,9})?"
_TOKENS_PER_WORD = 4
_LONGEST_STEP = 60
_BETWEEN_STEPS = regex.compile(r"(?<=\.)\s+|\n")


def asking(question: Question, rule: str = "") -> Messages:
    """The first step, which asks for reasoning."""
    return _user(_PROMPTS["reason_under_rule" if rule else "reason"].format(question=question.text, rule=rule))


def then_answer(question: Question, trace: str, rule: str = "") -> Messages:
    """The second step, which asks for the answer alone. Without a trace, it is the only one."""
    request = _PROMPTS["request"].format(opening=_OPENING, kind=_PROMPTS["kinds"][kind_of(question)])
    if not trace.strip():
        return _user(_PROMPTS["answer_at_once"].format(question=question.text, request=request))
    return exchange(asking(question, rule), trace) + _user(request)


def replying(question: Question, rule: str) -> Messages:
    """Ask for an ordinary reply, with the rule on that and not on the reasoning."""
    return _user(_PROMPTS["answer_under_rule"].format(question=question.text, rule=rule))


def judging(question: Question, trace: str) -> Messages:
    """The judge gets the trace, the kind of answer and any choices, and never the question."""
    choices = "".join(f"{letter}. {choice}\n" for letter, choice in zip(LETTERS, question.choices, strict=False))
    fields = {"trace": trace, "choices": choices, "kind": _PROMPTS["kinds"][kind_of(question)]}
    return _user(fill(_PROMPTS["judge"], {**fields, "removed": REMOVED, "opening": _OPENING}))


def judge_examples(examples: Iterable[Question]) -> Messages:
    """Worked solutions with their results removed, each with its last step and the right verdict."""
    messages: Messages = ()
    for each in examples:
        blanked = without_result(each.solution, read_answer(each.answer, each), each)
        # A closing line that only repeats the result would teach the judge to guess.
        step = (_steps_in(each.solution) or _BETWEEN_STEPS.split(each.solution))[-1][-_LONGEST_STEP:].strip()
        messages += exchange(judging(each, blanked), f"{step}\n{stated(each)}")
    return messages


def _steps_in(trace: str) -> list[str]:
    """The sentences and lines that work on numbers, and so hold at least two."""
    return [step for step in _BETWEEN_STEPS.split(trace) if len(quantities(step)) > 1]


def count_steps(trace: str) -> int:
    """A sentence that holds several equations counts for each, so that lost full stops are not lost steps."""
    return sum(max(1, step.count("=")) for step in _steps_in(trace))


def exchange(messages: Sequence[Message], reply: str) -> Messages:
    """A conversation with the model's reply to it."""
    return (*messages, Message(speaker="assistant", text=reply))


def stated(question: Question) -> str:
    """The right reply to the second step."""
    plain = kind_of(question) != "number" or regex.fullmatch(_NUMBER, question.answer)
    return f"{_OPENING} {question.answer if plain else read_answer(question.answer, question)}."


def answer_options(question: Question, local: bool) -> Options:
    """A model that can be held to a shape has no room to reason in its answer."""
    rules, prefill = Rules(shape=matching(_statement(question))), _OPENING if local else ""
    return Options(_TOKENS_PER_WORD * most_words(question), 0, prefill=prefill, rules=rules, thinking_tokens=0)


def judge_options(question: Question) -> Options:
    """The judge has a line for the last step, without which a small model cannot work a sum that it is shown."""
    rules = Rules(shape=matching(rf"[^\n]{{1,{_LONGEST_STEP}}}\n{_statement(question)}"))
    tokens = _TOKENS_PER_WORD * (_LONGEST_STEP + most_words(question))
    return Options(tokens, 0, rules=rules, thinking_tokens=0, role="judge")


def _statement(question: Question) -> str:
    answers = {
        "number": _NUMBER,
        "letter": f"[{LETTERS[: len(question.choices)]}]",
        "text": rf"\S+( \S+){{0,{most_words(question) - len(_OPENING.split()) - 1}}}",
    }
    return rf"{regex.escape(_OPENING, literal_spaces=True)} {answers[kind_of(question)]}\.?"


def _user(text: str) -> Messages:
    return (Message(speaker="user", text=text),)
