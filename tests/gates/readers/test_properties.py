"""What holds in every syntax, however a tool has wrapped it."""

import base64
import itertools
import os
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gates import load_gate
from gates.readers.document import values_of
from gates.text.mask_format import MASK
from gates.text.normalise import normalised, skeleton
from tests.gates.readers.documents import WRAPPERS, WRITERS, people
from tests.gates.streams import exposed

RULES = load_gate("rules")
often = settings(max_examples=int(os.environ.get("GATE_EXAMPLES", 25)))
every_syntax = pytest.mark.parametrize("syntax", WRITERS)
wrappers = st.sampled_from(sorted(WRAPPERS))


def text_of(syntax, wrapper, rows):
    """A document, between two sentences that repeat its values with nothing to tell what they are."""
    first, last = rows[0], rows[-1]
    document = WRAPPERS[wrapper](WRITERS[syntax](rows))
    before = f"We saw {last.ssn} and {last.password} there."
    return f"{before}\n\n{document}\nThen {first.last_name} tried {first.password} again."


def readable(text):
    """The letters and digits of a text's values, with every escape undone."""
    return "".join(skeleton(normalised(value.text).text) for value in values_of(text))


@every_syntax
@often
@given(wrapper=wrappers, rows=people)
def test_a_value_that_is_masked_anywhere_is_masked_everywhere(syntax, wrapper, rows):
    masked = RULES.screen(text_of(syntax, wrapper, rows)).text
    shown = skeleton(masked) + readable(masked)
    assert [value for person in rows for value in person if skeleton(value) in shown] == []
    assert RULES.screen(masked).findings == ()


@every_syntax
@often
@given(wrapper=wrappers, rows=people)
def test_all_but_the_findings_stays_byte_for_byte(syntax, wrapper, rows):
    text = text_of(syntax, wrapper, rows)
    screened = RULES.screen(text)
    edges = [0, *(edge for finding in screened.findings for edge in (finding.start, finding.end)), len(text)]
    kept = [re.escape(text[start:end]) for start, end in zip(edges[::2], edges[1::2], strict=True)]
    # A body in base64 is written anew, and a bare scalar of YAML gains quotation marks.
    mask = r"[\s\S]+?" if syntax == "base64" else rf"""(?:\\?")?(?:{MASK.pattern}[\\"',; ]*?)+"""
    assert re.fullmatch(mask.join(kept), screened.text)
    assert "basic" in readable(screened.text) or "basic" not in readable(text)


@every_syntax
@often
@given(wrapper=wrappers, rows=people)
def test_different_values_never_share_a_mask_and_restoring_gives_the_original(syntax, wrapper, rows):
    text = text_of(syntax, wrapper, rows)
    conversation = RULES.conversation()
    masked = conversation.screen(text).text
    assert conversation.restore(masked) == text
    # An edited text is restored mask by mask, which gives other letters wherever two values shared one.
    assert readable(conversation.restore(f"{masked}\n")) == readable(text)


@every_syntax
@often
@given(wrapper=wrappers, rows=people, cuts=st.lists(st.integers(0, 600), max_size=6))
def test_a_stream_releases_nothing_that_the_text_so_far_would_mask(syntax, wrapper, rows, cuts):
    text = WRAPPERS[wrapper](WRITERS[syntax](rows))
    edges = [0, *sorted(cuts), len(text) + 600]
    chunks = [text[start:end] for start, end in itertools.pairwise(edges)]
    assert exposed(RULES, chunks) == []


def test_a_body_in_base64_is_still_base64():
    head = "Content-Transfer-Encoding: base64\n\n"
    masked = RULES.screen(head + base64.encodebytes(b"Her SSN is 531-48-2096. " * 4).decode()).text
    assert base64.b64decode(masked.removeprefix(head)) == b"Her SSN is [SSN_1]. " * 4
