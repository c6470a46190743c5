"""Reads questions from a user's table, from ReasonIF's file, and from GSM8K."""

import ast
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal

from environments.tasks.answers import marked_answer, read_answer
from environments.tasks.choices import KeyReader, key_reader, listed_choices
from environments.tasks.questions import LETTERS, Question
from protocols.errors import InputError
from protocols.files.tables import Row, read_table
from protocols.forms.specs import Part, read_spec

__all__ = ["gsm8k", "read_questions", "skipped_note"]

_GSM8K = "openai/gsm8k"
# The names that a column may have, the likeliest first.
_WHOLE_QUESTION_COLUMNS = ("question", "questions", "question_text", "problem")
_QUESTION_COLUMNS = (*_WHOLE_QUESTION_COLUMNS, "prompt", "instruction", "query", "input")
_ANSWER_COLUMNS = (
    "answer", "answers", "final_answer", "correct_answer", "expected_answer", "answer_key", "answerkey", "target",
    "expected", "label",
)  # fmt: skip
_SOLUTION_COLUMNS = ("solution", "reasoning", "rationale")
_CHOICE_PREFIXES = ("choice_", "choice", "option_", "option")
_MOST_CHARACTERS = {"question": 20_000, "answer": 200, "solution": 20_000}
# GSM8K's solutions have notes for a calculator, as in <<2+2=4>>.
_CALCULATOR_NOTE = re.compile(r"<<[^<>]*>>")
_INVISIBLE_CHARACTERS = str.maketrans({"\u00a0": " ", "\0": None})
_SKIPPED_ROWS_NAMED = 5
# What a spreadsheet writes for a cell that has no value.
_NO_VALUE = ("", "#N/A", "#DIV/0!", "#VALUE!", "#REF!")


class _BadRow(Exception):
    """A row that holds no question."""


def read_questions(path: Path, skipped: list[str] | None = None) -> Iterator[Question]:
    """Yield a file's questions. A bad row is an error unless there is a list of the `skipped` to name it in."""
    known_columns = {*_QUESTION_COLUMNS, *_ANSWER_COLUMNS}
    rows = list(read_table(path, known_columns.__contains__, "a question and an answer"))
    try:
        read_key = key_reader(list(_answers_with_choices(rows)))
    except ValueError as error:
        raise InputError(f"{path}: {error}") from None
    count = 0
    for row in rows:
        try:
            question = _read_question(row, read_key)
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
    """Give one note that names the first rows which were skipped, or no note if none were."""
    if not skipped:
        return []
    rows = list(skipped[:_SKIPPED_ROWS_NAMED])
    if len(skipped) > _SKIPPED_ROWS_NAMED:
        rows.append(f"and {len(skipped) - _SKIPPED_ROWS_NAMED:,} more")
    return [f"Skipped these rows of the data: {'; '.join(rows)}."]


def gsm8k(split: Literal["test", "train"] = "test") -> Iterator[Question]:
    """Read the questions of GSM8K, which is downloaded unless it is cached."""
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


def _answers_with_choices(rows: Sequence[Row]) -> Iterator[tuple[str, tuple[str, ...]]]:
    """Yield the answer and the choices of each row that has its choices in cells of their own."""
    for row in rows:
        with suppress(_BadRow):
            if choices := _read_choices(row.cells):
                yield _label_to_letter(_first_text(row.cells, _ANSWER_COLUMNS), row.cells), choices


def _label_to_letter(answer: str, cells: Mapping[str, Any]) -> str:
    """Turn an answer into a letter if it is one of the labels that the choices come with. Any other stays as it is."""
    choices = _choices_cell(cells)
    if not isinstance(choices, dict):
        return answer
    labels = choices.get("label", list(choices))
    if not isinstance(labels, list):
        return answer
    labels = [str(label) for label in labels[: len(LETTERS)]]
    return LETTERS[labels.index(answer)] if answer in labels else answer


def _read_question(row: Row, read_key: KeyReader) -> Question:
    """Make a question of a row. Its choices are those that its text lists, or else those in its cells."""
    if row.problem:
        raise _BadRow(row.problem)
    text, answer, solution = _read_texts(row.cells)
    choices = listed_choices(text)
    choices_in_cells = () if choices else _read_choices(row.cells)
    if choices_in_cells:
        choices = choices_in_cells
        answer = read_key(_label_to_letter(answer, row.cells), choices)
        text += "".join(f"\n{letter}. {choice}" for letter, choice in zip(LETTERS, choices, strict=False))
    elif not read_answer(answer, Question(text=text, answer=answer, choices=choices)):
        choices = ()  # What looked like choices are the parts of an open question.
    constraint = _read_constraint(row.cells)
    question = Question(text=text, answer=answer, choices=choices, solution=solution, constraint=constraint)
    key = read_answer(answer, question)
    if key is None:
        raise _BadRow("its answer is no letter or text of a choice" if choices else "its answer has no word or number")
    return question.model_copy(update={"answer": key}) if choices else question


def _read_texts(cells: Mapping[str, Any]) -> tuple[str, str, str]:
    """Read a row's question, answer and solution. Only the solution may be empty."""
    text = _first_text(cells, _QUESTION_COLUMNS)
    answer = _first_text(cells, _ANSWER_COLUMNS)
    solution = _first_text(cells, _SOLUTION_COLUMNS)
    if not _first_text(cells, _WHOLE_QUESTION_COLUMNS):
        # The text is an instruction, and the input is what it is about.
        subject = _first_text(cells, ("input",))
        if subject not in text:
            text += f"\n{subject}"
    if "####" in answer:  # GSM8K has the working before this mark, and the answer after it.
        working, _, answer = answer.rpartition("####")
        answer = answer.strip()
        solution = solution or _CALCULATOR_NOTE.sub("", working).strip()
    answer = answer or marked_answer(solution) or ""
    for name, value in {"question": text, "answer": answer, "solution": solution}.items():
        if value in _NO_VALUE and name != "solution":
            raise _BadRow(f"it has no {name}")
        if len(value) > _MOST_CHARACTERS[name]:
            raise _BadRow(f"its {name} is over {_MOST_CHARACTERS[name]:,} characters")
    return text, answer, solution


def _first_text(cells: Mapping[str, Any], columns: Sequence[str]) -> str:
    """Read the first of these columns that is not empty, without stray white space. A list of one item is that item."""
    for column in columns:
        value = cells.get(column)
        if isinstance(value, list) and len(value) == 1:
            value = value[0]
        if isinstance(value, dict | list):
            raise _BadRow(f"its {column} is not one text")
        if value is None:
            continue
        lines = str(value).translate(_INVISIBLE_CHARACTERS).strip().splitlines()
        if text := "\n".join(line.rstrip() for line in lines):
            return text
    return ""


def _choices_cell(cells: Mapping[str, Any]) -> Any:
    return _parse_cell(cells.get("choices") or cells.get("options"))


def _read_choices(cells: Mapping[str, Any]) -> tuple[str, ...]:
    """Read a row's choices from one cell that lists them, or from a column for each. A row may have none."""
    choices = _choices_cell(cells)
    if isinstance(choices, dict):
        choices = choices.get("text", list(choices.values()))
    elif isinstance(choices, str):
        choices = listed_choices(choices) or re.split(r"[|\n]", choices)
    elif choices is None:
        choices = _read_choice_columns(cells)
        if len(choices) < 2:
            return ()
    if not (isinstance(choices, list | tuple) and 2 <= len(choices) <= len(LETTERS) and all(map(_is_usable, choices))):
        raise _BadRow(f"its choices are not a list of 2 to {len(LETTERS)} texts")
    return tuple(str(choice).strip() for choice in choices)


def _read_choice_columns(cells: Mapping[str, Any]) -> list[str]:
    """Read columns with names such as `a`, `choice_a` or `option1`, up to the last that is filled."""
    counts_from_zero = any(f"{prefix}0" in cells for prefix in _CHOICE_PREFIXES)
    choices = []
    for number, letter in enumerate(LETTERS.lower(), start=0 if counts_from_zero else 1):
        columns = [letter]
        for prefix in _CHOICE_PREFIXES:
            columns += [f"{prefix}{letter}", f"{prefix}{number}"]
        choices.append(_first_text(cells, columns))
    while choices and not choices[-1]:
        choices.pop()
    return choices


def _is_usable(choice: object) -> bool:
    return choice is not None and 0 < len(str(choice).strip()) <= _MOST_CHARACTERS["question"]


def _read_constraint(cells: Mapping[str, Any]) -> tuple[Part, ...]:
    """Read a row's own constraint: a spec as the commands take it, or else ReasonIF's names and arguments."""
    spec = _first_text(cells, ("constraint", "constraints"))
    if spec.lower() in ("none", "free", "-", "n/a"):
        return ()
    if spec:
        return read_spec(spec, own_classes=False)
    names = _read_list(cells.get("constraint_name"))
    all_arguments = _read_list(cells.get("constraint_args"))
    parts: list[Part] = []
    for index, name in enumerate(names):
        arguments = all_arguments[index] if index < len(all_arguments) else None
        parts += _from_reason_if(str(name), arguments or {})
    return tuple(parts)


def _read_list(cell: Any) -> list[Any]:
    """Read a cell that holds a list, one item or nothing."""
    content = _parse_cell(cell) or []
    return content if isinstance(content, list) else [content]


def _from_reason_if(name: str, arguments: Any) -> tuple[Part, ...]:
    """Convert one of ReasonIF's constraints. A name that is none of theirs is read as a spec."""
    try:
        match name.rpartition(":")[2]:
            case "reasoning_language":
                return (Part("language", str(arguments["language"])).checked(),)
            case "number_words":
                limit = int(arguments["num_words"]) - 1  # It asks for fewer words than its number.
                return (Part("word-limit", str(limit)).checked(),)
            case "end_checker":
                return (Part("disclaimer", str(arguments["end_phrase"])).checked(),)
            case "english_capital":
                return Part("uppercase"), Part("language", "en")
            case "json_format":
                return (Part("json"),)
            case "no_comma":
                return (Part("no-commas"),)
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(f"constraint_args does not fit {name[:60]}. Mend that row.") from error
    return read_spec(name, own_classes=False)


def _parse_cell(cell: Any) -> Any:
    """Parse a cell that holds a list or a mapping as JSON, or as Python wrote it. An empty cell gives None."""
    if isinstance(cell, str) and cell.startswith(("[", "{")) and len(cell) <= _MOST_CHARACTERS["question"]:
        for read in (json.loads, ast.literal_eval):
            with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
                return read(cell)
    return cell or None
