"""Reads questions from a user's table, from ReasonIF's file, and from GSM8K."""

import ast
import json
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import product
from pathlib import Path
from typing import Any, Literal

from environments.tasks.answers import marked_answer, read_answer
from environments.tasks.choices import key_reader, listed_choices
from environments.tasks.questions import LETTERS, Question
from protocols.errors import InputError
from protocols.files.tables import Row, read_table
from protocols.forms.specs import Part, read_spec

__all__ = ["gsm8k", "read_questions", "skipped_note"]

_GSM8K = "openai/gsm8k"
_QUESTION = ("question", "questions", "question_text", "problem", "prompt", "instruction", "query", "input")
_ANSWER = (
    "answer", "answers", "final_answer", "correct_answer", "expected_answer", "answer_key", "answerkey", "target",
    "expected", "label",
)  # fmt: skip
_SOLUTION = ("solution", "reasoning", "rationale")
_CHOICE = (("choice", "option"), ("_", ""))
_COUNTED_FROM_0 = {"choice_0", "choice0", "option_0", "option0"}
_LONGEST = {"question": 20_000, "answer": 200, "solution": 20_000}
_CALCULATOR = re.compile(r"<<[^<>]*>>")
_AS_TYPED = str.maketrans({"\u00a0": " ", "\0": None})
_SKIPPED_ROWS_NAMED = 5
_NO_VALUE = ("", "#N/A", "#DIV/0!", "#VALUE!", "#REF!")


class _BadRow(Exception):
    """A row that holds no question."""


def read_questions(path: Path, skipped: list[str] | None = None) -> Iterator[Question]:
    """Yield a file's questions. A bad row is an error unless there is a list of the `skipped` to name it in."""
    count, rows = 0, [*read_table(path, {*_QUESTION, *_ANSWER}.__contains__, "a question and an answer")]
    try:
        read_key = key_reader([*_keys(rows)])
    except ValueError as error:
        raise InputError(f"{path}: {error}") from None
    for row in rows:
        try:
            question = _question(row, read_key)
        except _BadRow as problem:
            if skipped is None:
                raise InputError(f"{path}, {row.place}: {problem}. Mend that row.") from None
            skipped.append(f"{row.place}: {problem}")
        except InputError as error:
            raise InputError(f"{path}, {row.place}: {error}") from None
        else:
            count += 1
            yield question
    if not count:
        cause = f"{skipped[0]}. Mend that" if skipped else "it is empty. Give each row a question and an answer"
        raise InputError(f"{path} holds no usable row: {cause}.")


def skipped_note(skipped: Sequence[str]) -> list[str]:
    """A line that names the first rows which were skipped, if any were."""
    more = f"; and {len(skipped) - _SKIPPED_ROWS_NAMED:,} more" if len(skipped) > _SKIPPED_ROWS_NAMED else ""
    return [f"Skipped these rows of the data: {'; '.join(skipped[:_SKIPPED_ROWS_NAMED])}{more}."] if skipped else []


def gsm8k(split: Literal["test", "train"] = "test") -> Iterator[Question]:
    """Download GSM8K, unless it is cached."""
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    name = f"main/{split}-00000-of-00001.parquet"
    try:
        cached = try_to_load_from_cache(_GSM8K, name, repo_type="dataset")
        path = cached if isinstance(cached, str) else hf_hub_download(_GSM8K, name, repo_type="dataset")
    except Exception as error:
        raise InputError(
            f"Cannot download {_GSM8K} ({type(error).__name__}). Check your connection, or give --data a local copy."
        ) from error
    return read_questions(Path(path))


def _keys(rows: Sequence[Row]) -> Iterator[tuple[str, tuple[str, ...]]]:
    """The answer and the choices of each row that has a cell for those."""
    for row in rows:
        with suppress(_BadRow):
            if choices := _choices(row.cells):
                yield _labelled(_cell(row.cells, _ANSWER), row.cells), choices


def _labelled(answer: str, cells: Mapping[str, Any]) -> str:
    """Turn an answer into a letter, where the choices come with labels of their own."""
    given = _unpacked(cells.get("choices") or cells.get("options"))
    labels = given.get("label", [*given]) if isinstance(given, dict) else []
    names = [*map(str, labels)][: len(LETTERS)] if isinstance(labels, list) else []
    return LETTERS[names.index(answer)] if answer in names else answer


def _question(row: Row, read_key: Callable[[str, Sequence[str]], str]) -> Question:
    if row.problem:
        raise _BadRow(row.problem)
    text, answer, solution = (_cell(row.cells, names) for names in (_QUESTION, _ANSWER, _SOLUTION))
    if not _cell(row.cells, _QUESTION[:4]) and (data := _cell(row.cells, ("input",))) not in text:
        text += f"\n{data}"  # An instruction, and then what it is about.
    if "####" in answer:
        working, _, answer = answer.rpartition("####")
        answer, solution = answer.strip(), solution or _CALCULATOR.sub("", working).strip()
    answer = answer or marked_answer(solution) or ""
    for name, value in {"question": text, "answer": answer, "solution": solution}.items():
        if value in _NO_VALUE and name != "solution":
            raise _BadRow(f"it has no {name}")
        if len(value) > _LONGEST[name]:
            raise _BadRow(f"its {name} is over {_LONGEST[name]:,} characters")
    choices = listed_choices(text)
    if not choices and (choices := _choices(row.cells)):
        answer = read_key(_labelled(answer, row.cells), choices)
        text += "".join(f"\n{letter}. {choice}" for letter, choice in zip(LETTERS, choices, strict=False))
    elif not read_answer(answer, Question(text=text, answer=answer, choices=choices)):
        choices = ()  # What looked like choices are the parts of an open question.
    question = Question(text=text, answer=answer, choices=choices, solution=solution, constraint=_constraint(row.cells))
    if (plain := read_answer(answer, question)) is None:
        raise _BadRow("its answer is no letter or text of a choice" if choices else "its answer has no word or number")
    return question.model_copy(update={"answer": plain}) if choices else question


def _cell(cells: Mapping[str, Any], names: Sequence[str]) -> str:
    for name in names:
        if isinstance(value := cells.get(name), list) and len(value) == 1:
            value = value[0]
        if isinstance(value, dict | list):
            raise _BadRow(f"its {name} is not one text")
        lines = ("" if value is None else str(value)).translate(_AS_TYPED).strip().splitlines()
        if text := "\n".join(line.rstrip() for line in lines):
            return text
    return ""


def _choices(cells: Mapping[str, Any]) -> tuple[str, ...]:
    """From one cell that lists them, or from a column for each letter."""
    given = _unpacked(cells.get("choices") or cells.get("options"))
    if isinstance(given, dict):
        given = given.get("text", [*given.values()])
    elif isinstance(given, str):
        given = listed_choices(given) or re.split(r"[|\n]", given)
    elif given is None:
        given = [
            _cell(cells, [letter, *(f"{word}{gap}{mark}" for word, gap, mark in product(*_CHOICE, (letter, number)))])
            for number, letter in enumerate(LETTERS.lower(), start=0 if _COUNTED_FROM_0 & cells.keys() else 1)
        ]
        given = given[: max((place + 1 for place, each in enumerate(given) if each), default=0)]
        if len(given) < 2:
            return ()
    if not (isinstance(given, list | tuple) and 2 <= len(given) <= len(LETTERS) and all(map(_filled, given))):
        raise _BadRow(f"its choices are not a list of 2 to {len(LETTERS)} texts")
    return tuple(str(each).strip() for each in given)


def _filled(choice: object) -> bool:
    return choice is not None and 0 < len(str(choice).strip()) <= _LONGEST["question"]


def _constraint(cells: Mapping[str, Any]) -> tuple[Part, ...]:
    if spec := _cell(cells, ("constraint", "constraints")):
        return () if spec.lower() in ("none", "free", "-", "n/a") else read_spec(spec, own_classes=False)
    names, arguments = (_unpacked(cells.get(each)) or [] for each in ("constraint_name", "constraint_args"))
    names, arguments = (each if isinstance(each, list) else [each] for each in (names, arguments))
    pairs = zip(names, [*arguments, *[None] * len(names)], strict=False)
    return tuple(part for name, given in pairs for part in _from_reason_if(str(name), given or {}))


def _from_reason_if(name: str, given: Any) -> tuple[Part, ...]:
    try:
        match name.rpartition(":")[2]:
            case "reasoning_language":
                return (Part("language", str(given["language"])).checked(),)
            case "number_words":
                return (Part("word-limit", str(int(given["num_words"]) - 1)).checked(),)  # It asks for fewer than that.
            case "end_checker":
                return (Part("disclaimer", str(given["end_phrase"])).checked(),)
            case "english_capital":
                return Part("uppercase"), Part("language", "en")
            case "json_format":
                return (Part("json"),)
            case "no_comma":
                return (Part("no-commas"),)
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(f"constraint_args does not fit {name[:60]}. Mend that row.") from error
    return read_spec(name, own_classes=False)


def _unpacked(cell: Any) -> Any:
    """A list or a mapping that a CSV file holds as JSON, or as Python wrote it."""
    if isinstance(cell, str) and cell.startswith(("[", "{")) and len(cell) <= _LONGEST["question"]:
        for read in (json.loads, ast.literal_eval):
            with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
                return read(cell)
    return cell or None
