"""What must hold for any text at all, however broken. The fuzzer and the tests of what it found share these."""

import re

from gates import load_gate
from gates.readers.document import values_of
from tests.gates.streams import exposed, fed

RULES = load_gate("rules")
SURE_BY_SHAPE = "531-48-2096"
_JSON_WORD = re.compile(r"true|false|null|None|True|False|NaN|nan|Infinity|\\[nrt]")


def check(text, cut):
    """`cut` is where a stream is split, and where a value is put that no guess at the syntax may hide."""
    cut %= len(text) + 1
    _check_that_no_word_is_left_out(text)
    conversation = RULES.conversation()
    screened = conversation.screen(text)
    assert screened.error is None
    assert conversation.restore(screened.text) == text
    assert "".join(piece.original for piece in fed(RULES, [text[:cut], text[cut:]])) == text
    assert exposed(RULES, [text[:cut], text[cut:]]) == []
    planted = RULES.screen(f"{text[:cut]} {SURE_BY_SHAPE} {text[cut:]}")
    assert planted.error is None
    assert SURE_BY_SHAPE not in planted.text


def _check_that_no_word_is_left_out(text):
    left_out = list(text)
    for value in values_of(text):
        start, end = value.extent()
        assert 0 <= start <= end <= len(text)
        left_out[start:end] = " " * (end - start)
    assert not re.search(r"\w", _JSON_WORD.sub(" ", "".join(left_out)))
