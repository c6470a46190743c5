"""Streams a text through a gate, and texts that are hard to stream."""

import asyncio

from hypothesis import strategies as st

_PIECES = [
    "531-48-2096", "531482096", " is her SSN", "SSN ", "4111 1111 1111 1111", "4111 1111", "card ", "(312) 555-0148",
    "+44 20 7946 0958", " x12", "call ",
    "ada.l@example.org", "ada [at] example dot org", "2001:db8::4b2:91af", "10.0.0.7",
    "3c:7a:91:e4:0b:5d", "4 March 1980", "born ", "May", "five three one", " four eight ", "2096", "NTMxLTQ4LTIwOTY=",
    "5 3 1", "\u200b", "\\u0035", "\\n", "%40", "\x1b[31m", " ", " ", "\n", ".", "-", ",", "7", "a",
    "531", "48", ", and then ", " dash ", " is followed by ", "0x", "4", "cinco ", "ssn,n\n", "5314820,7\n",
    "and so ", '{"a": ', '"', "}",
    "The ledger balanced, and nothing else changed. " * 4,
]  # fmt: skip


@st.composite
def chunked(draw):
    text = "".join(draw(st.lists(st.sampled_from(_PIECES), min_size=1, max_size=10)))
    if draw(st.booleans()) and len(text) < 80:
        return list(text)
    cuts = sorted(draw(st.lists(st.integers(0, len(text)), max_size=8)))
    return [text[start:end] for start, end in zip([0, *cuts], [*cuts, None], strict=True)]


def sieved(gate, chunks, prompt=""):
    """What is released after each chunk and at the end, with no two chunks taken together."""

    async def go():
        sieve = gate.conversation(prompt).sieve()
        return [*[await sieve.feed(chunk) for chunk in chunks], await sieve.feed("", last=True)]

    return asyncio.run(go())


def exposed(gate, chunks, prompt=""):
    """The characters that the stream releases and the whole-text gate masks in tiers B and C."""
    text, hidden, position = "".join(chunks), set(), 0
    for piece in sieved(gate, chunks, prompt):
        hidden |= {position + at for each in piece.findings for at in range(each.start, each.end)}
        position += len(piece.original)
    assert position == len(text)
    risky = [
        each for each in gate.screen(text, prompt).findings if each.type not in ("name", "company", "job_title", "sex")
    ]
    return [text[at] for each in risky for at in range(each.start, each.end) if at not in hidden]
