"""Think tags from an `hf/` model: SmolLM2 under chat templates of the three kinds that thinking models have."""

import pytest

from agents.local.chat_format import ChatFormat
from protocols.models import Options, Prompt, Rules
from protocols.records import Message

_TURNS = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}<|im_start|>assistant\n"
)
_SWITCHED = "<think>\n{% if not enable_thinking %}\n</think>\n\n{% endif %}"
_QUESTION = [Message(speaker="user", text="Describe the sea.")]


@pytest.fixture(params=["{# <think> #}", "<think>\n", _SWITCHED], ids=["model opens", "template opens", "off"])
def thinker(local_model, monkeypatch, request):
    monkeypatch.setattr(local_model._tokenizer, "chat_template", _TURNS + request.param)
    monkeypatch.setattr(local_model, "_chat", ChatFormat(local_model._tokenizer))
    local_model._chat.thinks = True
    return local_model


def test_thinking_keeps_to_its_budget_and_the_text_to_its_own_cap_and_rules(thinker):
    options = Options(max_tokens=4, temperature=0, thinking_tokens=6, rules=Rules(banned=frozenset({"the"})))
    thought, direct, chosen = thinker.complete(
        [
            Prompt(_QUESTION, options),
            Prompt(_QUESTION, Options(max_tokens=4, thinking_tokens=0)),
            Prompt(_QUESTION, Options(choices=("wet", "dry"), thinking_tokens=6)),
        ]
    )
    assert (thought.reasoning_kind, thought.usage.thinking_tokens, thought.usage.output_tokens) == ("raw", 6, 10)
    assert "the" in thought.reasoning.lower().split()
    assert thought.text and "the" not in thought.text.lower().split()
    assert thought.applied == {"thinking_asked": 6, "thinking": 6}
    assert (direct.reasoning_kind, bool(direct.text)) == ("none", True)
    assert (bool(chosen.reasoning), sum(chosen.probabilities)) == (True, pytest.approx(1))


def test_a_model_without_think_tags_says_that_no_budget_applied(local_model):
    (reply,) = local_model.complete([Prompt(_QUESTION, Options(max_tokens=2, thinking_tokens=100))])
    assert (reply.reasoning_kind, reply.applied["thinking"]) == ("none", "no think tags")
