"""What `hf/` must do for every architecture, as tiny random models, and for every chat template that TRL ships."""

import re
from datetime import datetime
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
import torch
from tokenizers import Tokenizer, decoders, models, pre_tokenizers
from transformers import AutoConfig, AutoModelForCausalLM, PreTrainedTokenizerFast

from agents.local import model as local_model
from agents.local.chat_format import ChatFormat
from agents.local.model import LocalModel
from protocols.errors import InputError
from protocols.models import Options, Prompt
from protocols.records import Message

pytestmark = pytest.mark.slow

TEMPLATES = {
    path.stem: path.read_text()
    for path in sorted((Path(find_spec("trl").origin).parent / "chat_templates").glob("*.jinja"))
    # The others are for training, or take their content as lists of pictures and texts.
    if not re.search("training|idefics|llava|smolvlm", path.stem)
}
SIZES = {
    "hidden_size": 32, "intermediate_size": 48, "num_hidden_layers": 2, "num_attention_heads": 4,
    "num_key_value_heads": 2, "head_dim": 8, "initializer_range": 0.3, "pad_token_id": None, "bos_token_id": None,
}  # fmt: skip
WINDOWED = {"sliding_window": 16, "layer_types": ["sliding_attention", "full_attention"]}
EXPERTS = {"num_experts_per_tok": 1, "num_local_experts": 2}
LINEAR = {"linear_key_head_dim": 8, "linear_value_head_dim": 8, "linear_num_key_heads": 2, "linear_num_value_heads": 2}
LONG_ROPE = {"rope_type": "longrope", "rope_theta": 1e4, "short_factor": [1.0] * 4, "long_factor": [9.0] * 4}
ARCHITECTURES = {
    "llama": {},
    "qwen3": {},
    "qwen3_moe": {"num_experts": 2, "num_experts_per_tok": 1, "moe_intermediate_size": 8},
    "qwen3_5_text": LINEAR | {"layer_types": ["linear_attention", "full_attention"]},
    "lfm2": {"layer_types": ["conv", "full_attention"]},
    "gemma2": WINDOWED,
    "gemma3_text": WINDOWED,
    "gpt_oss": WINDOWED | EXPERTS,
    "mixtral": EXPERTS | {"sliding_window": 16},
    "olmoe": {"num_experts": 2, "num_experts_per_tok": 1},
    "granitemoe": EXPERTS,
    "phi3": {"rope_parameters": LONG_ROPE, "original_max_position_embeddings": 128},
}
QUESTION = [Message(speaker="user", text="Which flower?")]
THOUGHT, ANSWER = "It is tulip.", "Nice weather."


def tokenizer_for(template):
    """Bytes, and the template's own markers as control tokens."""
    backend = Tokenizer(
        models.BPE({each: at for at, each in enumerate(sorted(pre_tokenizers.ByteLevel.alphabet()))}, [])
    )
    backend.pre_tokenizer, backend.decoder = pre_tokenizers.ByteLevel(add_prefix_space=False), decoders.ByteLevel()
    markers = sorted({*re.findall(r"<[^<>\s'\"{}]{2,40}>|\[/?[A-Z]{4,}\]", template)})
    return PreTrainedTokenizerFast(
        tokenizer_object=backend,
        chat_template=template,
        bos_token="<s>",
        eos_token="</s>",
        extra_special_tokens=markers,
    )


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_a_reply_is_the_models_own_whatever_its_batch(architecture, tmp_path):
    # The tokenizer has a token that the output layer lacks, as Gemma 3's has.
    (tokenizer := tokenizer_for(TEMPLATES["smollm2"])).add_tokens("<image>", special_tokens=True)
    sizes = (
        SIZES | ARCHITECTURES[architecture] | {"vocab_size": len(tokenizer) - 1, "eos_token_id": tokenizer.eos_token_id}
    )
    torch.manual_seed(0)
    (reference := AutoModelForCausalLM.from_config(AutoConfig.for_model(architecture, **sizes)).eval()).save_pretrained(
        tmp_path
    )
    tokenizer.save_pretrained(tmp_path)
    model, texts = LocalModel(tmp_path), ("Hi", "Hi!", "Hi, and a good deal more than that. " * 2)
    chats = [[Message(speaker="system", text="Be brief."), Message(speaker="user", text=text)] for text in texts]
    chosen = model.complete([Prompt(chat, Options(choices=("y", "n"))) for chat in chats])
    written = model.complete([Prompt(chat, Options(6, temperature=0)) for chat in chats])
    for chat, choice, reply in zip(chats, chosen, written, strict=True):
        turns = [{"role": each.speaker, "content": each.text} for each in chat]
        asked = tokenizer.apply_chat_template(turns, add_generation_prompt=True, return_dict=False)
        with torch.no_grad():
            logits = reference(torch.tensor([[*asked, *reply.token_ids]]), use_cache=False).logits[0, len(asked) - 1 :]
        assert choice.probabilities == pytest.approx(logits[0, tokenizer.encode("yn")].softmax(0).tolist(), abs=1e-3)
        assert [*reply.token_ids] == logits[:-1].argmax(1).tolist()


class Actor:
    """Takes the place of a model's weights, and goes on from any prompt as `script` says."""

    def __init__(self, tokenizer, script):
        self.reader = self.output = self
        self.context = 10_000
        self.weight, self.stops = np.zeros(len(tokenizer)), tokenizer.eos_token_id
        self._tokenizer, self._script, self.prompts = tokenizer, script, []

    def continues_reply(self, row):
        return False

    def admit(self, row):
        self.prompts.append(self._tokenizer.decode(row.tokens))
        self._row, self._rest = row, [*self._tokenizer.encode(self._script(self.prompts[-1])), self.stops]
        return True

    def advance(self):
        self._row.known = len(self._row.tokens)

    def final_states(self, rows):
        return self._rest.pop(0), [0]

    def head(self, tokens):
        return lambda token: 100 * np.eye(1, len(self._tokenizer), token)

    def release(self, row):
        pass


def acting(template, script, monkeypatch):
    actor = Actor(tokenizer := tokenizer_for(TEMPLATES[template]), script)
    monkeypatch.setattr(local_model.AutoTokenizer, "from_pretrained", lambda _: tokenizer)
    monkeypatch.setattr(local_model, "load_network", lambda *_: actor)
    return LocalModel(Path()), actor, tokenizer


def own_prompt(tokenizer, thinking):
    switches = {"enable_thinking": thinking, "thinking": thinking}
    switches |= (
        {"reasoning_effort": "high" if thinking else "none"} if "['none', 'high']" in tokenizer.chat_template else {}
    )
    turns = [{"role": "user", "content": QUESTION[0].text}]
    switches["strftime_now"] = datetime(2026, 1, 1, 12).strftime
    return tokenizer.apply_chat_template(turns, tokenize=False, add_generation_prompt=True, **switches)


# By how a template's name starts: what its models write before and after a thought, from their makers' cards.
THINKERS = {
    "gptoss": ("<|channel|>analysis<|message|>", "<|end|><|start|>assistant<|channel|>final<|message|>"),
    "gemma4|diffusion_gemma": ("<|channel>thought\n", "<channel|>"),
    "mistral_(large|medium)": ("[THINK]", "[/THINK]"),
    "inkling": ("<|content_thinking|>", "<|end_message|><|message_model|><|content_text|>"),
    "muse": (" to=self<|message|>", "<|eom|><|start|>assistant to=user<|message|>"),
    r"deepseek(_r1|v3$|v3_v[256]|v4)|glm|laguna|lfm2_2_5|nemotron|olmo3_think": ("<think>", "</think>"),
    r"qwen3(_v2|_\d|_thinking|$)": ("<think>", "</think>"),
}  # fmt: skip


@pytest.mark.parametrize("template", TEMPLATES)
def test_the_prompt_is_the_templates_own_and_reasoning_never_reaches_the_text(template, monkeypatch):
    opening, closing = next((marks for names, marks in THINKERS.items() if re.match(names, template)), ("", ""))

    def script(prompt):
        """A thinker opens its thought unless the prompt has, and answers once that is closed."""
        turn = re.split(r"flower\?|100\?", prompt)[-1]
        if not opening or closing in turn:
            return ANSWER
        return ("" if opening.strip() in turn else opening) + THOUGHT + closing + ANSWER

    model, actor, tokenizer = acting(template, script, monkeypatch)
    assert model.thinks == bool(opening)
    for budget in (99, 0, None):
        actor.prompts.clear()
        (reply,) = model.complete([Prompt(QUESTION, Options(99, temperature=0, thinking_tokens=budget))])
        assert reply.text == ANSWER
        if budget is not None:
            own = own_prompt(tokenizer, bool(budget and opening))
            added = re.sub(r"\s", "", actor.prompts[0].removeprefix(own))
            marks = [re.sub(r"\s", "", each) for each in ([opening] if budget else [opening + closing, closing])]
            assert added in ("", *marks)
            assert not re.search(r"</think>\s*<think>", actor.prompts[0])
        if budget and opening:
            assert (reply.reasoning, reply.reasoning_kind) == (THOUGHT, "raw")
            assert THOUGHT in actor.prompts[1]


@pytest.mark.parametrize("template", ["gemma", "mistral", "smollm2"])
def test_a_system_message_reaches_a_template_that_has_no_such_turn(template):
    prompt = Prompt([Message(speaker="system", text="Be brief."), *QUESTION], Options())
    assert re.search(
        r"Be brief\..*Which flower", ChatFormat(tokenizer_for(TEMPLATES[template])).rendered(prompt).text, re.S
    )


def test_a_prompt_does_not_change_with_the_day():
    chat = ChatFormat(tokenizer_for("{{ strftime_now('%d %B %Y') }}: {{ messages[0].content }}"))
    assert chat.rendered(Prompt(QUESTION, Options())).text == "01 January 2026: Which flower?"


def test_a_template_whose_reasoning_has_no_marks_is_refused():
    template = "{{ messages[0].content }}{% if thinking is not defined or thinking %} Muse aloud first.{% endif %}"
    with pytest.raises(InputError, match="not known here"):
        ChatFormat(tokenizer_for(template))
