"""Streams a text through a gate, and texts that are hard to mask or to stream."""

import asyncio
import csv
import io
import json

from hypothesis import strategies as st

_PIECES = [
    "531-48-2096", "531482096", " is her SSN", "SSN ", "4111 1111 1111 1111", "4111 1111", "card ", "(312) 555-0148",
    "+44 20 7946 0958", " x12", "call ",
    "ada.l@example.org", "ada [at] example dot org", "2001:db8::4b2:91af", "10.0.0.7",
    "3c:7a:91:e4:0b:5d", "4 March 1980", "born ", "May", "five three one", " four eight ", "2096", "NTMxLTQ4LTIwOTY=",
    "5 3 1", "\u200b", "\\u0035", "\\n", "%40", "\x1b[31m", " ", " ", "\n", "\n", "\r\n", ".", ". ", "-", ",", "7", "a",
    "531", "48", ", and then ", " dash ", " is followed by ", "0x", "4", "cinco ", "ssn,n\n", "5314820,7\n",
    "and so ", '{"a": ', '"', "}", "[", "]", "{'email': '", "| name | dob |\n", "[EMAIL_1]", "[NAME_2] ",
    "Ingrid Valtonen", "Dr. ", "Okoro ", " works at Brightwell Logistics", " is a dentist", "Gender: female", "田中",
    "22 Acacia Avenue", "Leeds LS6 2AB", "password: ", "hunter2!x", "licence K41872265", "K41872265",
    "PL61 1090 1014 0000 0712 1981 2874", "-----BEGIN PRIVATE KEY-----\n", "MIIEvQ0Bg\n",
    "The ledger balanced, and nothing else changed. " * 4,
]  # fmt: skip

_pieces = st.integers(0, len(_PIECES) - 1).map(_PIECES.__getitem__)
texts = st.lists(_pieces, min_size=1, max_size=10).map("".join)
_strings = st.lists(_pieces, max_size=3).map("".join) | st.text("a\"'\\ \n😀[{1,;", max_size=4)
_labels = st.sampled_from(
    [
        "card",
        "ssn",
        "patient_name",
        "address",
        "password",
        "role",
        "id",
        "note",
        "b@example.org",
        "B@example.org",
        "Ann Lee",
    ]
)


def _nested(inner):
    containers = st.lists(inner, max_size=3) | st.dictionaries(_labels, inner, max_size=4)
    return containers | containers.map(json.dumps)


_data = st.recursive(
    _strings | st.sampled_from([4111111111111111, -4111111111111111, 531482096.0, 7, None, True]), _nested, max_leaves=6
)


@st.composite
def documents(draw):
    value = draw(st.lists(_data, min_size=1, max_size=3) | st.dictionaries(_labels, _data, max_size=3))
    return json.dumps(value, ensure_ascii=draw(st.booleans()), indent=draw(st.sampled_from([None, 1])))


@st.composite
def tables(draw):
    """A table's text and separator. Rows may be short, long, blank or badly quoted, and the header may be missing."""
    separator, end, file = draw(st.sampled_from(",;\t|")), draw(st.sampled_from(["\n", "\r\n"])), io.StringIO()
    writer = csv.writer(
        file, delimiter=separator, lineterminator=end, quoting=draw(st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]))
    )
    writer.writerows([draw(st.lists(_labels, min_size=2, max_size=4))] if draw(st.integers(0, 4)) else [])
    for row in draw(
        st.lists(
            st.lists(_strings | _data.map(json.dumps), max_size=5) | st.sampled_from(["   ", 'a "b', "CORP\\tom"]),
            max_size=5,
        )
    ):
        file.write(row + end) if isinstance(row, str) else writer.writerow(row)
    return file.getvalue(), separator


anything = texts | documents() | tables().map(lambda table: table[0])


@st.composite
def chunked(draw, source=anything):
    text = draw(source)
    if draw(st.booleans()) and len(text) < 120:
        return list(text)
    cuts = sorted(draw(st.lists(st.integers(0, len(text)), max_size=8)))
    return [text[start:end] for start, end in zip([0, *cuts], [*cuts, None], strict=True)]


def fed(gate, chunks, prompt=""):
    """What is released after each chunk and at the end, with no two chunks taken together."""

    async def go():
        masker = gate.conversation(prompt).masker()
        return [*[await masker.feed(chunk) for chunk in chunks], await masker.feed("", last=True)]

    return asyncio.run(go())


def exposed(gate, chunks, prompt=""):
    """The letters and digits that the stream releases, though the gate masks them in the text that it has been fed.

    Nor may it release what the gate masks in the whole text, unless only a later place gives that value away.
    """
    text = "".join(chunks)
    whole = gate.screen(text, prompt)
    assert whole.error is None
    found_in_place = [finding for finding in whole.findings if not finding.rule.startswith("known")]
    shown = []
    start = 0
    for count, piece in enumerate(fed(gate, chunks, prompt), start=1):
        if not piece.original:
            continue
        so_far = gate.screen("".join(chunks[:count]), prompt).findings
        released = set(range(start, start + len(piece.original))) - _places(piece.findings, start)
        shown += sorted(released & _places([*so_far, *found_in_place]))
        start += len(piece.original)
    assert start == len(text)
    return [text[place] for place in shown if text[place].isalnum()]


def _places(findings, offset=0):
    return {offset + place for finding in findings for place in range(finding.start, finding.end)}
