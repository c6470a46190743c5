"""What holds for any text, under the rules and under the default gate."""

import asyncio
import csv
import io
import json
import os

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gates import Chunk, load_gate
from gates.readers.document import values_of
from gates.text.mask_format import MASK
from tests.gates.streams import anything, chunked, documents, exposed, fed, tables, texts

PROMPT = "Her SSN is 531-48-2096, her mail is ada.l@example.org, and she was born on 4 March 1980."
often = settings(max_examples=int(os.environ.get("GATE_EXAMPLES", 100)))
prompts = st.sampled_from(["", "", PROMPT])


@pytest.fixture(scope="module", params=["rules", pytest.param("hybrid", marks=pytest.mark.slow)])
def gate(request):
    return load_gate(request.param)


def assert_same_shape(original, masked):
    """Only a string or a number may change, and only by a mask. JSON inside a string keeps its shape too."""
    if isinstance(original, dict | list):
        assert (type(masked), len(masked)) == (type(original), len(original))
        pairs = zip(*((each.items() if isinstance(each, dict) else each) for each in (original, masked)), strict=True)
        for before, after in pairs:
            assert_same_shape(*(list(each) if isinstance(each, tuple) else each for each in (before, after)))
    elif original != masked:
        assert MASK.search(masked)
        if isinstance(original, str) and original[:1] in "[{" and not MASK.fullmatch(masked):
            try:
                inner = json.loads(original)
            except ValueError:
                return
            assert_same_shape(inner, json.loads(masked))


@often
@given(documents())
def test_the_parser_reads_what_the_json_module_reads(text):
    def leaves(value):
        if isinstance(value, dict | list):
            return [
                leaf for each in (sum(value.items(), ()) if isinstance(value, dict) else value) for leaf in leaves(each)
            ]
        return [] if value is None or value is True else [str(value)]

    outermost = {}
    for value in values_of(text):
        while value.parent:
            value = value.parent
        outermost[value] = value.text
    # A string that has a structure of its own, and no word in it, has no values.
    written = [leaf for leaf in leaves(json.loads(text)) if any(map(str.isalnum, leaf)) and leaf[0] not in "[{"]
    assert [leaf for leaf in outermost.values() if any(map(str.isalnum, leaf)) and leaf[0] not in "[{"] == written


@often
@given(chunks=chunked(documents()), prompt=prompts)
def test_json_keeps_its_shape_whole_and_in_a_stream(gate, chunks, prompt):
    text = "".join(chunks)
    for masked in (gate.screen(text, prompt).text, "".join(piece.text for piece in fed(gate, chunks, prompt))):
        assert_same_shape(json.loads(text), json.loads(masked))


@pytest.fixture(scope="module")
def gate_with_odd_pattern():
    return load_gate("rules", patterns={"odd": r"(?s)[1a].{0,5}"})


@often
@given(text=documents())
def test_json_stays_json_even_under_a_pattern_that_ignores_it(gate_with_odd_pattern, text):
    masked = gate_with_odd_pattern.screen(text).text
    assert len(json.loads(masked)) == len(json.loads(text))


@often
@given(table=tables(), prompt=prompts)
def test_a_table_keeps_its_shape_whatever_odd_rows_it_has(gate, table, prompt):
    text, separator = table
    before, after = (
        [len(row) for row in csv.reader(io.StringIO(each, newline=""), delimiter=separator)]
        for each in (text, gate.screen(text, prompt).text)
    )
    assert after == before


@often
@given(text=anything, prompt=prompts)
def test_masking_twice_equals_masking_once(gate, text, prompt):
    once = gate.screen(text, prompt).text
    twice = gate.screen(once, prompt)
    assert (twice.text, twice.findings, twice.error) == (once, (), None)


@often
@given(several=st.lists(anything, min_size=1, max_size=2), prompt=prompts)
def test_restoring_gives_the_original_back(gate, several, prompt):
    conversation = gate.conversation(prompt)
    for text in several:
        assert conversation.restore(conversation.screen(text).text) == text


@often
@given(chunks=chunked(), prompt=prompts)
def test_however_it_is_cut_a_stream_releases_nothing_that_the_whole_text_would_mask(gate, chunks, prompt):
    assert exposed(gate, chunks, prompt) == []


@often
@given(reasoning=chunked(texts), answer=chunked(texts), order=st.randoms(use_true_random=False))
def test_however_the_parts_take_turns_neither_releases_what_it_would_mask_whole(gate, reasoning, answer, order):
    waiting = {"reasoning": [*reasoning], "answer": [*answer]}
    turns = ["reasoning"] * len(reasoning) + ["answer"] * len(answer)
    order.shuffle(turns)

    async def source():
        for part in turns:
            yield Chunk(part, waiting[part].pop(0))
            await asyncio.sleep(0)

    async def released():
        return [chunk async for chunk in gate.stream(source())]

    chunks = asyncio.run(released())
    for part, pieces in (("reasoning", reasoning), ("answer", answer)):
        streamed = "".join(text for each, text in chunks if each == part)
        # It may mask more, where it repeats a value of the other part.
        whole = iter(MASK.sub("", gate.screen("".join(pieces)).text))
        assert all(mark in whole for mark in MASK.sub("", streamed) if mark.isalnum())
