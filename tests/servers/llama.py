"""A real llama-server on loopback, and the conversion of small models to the format that it reads."""

import json
import socket
import subprocess
import time
import urllib.request
from contextlib import contextmanager, suppress

import gguf
from safetensors.torch import load_file

# llama.cpp's name for each kind of model, and for the way that its tokenizer splits words.
_FAMILIES = {"smollm3": ("smollm3", "llama-bpe"), "llama": ("llama", "smollm"), "granitemoehybrid": ("granite", "dbrx")}


def write_gguf(folder, path, layers=None):
    """Convert SmolLM2, SmolLM3, or a Granite 4.0 that has neither experts nor Mamba layers, with 8-bit weights.

    With `layers`, only the first so many are kept, which gives a fast model that writes nonsense.
    """
    config = json.loads((folder / "config.json").read_text())
    config["num_hidden_layers"] = layers or config["num_hidden_layers"]
    architecture, word_splitter = _FAMILIES[config["model_type"]]
    writer = gguf.GGUFWriter(path, architecture)
    _add_shape(writer, config)
    _add_tokenizer(writer, config, folder, word_splitter)
    _add_weights(writer, config, folder)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


def _add_shape(writer, config):
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    if writer.arch == "granite":
        writer.add_attention_scale(config["attention_multiplier"])
        writer.add_embedding_scale(config["embedding_multiplier"])
        writer.add_residual_scale(config["residual_multiplier"])
        writer.add_logit_scale(config["logits_scaling"])


def _add_tokenizer(writer, config, folder, word_splitter):
    tokenizer = json.loads((folder / "tokenizer.json").read_text())
    vocabulary = tokenizer["model"]["vocab"] | {token["content"]: token["id"] for token in tokenizer["added_tokens"]}
    tokens = sorted(vocabulary, key=vocabulary.get)
    types = dict.fromkeys(tokens, gguf.TokenType.NORMAL)
    for token in tokenizer["added_tokens"]:
        # The server leaves control tokens out of a reply, and has to see one such as <tool_call>.
        types[token["content"]] = gguf.TokenType.CONTROL if token["special"] else gguf.TokenType.USER_DEFINED
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(word_splitter)
    writer.add_token_list(tokens)
    writer.add_token_types([types[token] for token in tokens])
    writer.add_token_merges(
        [pair if isinstance(pair, str) else " ".join(pair) for pair in tokenizer["model"]["merges"]]
    )
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)
    writer.add_chat_template(_chat_template(folder))


def _chat_template(folder):
    file = folder / "chat_template.jinja"
    if file.exists():
        return file.read_text()
    return json.loads((folder / "tokenizer_config.json").read_text())["chat_template"]


def _add_weights(writer, config, folder):
    heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    for name, tensor in _llama_tensors(folder):
        if name.startswith("model.layers.") and int(name.split(".")[2]) >= config["num_hidden_layers"]:
            continue
        weights = tensor.float().numpy()
        if count := heads.get(name.split(".")[-2]):
            # transformers rotates a head's two halves against each other, and llama.cpp rotates neighbours.
            weights = weights.reshape(count, 2, -1, weights.shape[1]).swapaxes(1, 2).reshape(weights.shape)
        kind = gguf.GGMLQuantizationType.Q8_0 if weights.ndim == 2 else gguf.GGMLQuantizationType.F32
        writer.add_tensor(names.get_name(name, try_suffixes=[".weight"]), gguf.quantize(weights, kind), raw_dtype=kind)


def _llama_tensors(folder):
    """Yield each tensor under the name that Llama gives it. Granite stacks two of Llama's matrices in one."""
    tensors = (item for path in sorted(folder.glob("*.safetensors")) for item in load_file(path).items())
    for name, tensor in tensors:
        if "shared_mlp.input_linear" in name:
            gate, up = tensor.chunk(2)
            yield name.replace("shared_mlp.input_linear", "mlp.gate_proj"), gate
            yield name.replace("shared_mlp.input_linear", "mlp.up_proj"), up
        else:
            yield name.replace("shared_mlp.output_linear", "mlp.down_proj"), tensor


@contextmanager
def llama_server(program, model, *options):
    """Yield the server's URL once it is healthy."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [program, "--model", model, "--alias", "smollm2", "--host", "127.0.0.1", "--port", str(port), "--offline"]
    command += ["--parallel", "4", "--ctx-size", "4096", "--threads", "1", "--poll", "0", "--cache-ram", "0", *options]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
        try:
            while not _healthy(port):
                assert server.poll() is None, f"{command} ended"
                time.sleep(0.05)
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            server.kill()


def _healthy(port):
    with suppress(OSError), urllib.request.urlopen(f"http://127.0.0.1:{port}/health", timeout=5):
        return True
    return False
