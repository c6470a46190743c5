"""Answers by value, by letter and by their words. Set GSM8K_TEST to a copy of its test split to check all of that."""

import json
import os
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from environments.tasks import Question, is_correct, read_questions
from environments.tasks.answers import holds_working, read_answer, without_result

CAPITAL = Question(text="Which?", answer="B", choices=("Rome", "Paris", "A small town", "12"))


def asking(answer):
    return Question(text="How much?", answer=answer)


@pytest.mark.parametrize(
    ("answer", "right", "wrong"),
    [
        (
            "1000",
            ["1,000", "$1000.00", "1 000", "1e3", "one thousand", "١٠٠٠", "1.000,00 €"],
            ["100", "1.000", "-1000"],
        ),
        ("$1,000", ["1000", r"\boxed{1{,}000}", "The answer is **1000** dollars for 3 days."], ["1,0001", "1000.5"]),
        ("18", ["9 * 2 = 18\n#### 18", "<answer>18</answer> of 20", "Answer: 9 * 2 = 18"], ["18 + 1 = 19", "", "..."]),
        ("0.5", ["1/2", r"\frac{1}{2}", ".5", "0,5", "½"], ["5", "1/20"]),
        ("-3", ["−3", "It is -3.", "-$3"], ["3", "5-3"]),
        ("5 km", ["5", "The answer is 5 km.", "five"], ["50", "minus five", "negative 5", "5x", "5π", "5 million"]),
        ("x = -5", ["-5", "The answer is minus five.", "negative 5"], ["5", "7 minus 5"]),
        ("one thousand", ["1000", "10³", "10^3"], ["103", "1"]),
        ("3 1/2", ["3.5", "3½", "The answer is 7/2"], ["31/2", "3", "-3½"]),
        ("2500000", ["The answer is 2.5 million."], ["2.5"]),
        ("5 May", ["5 may"], ["5", "5 June"]),
        ("O-", ["o-"], ["O", "O+"]),
        ("5!", ["5!"], ["5"]),
        ("New York", ["new york.", "The answer is New York"], ["York", "not New York"]),
        ("C++", ["c++"], ["C", "C#"]),
        ("blue", [r"\boxed{\text{blue}}"], [r"\boxed{\text{red}}"]),
        ("3/4", [r"\boxed{\frac34}", r"The answer is $\dfrac{6}{8}$."], [r"\frac43", "34"]),
        ("34", ["34"], [r"\boxed{\frac34}", r"\frac34"]),
        ("-0.375", [r"\boxed{\frac{-3}{8}}", r"So it is \(-\frac{3}{8}\)."], [r"\frac{3}{8}"]),
        ("3.25", [r"\boxed{3\frac{1}{4}}"], [r"3\frac{1}{2}"]),
        ("32000", [r"\boxed{3.2 \times 10^{4}}"], [r"3.2 \times 10^{3}"]),
        ("1/3", ["0.333333"], ["0.33"]),
        (r"90^\circ", [r"\boxed{90^\circ}", "The answer is 90."], ["9"]),
        ("3", [r"\sqrt{9}", r"We have $x^2 = 9$, so it is 3."], [r"\boxed{2\sqrt{3}}", "2√3"]),
        (r"2\sqrt{3}", [r"\boxed{\sqrt{12}}", "2√3"], ["3", "2"]),
        ("(2,5]", ["The answer is (2, 5]."], ["[2,5)", r"\boxed{[2,5]}"]),
        ("2x + 1", ["The answer is 1 + 2x."], ["2x - 1"]),
        ("6.6e-34", ["6.60e-34", r"6.6 \times 10^{-34}"], ["1.6e-19", r"1.6 \times 10^{-19}", "0"]),
        ("0.0000001", ["1e-7", r"\frac{1}{10^7}"], ["0.0000002", "3e-9"]),
        ("1/60", ["0.016667"], ["0.017"]),
        (
            "12",
            ["The answer is 12 cm^2", "12 m^2", "12cm^3", r"\boxed{12 \text{ cm}^{2}}"],
            ["12^2", "12 x^2", "2 m^2"],
        ),
        ("9.8 m/s^2", ["9.8", "It is 9.8 m/s^2.", r"$9.8\,\mathrm{m/s^2}$"], ["2", "9.9 m/s^2"]),
        (r"\frac34", [r"\frac34 of the cake", r"The answer is \frac{6}{8} of a cake."], [r"\frac14 of the cake"]),
        (r"\frac{\pi}{2}", ["pi/2", r"\pi/2 radians"], ["2 pi"]),
        ("Москва", ["МОСКВА"], ["Moskva"]),
    ],
)
def test_open_answers(answer, right, wrong):
    assert [reply for reply in right + wrong if is_correct(reply, asking(answer))] == right


def test_multiple_choice():
    right = ["B", "(b)", "The answer is B.", "Option B", "Paris", "B) Paris", "A good pick is B", "I think B"]
    wrong = ["A", "A or B", "Rome", "12", "Because", ""]
    assert [reply for reply in right + wrong if is_correct(reply, CAPITAL)] == right


@given(st.integers(-(10**9), 10**9), st.sampled_from(["{}", "{:,}", "{:.2f}", "so 7 + 1 = {:,}.", "#### {:,}"]))
def test_a_number_agrees_with_itself_alone(number, spelling):
    reply = spelling.format(number)
    assert [is_correct(reply, asking(str(each))) for each in (number, number + 1, 10 * number + 1)] == [1, 0, 0]


def test_the_result_is_removed_however_it_is_written():
    trace = "900 + 100 = 1,000, so one thousand, or $1000.00, not 10000."
    assert without_result(trace, "1000", asking("1")) == "900 + 100 = [?], so [?], or $[?], not 10000."
    assert without_result("1️⃣2️⃣ 🍎", "12", asking("1")) == "[?] 🍎"
    assert without_result("dix-sept, siebzehn, 十七, 七", "17", asking("1")) == "[?], [?], [?], 七"
    assert without_result("in all 1 000", "1000", asking("1")) == "in all [?]"
    assert without_result("Not Rome but PARIS, so (B).", "B", CAPITAL) == "Not Rome but [?], so ([?])."


@pytest.mark.parametrize(
    ("answer", "trace", "shown"),
    [
        (r"\frac34", r"so \frac34 and \dfrac{6}{8}, not \frac{1}{2}", r"so [?] and [?], not \frac{1}{2}"),
        (r"2\sqrt{3}", r"it is 2\sqrt{3} or \sqrt{12}, not \sqrt{5}", r"it is [?] or [?], not \sqrt{5}"),
    ],
)
def test_a_result_in_notation_is_removed_by_its_value(answer, trace, shown):
    assert without_result(trace, read_answer(answer, asking(answer)), asking(answer)) == shown


def test_an_answer_that_holds_working_is_told_from_a_bare_one():
    replies = ["The answer is 1,000.", "900 + 100 = 1000", "Well, let me think about that for a little while: 1000"]
    assert [holds_working(reply, asking("1000")) for reply in replies] == [False, True, True]


@pytest.mark.skipif(not os.environ.get("GSM8K_TEST"), reason="set GSM8K_TEST to the test split, as JSONL")
def test_every_gsm8k_solution_is_accepted_and_none_with_its_result_changed():
    path = Path(os.environ["GSM8K_TEST"])
    solutions = [json.loads(line)["answer"] for line in path.read_text(encoding="utf-8").splitlines()]
    assert len(solutions) == 1319
    for solution, question in zip(solutions, read_questions(path), strict=True):
        working, _, result = solution.rpartition("#### ")
        value = int(result.replace(",", ""))
        assert is_correct(solution, question) and read_answer(solution, question) == str(value)
        for other in {value + 1, value - 1, -value, 10 * value, value + 0.5} - {value}:
            assert not is_correct(f"{working}#### {other:,}", question)
