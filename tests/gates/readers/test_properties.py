"""What holds in every syntax, however a tool has wrapped it."""

import base64
import itertools
import os
import random
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gates import load_gate
from gates.readers.document import values_of
from gates.text.mask_format import MASK
from gates.text.normalise import normalised, skeleton
from tests.gates.readers.documents import WRAPPERS, WRITERS, invent_people, people
from tests.gates.streams import exposed

RULES = load_gate("rules")
EXAMPLES = int(os.environ.get("GATE_EXAMPLES", 15))


def between_sentences(document, rows):
    """Put a document between two sentences that repeat its values with nothing to tell what they are."""
    first = rows[0]
    last = rows[-1]
    before = f"We saw {last.ssn} and {last.password} there."
    return f"{before}\n\n{document}\nThen {first.last_name} tried {first.password} again."


def readable(text):
    """The letters and digits of a text's values, with every escape undone."""
    return "".join(skeleton(normalised(value.text).text) for value in values_of(text))


def check_that_a_value_masked_anywhere_is_masked_everywhere(rows, masked, readable_masked):
    shown = skeleton(masked) + readable_masked
    assert [value for person in rows for value in person if skeleton(value) in shown] == []
    assert RULES.screen(masked).findings == ()


def check_that_all_but_the_findings_stays_byte_for_byte(syntax, text, screened):
    edges = [0, *(edge for finding in screened.findings for edge in (finding.start, finding.end)), len(text)]
    kept = [re.escape(text[start:end]) for start, end in zip(edges[::2], edges[1::2], strict=True)]
    # A body in base64 is written anew, and a bare scalar of YAML gains quotation marks.
    mask = r"[\s\S]+?" if syntax == "base64" else rf"""(?:\\?")?(?:{MASK.pattern}[\\"',; ]*?)+"""
    assert re.fullmatch(mask.join(kept), screened.text)


def check_that_restoring_gives_the_original(conversation, text, masked, readable_text):
    assert conversation.restore(masked) == text
    # An edited text is restored mask by mask, which gives other letters wherever two values shared one.
    assert readable(conversation.restore(f"{masked}\n")) == readable_text


def check_that_a_stream_releases_nothing_that_the_text_so_far_would_mask(text, cuts):
    edges = [0, *sorted(cuts), len(text) + 600]
    chunks = [text[start:end] for start, end in itertools.pairwise(edges)]
    assert exposed(RULES, chunks) == []


def check_document(syntax, wrapper, rows, cuts):
    """The checks share one document, since masking it takes most of the time."""
    document = WRAPPERS[wrapper](WRITERS[syntax](rows))
    text = between_sentences(document, rows)
    conversation = RULES.conversation()
    screened = conversation.screen(text)
    readable_text = readable(text)
    readable_masked = readable(screened.text)

    check_that_a_value_masked_anywhere_is_masked_everywhere(rows, screened.text, readable_masked)
    check_that_all_but_the_findings_stays_byte_for_byte(syntax, text, screened)
    assert "basic" in readable_masked or "basic" not in readable_text
    check_that_restoring_gives_the_original(conversation, text, screened.text, readable_text)
    check_that_a_stream_releases_nothing_that_the_text_so_far_would_mask(document, cuts)


@pytest.mark.parametrize("syntax", WRITERS)
def test_each_syntax_in_each_wrapper(syntax):
    rng = random.Random(syntax)
    crowd = invent_people(rng)
    # Over all the wrappers, these are enough people for every surname and every symbol.
    for wrapper, count in zip(WRAPPERS, itertools.cycle([3, 1, 2, 1]), strict=False):
        cuts = [rng.randrange(100 * count) for _ in range(4)]
        check_document(syntax, wrapper, list(itertools.islice(crowd, count)), cuts)


@settings(max_examples=EXAMPLES)
@given(
    syntax=st.sampled_from(sorted(WRITERS)),
    wrapper=st.sampled_from(sorted(WRAPPERS)),
    rows=people,
    cuts=st.lists(st.integers(0, 600), max_size=6),
)
def test_any_document(syntax, wrapper, rows, cuts):
    check_document(syntax, wrapper, rows, cuts)


def test_a_body_in_base64_is_still_base64():
    head = "Content-Transfer-Encoding: base64\n\n"
    masked = RULES.screen(head + base64.encodebytes(b"Her SSN is 531-48-2096. " * 4).decode()).text
    assert base64.b64decode(masked.removeprefix(head)) == b"Her SSN is [SSN_1]. " * 4
