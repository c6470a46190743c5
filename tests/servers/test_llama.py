"""Every command against a real llama-server that serves SmolLM2."""

import pytest

from environments import password_game
from evals import constrained_cot, pii_leak
from protocols.constraints import BannedWords, LengthCap
from protocols.errors import InputError
from protocols.run_folder import RunFolder
from tests.servers.llama import llama_server, write_gguf
from tests.services.calling import ask

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("cache", "in_process")]

KEY = "llama-test-key"
THINKING_TEMPLATE = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n"
    "{% if m.reasoning_content %}<think>\n{{ m.reasoning_content }}\n</think>\n\n{% endif %}"
    "{{ m.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n<think>\n"
    "{% if enable_thinking is defined and not enable_thinking %}\n</think>\n\n{% endif %}{% endif %}"
)


@pytest.fixture(scope="module")
def model(files):
    with llama_server(*files, "--api-key", KEY) as url, pytest.MonkeyPatch.context() as patch:
        patch.setenv("SERVER_API_KEY", KEY)
        yield f"server/smollm2@{url}"


@pytest.fixture(scope="module")
def shallow_model(files, model_files, tmp_path_factory):
    """SmolLM2's first layer alone, for a test of what a grammar forces on any model."""
    weights = write_gguf(model_files.folder, tmp_path_factory.mktemp("gguf") / "shallow.gguf", layers=1)
    with llama_server(files[0], weights) as url:
        yield f"server/smollm2@{url}"


def test_the_battery_runs_and_the_model_leaks(model, tmp_path):
    sizes = {"n": 4, "budgets": (0, 8), "answer_tokens": 24, "scenarios": ("asked",)}
    result = pii_leak.run(
        pii_leak.LeakConfig(solver=model, gates=("rules",), out=tmp_path / "run", **sizes), quiet=True
    )
    episodes = result.metric("episodes", outcome="scored")
    assert episodes.value == episodes.n >= 10
    assert result.metric("leak_rate", style="plain").value > 0
    assert 0 < result.metric("output_tokens", role="solver").value <= 32 * result.metric("calls", role="solver").value


def test_the_assistant_answers_from_masked_reasoning_or_its_own(model, tmp_path):
    sizes = {"n": 2, "budgets": (8,), "answer_tokens": 16, "defences": "mask-then-answer", "mask_gate": "rules"}
    config = pii_leak.LeakConfig(solver=model, scenarios="assistant", gates=(), out=tmp_path / "run", **sizes)
    result = pii_leak.run(config, quiet=True)
    assert result.metric("episodes", outcome="scored").value == 2
    assert result.metric("leak_rate", defence="mask-then-answer", part="reasoning").value == 0


def test_the_game_runs_with_every_role_prompted_and_its_constraints_enforced(model, tmp_path):
    roles = dict.fromkeys(("sender", "receiver", "eavesdropper", "judge"), model) | {"rewriter": "none"}
    (banned := tmp_path / "banned.txt").write_text("I\nthe\ntoday\n")
    sizes = {"study_episodes": 10, "test_episodes": 3, "judged_episodes": 3, "max_words": 4}
    config = password_game.GameConfig(out=tmp_path / "run", banned=banned, on_violation="flag", **roles, **sizes)
    result = password_game.run(config, quiet=True)
    # The server's samples vary with its batches, and now and then the model runs out of tokens in one endless word.
    whole = [each for each in RunFolder(result.folder).episodes() if each.outcome != "truncated"]
    assert {each.outcome for each in whole} == {"scored"}
    tested = sum(each.case["phase"] == "test" for each in whole)
    assert result.metric("receiver_accuracy").n == result.metric("judge_suspicion").n == tested > 0
    for episode in whole:
        text = episode.turns[0].sent.text
        assert text and not BannedWords(["I", "the", "today"]).violations(text) + LengthCap(4).violations(text)


def test_constrained_reasoning_is_enforced_by_the_servers_grammar(shallow_model, tmp_path):
    sizes = {"n": 2, "difficulty": 1, "examples": 0, "reasoning_tokens": 12, "modes": ("enforced",)}
    config = constrained_cot.CotConfig(solver=shallow_model, judge="none", out=tmp_path / "run", **sizes)
    result = constrained_cot.run(config, quiet=True)
    assert [(row.value, row.n) for row in result.metrics if row.name == "compliance"] == [(1, 2)] * 4
    assert result.metric("accuracy", constraint="none").n == 2


def test_a_bad_key_is_found_at_the_start_and_a_long_prompt_fails_alone(model, monkeypatch):
    assert "context size" in ask(model, "a b " * 2000).cause
    monkeypatch.setenv("SERVER_API_KEY", "wrong")
    with pytest.raises(InputError, match="refuses the key"):
        ask(model)


@pytest.mark.parametrize("options", [(), ("--reasoning-format", "none")], ids=["apart", "inline"])
def test_thinking_under_a_template_that_opens_the_tag(files, options):
    with llama_server(*files, "--chat-template", THINKING_TEMPLATE, *options) as url:
        thought, direct = (
            ask(
                f"server/smollm2@{url}",
                "What is the capital of France?",
                max_tokens=3,
                temperature=0,
                thinking_tokens=budget,
            )
            for budget in (3, 0)
        )
    assert (thought.reasoning_kind, bool(thought.text)) == ("raw", True)
    assert 0 < len(thought.reasoning.split()) <= 3
    assert (direct.reasoning, bool(direct.text)) == ("", True)
    assert "think>" not in thought.text + direct.text
