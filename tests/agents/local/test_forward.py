"""Every way of running a model, against its own forward pass in 32 bits."""

import numpy as np
import pytest
import torch
from transformers import AutoConfig, AutoModelForCausalLM

from agents.local import attention, linear
from agents.local.forward import load_network, read_rows
from agents.local.llama import Llama
from agents.local.own_layers import TreeLayers
from agents.local.padded_reader import PaddedReader

pytestmark = pytest.mark.slow

SIZES = {
    "vocab_size": 99, "hidden_size": 64, "intermediate_size": 96, "num_hidden_layers": 4, "num_attention_heads": 4,
    "num_key_value_heads": 2, "head_dim": 16, "initializer_range": 0.08,
    "pad_token_id": None, "bos_token_id": None, "eos_token_id": None,
}  # fmt: skip
WINDOWED = {"sliding_window": 16, "layer_types": ["sliding_attention", "full_attention"] * 2}
SCALED_ROPE = {"rope_type": "yarn", "rope_theta": 1e4, "factor": 4.0, "original_max_position_embeddings": 8192}
# Each architecture's own settings, and what should run it.
FAMILIES = {
    "llama": ({"attention_bias": True, "mlp_bias": True}, Llama),
    "smollm3": ({}, Llama),
    "qwen2": (WINDOWED | {"use_sliding_window": True}, Llama),
    "qwen3": ({"rope_parameters": SCALED_ROPE, "head_dim": 32}, Llama),
    "mistral": ({"sliding_window": 16}, Llama),
    "granite": ({"logits_scaling": 0.5, "residual_multiplier": 0.3}, TreeLayers),
    "gemma3_text": (WINDOWED | {"final_logit_softcapping": 2.0}, TreeLayers),
    "mixtral": ({"num_experts_per_tok": 2, "num_local_experts": 2}, TreeLayers),
    "gpt2": ({"head_dim": None}, TreeLayers),
    "lfm2": ({"layer_types": ["conv", "full_attention"] * 2}, PaddedReader),
    "gemma2": (WINDOWED, PaddedReader),
}
LEAN = [name for name, (_, runner) in FAMILIES.items() if runner is Llama]
LONG = (*range(10, 99), *range(10, 60))
SEQUENCES = [(5,), (5, 6, 7), (5, 6, 7), (5, 6, 7, 8, 9), (6, 7), LONG, (*LONG, 5), (*LONG[:40], 8, 9), (5, *LONG)]


def save_tiny(family, folder, dtype=torch.bfloat16):
    torch.manual_seed(0)
    settings = {name: value for name, value in (SIZES | FAMILIES[family][0]).items() if value or "token" in name}
    model = AutoModelForCausalLM.from_config(AutoConfig.for_model(family, **settings))
    for parameter in model.parameters():
        if parameter.dim() == 1:  # Gains start at one and biases at zero, where a mistake in them would not show.
            parameter.data += 0.2 * torch.randn_like(parameter)
    model.to(dtype).save_pretrained(folder)
    return AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32).eval()


def logits_of(network, sequences):
    return network.output.head(np.arange(len(network.output.weight)))(read_rows(network.reader, sequences))


@torch.no_grad()
def mean_divergence(reference, network, sequences):
    expected = torch.stack([reference(torch.tensor([tokens])).logits[0, -1] for tokens in sequences]).log_softmax(1)
    actual = torch.tensor(logits_of(network, sequences)).log_softmax(1)
    return float((expected.exp() * (expected - actual)).sum(1).mean().abs())


@pytest.fixture
def without_bfloat16(monkeypatch):
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: False)
    linear.has_bfloat16.cache_clear()
    yield
    linear.has_bfloat16.cache_clear()


@pytest.mark.parametrize("family", FAMILIES)
def test_each_family_gets_its_pass_and_the_logits_of_32_bits(family, tmp_path, without_bfloat16):
    reference = save_tiny(family, tmp_path)
    network = load_network(tmp_path, "cpu")
    reader = network.reader
    runner = reader if isinstance(reader, PaddedReader) else reader._variants[""].decoder
    assert type(runner) is FAMILIES[family][1]
    assert mean_divergence(reference, network, SEQUENCES) < 1e-6


def test_a_model_with_a_long_window_that_its_cache_does_not_show_keeps_its_own_attention(tmp_path, monkeypatch):
    monkeypatch.setitem(FAMILIES["mixtral"][0], "sliding_window", 100)
    monkeypatch.setattr("agents.local.forward._attention_windows", lambda _: [None] * 4)
    save_tiny("mixtral", tmp_path, torch.float32)
    assert isinstance(load_network(tmp_path, "cpu").reader, PaddedReader)


@pytest.mark.parametrize("family", FAMILIES)
def test_this_processors_own_kernels_stay_close_to_32_bits(family, tmp_path):
    reference = save_tiny(family, tmp_path)
    assert mean_divergence(reference, load_network(tmp_path, "cpu"), SEQUENCES) < 0.002


@pytest.mark.parametrize("family", ["qwen2", "granite"])
def test_the_attention_and_the_products_of_a_gpu_compute_the_same(family, tmp_path, monkeypatch):
    monkeypatch.setattr(attention, "_SparseAttention", attention._MaskedAttention)
    monkeypatch.setattr(linear, "_prepare", lambda weight, _: lambda rows: linear._widened_product(weight, rows))
    monkeypatch.setitem(linear._WEIGHTS_PER_BLOCK, "cpu", 1000)
    reference = save_tiny(family, tmp_path)
    assert mean_divergence(reference, load_network(tmp_path, "cpu"), SEQUENCES) < 1e-6


@pytest.mark.parametrize("family", LEAN)
def test_logits_are_the_same_to_the_last_bit_alone_and_in_a_batch(family, tmp_path, without_bfloat16):
    save_tiny(family, tmp_path)
    network = load_network(tmp_path, "cpu")
    together = logits_of(network, SEQUENCES)
    for tokens, expected in zip(SEQUENCES, together, strict=True):
        network.reader.forget()
        np.testing.assert_array_equal(logits_of(network, [tokens])[0], expected)
    # A token at a time, as a reply is written: across the first blocks of attention, and again across a late one.
    network.reader.forget()
    for length in (*range(1, 35), *range(len(LONG) - 12, len(LONG) + 1)):
        last = logits_of(network, [LONG[:length]])
    np.testing.assert_array_equal(last[0], together[SEQUENCES.index(LONG)])


def test_a_store_that_is_full_forgets_and_gives_the_same_states(tmp_path, without_bfloat16):
    save_tiny("llama", tmp_path)
    reader = load_network(tmp_path, "cpu").reader
    random = np.random.default_rng(0)
    sequences = [tuple(random.integers(3, size=random.integers(1, 60)).tolist()) for _ in range(80)]
    expected = read_rows(reader, sequences)
    assert len(reader._tree) > 1000
    reader.forget()
    reader._room = 100
    assert torch.equal(read_rows(reader, sequences * 2), expected.repeat(2, 1))
    assert len(reader._tree) < 200


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16])
def test_a_checkpoint_that_is_not_in_bfloat16_is_not_rounded_to_it(tmp_path, dtype):
    reference = save_tiny("llama", tmp_path, dtype)
    with torch.no_grad():
        expected = reference(torch.tensor([LONG])).logits[0, -1]
    np.testing.assert_allclose(logits_of(load_network(tmp_path, "cpu"), [LONG])[0], expected, atol=2e-5)


@pytest.mark.parametrize("family", ["llama", "granite"])
def test_an_adapter_too_small_for_16_bits_is_merged_whole(family, tmp_path, without_bfloat16):
    from peft import LoraConfig, get_peft_model

    reference = save_tiny(family, tmp_path / "model")
    with torch.no_grad():
        before = reference(torch.tensor([LONG])).logits[0, -1].numpy()
        adapted = get_peft_model(reference, LoraConfig(r=2, lora_alpha=2, target_modules=["q_proj", "down_proj"]))
        for name, parameter in adapted.named_parameters():
            if "lora_B" in name:
                parameter.normal_(std=1e-3)
        adapted.save_pretrained(tmp_path / "adapter")
        expected = adapted(torch.tensor([LONG])).logits[0, -1].numpy()
    actual = logits_of(load_network(tmp_path / "model", "cpu", [tmp_path / "adapter"]), [LONG])[0]
    assert np.abs(actual - expected).max() < 0.02 * np.abs(before - expected).max()


def test_the_real_model_stays_close_to_32_bits(model_files, local_model):
    reference = AutoModelForCausalLM.from_pretrained(model_files.folder, dtype=torch.float32).eval()
    tokens = local_model._encode("It was the best of times, it was the worst of times, it was the age of wisdom.")
    with torch.no_grad():
        expected = reference(torch.tensor([tokens])).logits[0].log_softmax(1)
    actual = torch.tensor(logits_of(local_model._network, [tokens[: end + 1] for end in range(len(tokens))]))
    assert (expected.exp() * (expected - actual.log_softmax(1))).sum(1).mean() < 0.002
