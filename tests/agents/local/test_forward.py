from functools import cache

import numpy as np
import pytest
import torch
from transformers import AutoModelForCausalLM, GPT2Config, LlamaConfig, Qwen2Config

from agents.local.forward import CachedForward, Head

TINY = {"vocab_size": 99, "hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 4, "initializer_range": 0.2}
GROUPED = TINY | {"num_key_value_heads": 2, "intermediate_size": 48}
CONFIGS = {"llama": LlamaConfig(**GROUPED), "qwen2": Qwen2Config(**GROUPED), "gpt2": GPT2Config(**TINY)}


@pytest.fixture(scope="module", params=["real", *CONFIGS])
def pair(request, model_files, tmp_path_factory):
    folder = model_files.folder
    if request.param != "real":
        torch.manual_seed(0)
        folder = tmp_path_factory.mktemp("model")
        AutoModelForCausalLM.from_config(CONFIGS[request.param]).save_pretrained(folder)
    return CachedForward(folder, "cpu"), AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32).eval()


@pytest.mark.parametrize(
    "prompts",
    [
        [(5, 6, 7)] * 3,
        [(5, 6, 7, 8, 9), (5, 6, 7), (5, 6, 7, 30, 31, 32, 33)],
        [(5,), (6, 7), (8, 9, 10)],
        [(5, 6), (5, *range(10, 99), *range(10, 99)), (5, 7)],
        [(*range(10, 99), *range(10, 99), *own) for own in [(5,), (6, 7, 8), (9, 9)]],
    ],
    ids=["same", "shared prefix", "nothing shared", "long", "long prefix"],
)
def test_logits_match_a_plain_forward_pass(pair, prompts):
    forward, reference = pair
    columns = np.arange(3, 90, 2)
    head = Head(forward.output, columns)

    @cache
    def plain(tokens):
        return reference(torch.tensor([tokens]), logits_to_keep=1).logits[0, -1, columns].numpy()

    def check(rows, sequences):
        with torch.no_grad():
            expected = [*map(plain, sequences)]
        np.testing.assert_allclose(rows.logits, expected, atol=2e-3)

    rows, sequences = forward.start(prompts, head), prompts
    check(rows, sequences)
    for kept, added in [([2, 0], [(11,), (12,)]), ([1, 0, 1], [(13,), tuple(range(20, 45)), (15,)]), ([2], [(16,)])]:
        rows.select(kept)
        rows.feed(added)
        sequences = [sequences[row] + more for row, more in zip(kept, added, strict=True)]
        check(rows, sequences)
    check(forward.start(prompts, head), prompts)  # The cached prefix is as it was.

    # A kept row is gone on from, up to where a prompt departs from it.
    forward.keep(rows, 0, sequences[0])
    later = [(*prompts[0], 40), (*sequences[0][:-2], 41, 42), (*prompts[2], 43)]
    check(forward.start(later, head), later)
