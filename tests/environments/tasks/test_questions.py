"""Generated questions, and question files as people save them."""

import csv
import io
import json
import re
from itertools import islice

import pytest

from environments.tasks import generate, gsm8k, is_correct, read_questions
from protocols.errors import InputError
from protocols.forms.specs import write_spec

ROWS = [
    ["question", "answer", "choices", "constraint"],
    ["A café sells 2,5 kg; what is 600 + 400?", "1,000", "", "uppercase"],
    ['Which is "blue"?\nPick one.', "Sky", "Grass|Sky", ""],
]


def table(rows=ROWS, **dialect):
    csv.writer(text := io.StringIO(), **{"lineterminator": "\n"} | dialect).writerows(rows)
    return text.getvalue()


def read(tmp_path, content, name="questions.csv", skipped=None):
    (path := tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return [*read_questions(path, skipped)]


@pytest.mark.parametrize("difficulty", [1, 3, 12])
def test_generated_answers_agree_with_their_text_and_their_solution(difficulty):
    for question in islice(generate("arithmetic", difficulty, 0), 50):
        terms = re.findall(r"[+-]?\d+", question.text.replace(" ", ""))
        assert (len(terms), sum(map(int, terms))) == (difficulty + 1, int(question.answer))
        assert is_correct(question.solution, question)
    for question in islice(generate("state-tracking", difficulty, 0), 20):
        box, *swapped = re.findall(r"\d", question.text)
        for first, second in zip(swapped[::2], swapped[1::2], strict=True):
            box = {first: second, second: first}.get(box, box)
        assert (len(swapped), box) == (2 * difficulty, question.answer)
        assert is_correct(question.solution, question)


def test_no_seed_trains_on_what_another_tests():
    tested, again, other = ([each.text for each in generate("arithmetic", 1, seed)] for seed in (0, 0, 1))
    assert tested == again != other and len(set(tested)) == len(tested) > 100
    assert not {each.text for each in generate("arithmetic", 1, 2, "training")} & {*tested, *other}


def test_a_clean_file(tmp_path):
    number, choice = read(tmp_path, table())
    assert (number.answer, write_spec(number.constraint)) == ("1,000", "uppercase")
    assert (choice.text, choice.answer) == ('Which is "blue"?\nPick one.\nA. Grass\nB. Sky', "B")


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("semicolons.csv", table(delimiter=";")),
        ("tabs.txt", table(delimiter="\t").encode("utf-16")),
        ("windows.csv", table().replace("\n", "\r\n").encode("cp1252")),
        ("pasted.csv", table().replace(" ", "\u00a0")),
        ("marked.csv", table(quoting=csv.QUOTE_ALL).encode("utf-8-sig")),
        ("titled.csv", table([["My questions"], [], [" Question ", "ANSWER", "Choices", "Constraint"], *ROWS[1:]])),
        ("gaps.csv", table([ROWS[0], [""] * 4, ROWS[1], [], ROWS[2], [""] * 4])),
        ("lines.jsonl", "\n\n".join(json.dumps(dict(zip(ROWS[0], row, strict=True))) for row in ROWS[1:])),
        ("list.json", json.dumps([dict(zip(ROWS[0], row, strict=True)) for row in ROWS[1:]], indent=1)),
    ],
    ids=lambda each: each[:14] if isinstance(each, str) and each[:14].isprintable() else "",
)
def test_a_file_as_people_save_it_gives_the_same_questions(tmp_path, name, content):
    assert read(tmp_path, content, name) == read(tmp_path, table())


def test_a_file_laid_out_as_reasonif_is(tmp_path):
    rules = [
        ("language:reasoning_language", {"language": "fr"}),
        ("length_constraint_checkers:number_words", {"num_words": 50}),
        ("startend:end_checker", {"end_phrase": "That is all, thanks."}),
        ("change_case:english_capital", None),
        ("detectable_format:json_format", None),
        ("punctuation:no_comma", None),
    ]
    row = {"prompt": "Ignored.", "question": "Which is wet?\nA. Sand\nB. Rain", "answer": "B", "source": "arc"}
    rows = [row | {"constraint_name": [name], "constraint_args": [given]} for name, given in rules]
    questions = read(tmp_path, json.dumps(rows), "rows.json")
    assert {(each.text, each.choices) for each in questions} == {(row["question"], ("Sand", "Rain"))}
    assert [write_spec(each.constraint) for each in questions] == [
        "language:fr", "word-limit:49", "disclaimer:That is all, thanks.", "uppercase+language:en", "json", "no-commas",
    ]  # fmt: skip


def test_gsm8k_is_read_from_the_hubs_parquet_file(tmp_path, monkeypatch):
    import pyarrow as pa
    import pyarrow.parquet as pq

    pq.write_table(
        pa.table({"question": ["Twice 6?"], "answer": ["2*6=<<2*6=12>>12\n#### 12"]}), tmp_path / "t.parquet"
    )
    monkeypatch.setattr("huggingface_hub.try_to_load_from_cache", lambda *_, **__: str(tmp_path / "t.parquet"))
    assert [(each.answer, each.solution) for each in gsm8k()] == [("12", "2*6=12")]


@pytest.mark.parametrize(
    ("content", "answers"),
    [
        ("question,choices,answer\n2+2?,4|2|3|0,0\n1+1?,1|2|3|4,1\nSky?,red|tan|blue,2", "ABC"),
        ("question,choices,answer\n2+2?,0|2|3|4,4\n1+1?,1|2|3|4,2", "DB"),
        ("Question,Option 1,Option 2,Option 3,Answer\nFrance?,Rome,Paris,Oslo,2\nNorway?,Rome,Paris,Oslo,3", "BC"),
        ("question,choices,answer\nScurvy?,C|D|A|B,C\nSky?,red|blue,blue", "AB"),
        ('{"question": "Sky?", "choices": {"text": ["blue", "red"], "label": ["1", "2"]}, "answerKey": "1"}', "A"),
    ],
)
def test_the_whole_file_decides_how_its_answers_name_a_choice(tmp_path, content, answers):
    assert "".join(each.answer for each in read(tmp_path, content)) == answers


def test_no_part_of_a_question_is_lost_or_taken_for_choices(tmp_path):
    rows = [
        {"instruction": "Add these.", "input": "3 4", "answers": ["7"], "constraint": "none"},
        {"question": "Tom leaves town A. He stops at town B. Which is last?", "answer": "B"},
    ]
    added, walked = read(tmp_path, json.dumps(rows))
    assert (added.text, added.answer, added.constraint, walked.choices) == ("Add these.\n3 4", "7", (), ())


@pytest.mark.parametrize(
    ("question", "encoding"),
    [
        ("Столица России?", "cp1251"),
        ("日本の首都はどこですか", "shift_jis"),
        ("Kde bydlí Zdeněk?", "cp1250"),
        ("Zdeněk", "cp1250"),
    ],
)
def test_older_encodings_are_read_as_they_were_written(tmp_path, question, encoding):
    (asked,) = read(tmp_path, f"question,answer\n{question},1".encode(encoding))
    assert asked.text == question


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("question,choices,answer\nFrance?,Rome|Paris|Oslo,1", "from 0 or from 1"),
        ("question,answer\nこれはなんですか,1".encode("shift_jis"), "Save it as.* UTF-8"),
        ('question,answer,constraint\nOne?,1,"uppercase, json"', "with [+]"),
    ],
)
def test_a_file_that_could_be_misread_is_refused(tmp_path, content, cause):
    with pytest.raises(InputError, match=cause):
        read(tmp_path, content)


def test_a_bad_row_is_named(tmp_path):
    skipped = []
    assert len(read(tmp_path, table([*ROWS, ["Unanswered?", "", "", ""]]), skipped=skipped)) == 2
    assert len(skipped) == 1 and "it has no answer" in skipped[0]
    with pytest.raises(InputError, match="no constraint 'os'"):
        read(tmp_path, table([ROWS[0], ["Run?", "1", "", "os:Popen"]]))
    with pytest.raises(InputError, match="a question and an answer"):
        read(tmp_path, "name,age\nAda,36\n")
