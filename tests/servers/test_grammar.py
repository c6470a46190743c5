"""The compiled grammars, in the engine that vLLM runs them in, against the channel's own checks."""

import sys
from functools import cache

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agents.decoding.grammar import grammar_for
from protocols.constraints import BannedWords, LengthCap, Vocabulary
from protocols.forms import build_form
from protocols.models import Options, Rules, Sentence

pytestmark = pytest.mark.slow

BANNED = ("apple", "app", "ice cream", "a a b", "café", "straße", "река", "don't")
VOCABULARY = ("ice", "cream", "a", "b", "apple", "pie", "don't", "don", "it's", "cafe")
WORDS = [*VOCABULARY, "ap", "apples", "Apple", "ICE", "ａpple", "café", "STRASSE", "Река", "реки", "t", "7", "海"]
CONSTRAINTS = {
    "banned": [BannedWords(BANNED)],
    "length": [LengthCap(2)],
    "vocabulary": [Vocabulary(VOCABULARY)],
    "banned and length": [BannedWords(BANNED), LengthCap(3)],
    "all": [BannedWords(BANNED), Vocabulary(VOCABULARY), LengthCap(3)],
}


@pytest.fixture(scope="module")
def accepts(fetched):
    sys.path.append(str(fetched / "vllm"))
    import xgrammar

    compiled = cache(xgrammar.GrammarCompiler(xgrammar.TokenizerInfo([])).compile_grammar)

    def accepts(options, text):
        matcher = xgrammar.GrammarMatcher(compiled(grammar_for(options)), terminate_without_stop_token=True)
        return matcher.accept_string(text) and matcher.is_terminated()

    return accepts


def options_for(name, sentence=None):
    rules = Rules()
    for constraint in CONSTRAINTS[name]:
        rules &= constraint.rules
    return Options(rules=rules, sentence=sentence)


def meets(name, text):
    return not any(constraint.violations(text) for constraint in CONSTRAINTS[name])


@pytest.mark.parametrize("name", CONSTRAINTS)
@settings(max_examples=300)
@given(
    st.lists(st.tuples(st.sampled_from(WORDS), st.sampled_from([" ", " ", ", ", "-", "'", "", ".", "\n"])), max_size=5),
    st.sampled_from([None, Sentence(1)]),
)
def test_whatever_a_grammar_accepts_meets_the_constraints(accepts, name, pieces, sentence):
    text = "".join(word + after for word, after in pieces).strip() + "."
    assert meets(name, text) or not accepts(options_for(name, sentence), text)


@pytest.mark.parametrize("name", CONSTRAINTS)
@given(st.lists(st.sampled_from([*VOCABULARY, "Pie"]), min_size=1, max_size=4))
def test_a_plain_sentence_is_accepted_just_if_it_meets_them(accepts, name, words):
    text = " ".join(words) + "."
    assert accepts(options_for(name, Sentence(1)), text) == meets(name, text)


def test_choices_are_spelt_out_whatever_they_hold(accepts):
    options = Options(choices=('say "hi" \\', "река | x"))
    assert [accepts(options, text) for text in (*options.choices, "x", "say")] == [True, True, False, False]


@pytest.mark.parametrize("name", ["uppercase", "emoji-only", "json"])
def test_a_shape_accepts_a_recast_text_and_not_the_original(accepts, name):
    form, text = build_form(name), "Сначала 12 + 3 = 15."
    options = Options(rules=Rules(shape=form.enforced))
    assert [accepts(options, each) for each in (form.recast(text), text, "...")] == [True, False, False]
