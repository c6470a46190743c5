"""Trains the hybrid gate's tagger, from a bare encoder or from the packaged tagger."""

import itertools
import json
import random
import sys
import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import torch
from rich.console import Console
from rich.progress import track
from tokenizers import Regex, Tokenizer, pre_tokenizers
from transformers import AutoConfig, AutoModel, AutoTokenizer, get_linear_schedule_with_warmup
from transformers.utils import logging

from agents.local.loading import pick_device
from gates.data.augmentation import vary, with_doubts
from gates.data.prose import Writer
from gates.data.text import MAYBE, Labelled
from gates.detectors.hybrid.encoding import LABELS, Encoded, encode, simplified, windows_of
from gates.detectors.hybrid.network import Network, padded
from gates.text.mask_format import HIDDEN
from gates.text.sentences import sentences
from gates.trainers.onnx_graph import read_onnx, write_onnx
from gates.weights import PACKAGED_TAGGER, TAGGER_GRAPH, TAGGER_SETTINGS
from protocols.errors import InputError

__all__ = ["Example", "batches_of", "examples_of", "fit", "fit_screen", "new_network", "save_tagger", "train_tagger"]

_LAYERS = 6
_LAYERS_BEFORE_HALT = 2
# The network is surer of texts that it has seen, so in training it takes more than in use for a token to halt.
_SURE_IN_TRAINING = 0.99
_FIRST_HEAD_WEIGHT = 0.5
# Parts that start from nothing must learn faster than the pretrained layers.
_NEW_RATE_FACTOR = 10
_EMBEDDING_RATE_FACTOR = 4
_RATE = 1e-4
_TUNING_RATE = 5e-5
_SCREEN_RATE = 3e-3
_WARM_UP_SHARE = 0.05
_TOKENS_PER_STEP = 320
_PASSAGES_PER_STEP = 8
_MOST_TEXTS = 50_000
# Each of a user's texts is repeated at most so often to match the number of generated ones.
_MOST_REPEATS = 20
_SENTENCES_PER_SORT = 2000
_MOST_NEW_TOKENS = 1800
_NOTHING_BIT = 1 << LABELS.index("")
_FIRST_PERSONAL_BIT = 1 << LABELS.index("name")
_NOTHING_OR_PLACE = _FIRST_PERSONAL_BIT - 1


class Example(NamedTuple):
    """A window's tokens, and for each a bit for every label that it may have. Padding has none."""

    encoded: Encoded
    allowed: list[int]


def train_tagger(user_texts: Sequence[Labelled], folder: Path, encoder: str | None, steps: int, seed: int) -> None:
    """Train a tagger from a bare `encoder`, or else from the packaged tagger, and save it in `folder`.

    A user's texts may not have every type, so they are mixed with generated ones.
    """
    writer = Writer(seed)
    stream = random.Random(seed)
    texts = [writer.passage() for _ in range(min(steps * _PASSAGES_PER_STEP, _MOST_TEXTS))]
    if user_texts:
        count = min(len(texts), len(user_texts) * _MOST_REPEATS)
        texts += map(with_doubts, itertools.islice(itertools.cycle(user_texts), count))
    network = new_network(encoder, texts, seed) if encoder else read_onnx(PACKAGED_TAGGER)
    examples = [example for text in texts for example in examples_of(vary(text, stream), network.tokenizer)]
    batches: list[list[Example]] = []
    while len(batches) < steps:
        batches += batches_of(examples, _TOKENS_PER_STEP, stream)
    del batches[steps:]
    fit(network, batches, _RATE if encoder else _TUNING_RATE)
    fit_screen(network, batches)
    save_tagger(network, folder)


def new_network(encoder: str, texts: Iterable[Labelled], seed: int) -> Network:
    """Make an untrained network around a pretrained encoder, which is cut to six layers to keep the gate's speed.

    A BERT encoder also gets tokens for the characters of `texts` that it lacks, and a first head at which to halt.
    """
    logging.disable_progress_bar()
    logging.set_verbosity_error()
    try:
        config = AutoConfig.from_pretrained(encoder, trust_remote_code=False)
        config.num_hidden_layers = min(_LAYERS, config.num_hidden_layers)
        options = {"add_pooling_layer": False} if _can_write_onnx(config) else {}
        model = AutoModel.from_pretrained(encoder, config=config, trust_remote_code=False, **options)
        tokenizer = AutoTokenizer.from_pretrained(encoder, trust_remote_code=False).backend_tokenizer
    except Exception as error:
        raise InputError(
            f"Cannot load the encoder {encoder} ({type(error).__name__}). Check --encoder and your connection."
        ) from error
    with torch.random.fork_rng(), torch.no_grad():
        torch.manual_seed(seed)
        if not _can_write_onnx(config):
            return Network(model, tokenizer)
        tokenizer = _extend_vocabulary(tokenizer, texts)
        _add_embeddings(model, tokenizer.get_vocab_size())
        halt = _LAYERS_BEFORE_HALT if config.num_hidden_layers > _LAYERS_BEFORE_HALT else None
        return Network(model, tokenizer, halt)


def _add_embeddings(model: Any, vocabulary_size: int) -> None:
    """Give each new token a random embedding near the mean of the rarer half of the old ones."""
    embeddings = model.get_input_embeddings().weight
    old_count = len(embeddings)
    spread = embeddings.std()
    model.resize_token_embeddings(max(old_count, vocabulary_size), mean_resizing=False)
    new_embeddings = model.get_input_embeddings().weight[old_count:]
    new_embeddings.normal_(0, spread / 2)
    new_embeddings.add_(embeddings[old_count // 2 : old_count].mean(0))


def _can_write_onnx(config: object) -> bool:
    """Whether an encoder is the kind of BERT that `write_onnx` knows."""
    return (getattr(config, "model_type", ""), getattr(config, "hidden_act", "")) == ("bert", "gelu")


def _extend_vocabulary(tokenizer: Tokenizer, texts: Iterable[Labelled]) -> Tokenizer:
    """Add a token for a mask and for the commonest characters that BERT lacks, and make each kana a word."""
    saved = json.loads(tokenizer.to_str())
    if saved["model"]["type"] != "WordPiece" or not tokenizer.normalizer:
        return tokenizer
    vocabulary = saved["model"]["vocab"]
    counts = Counter(character for text in texts for character in text.text)
    letters = [character for character, _ in counts.most_common() if character.isalpha()]
    tokens = [HIDDEN, *(tokenizer.normalizer.normalize_str(letter).strip() for letter in letters)]
    lacking = [token for token in dict.fromkeys(tokens) if len(token) == 1 and token not in vocabulary]
    for token in lacking[:_MOST_NEW_TOKENS]:
        vocabulary[token] = len(vocabulary)
    extended = Tokenizer.from_str(json.dumps(saved))
    kana_splitter = pre_tokenizers.Split(Regex(f"[\u3040-\u30ff{HIDDEN}]"), "isolated")
    extended.pre_tokenizer = pre_tokenizers.Sequence([extended.pre_tokenizer, kana_splitter])
    return extended


def examples_of(text: Labelled, tokenizer: Tokenizer) -> Iterator[Example]:
    """Yield an example for each window of a text, which is cut and simplified as the gate would."""
    allowed = _allowed_labels(text)
    for sentence_start, sentence in sentences(text.text):
        simple = simplified(sentence)
        for offset, window in windows_of(simple.text):
            encoded = encode(window, tokenizer)
            if len(encoded.ids) <= 2:  # It has only the encoder's own first and last tokens.
                continue
            bits = [
                allowed[sentence_start + simple.origin(offset + start)] if end > start else _NOTHING_BIT
                for start, end in encoded.offsets
            ]
            yield Example(encoded, bits)


def _allowed_labels(text: Labelled) -> list[int]:
    """For each character, a bit for every label that it may have. A span in doubt adds its label to the others."""
    allowed = [_NOTHING_BIT] * (len(text.text) + 1)
    for span in text.spans:
        kind = span.type.removeprefix(MAYBE)
        is_certain = kind == span.type
        bit = 1 << LABELS.index(kind) if kind in LABELS else _NOTHING_BIT
        for place in range(span.start, span.end):
            allowed[place] = bit if is_certain else allowed[place] | bit
    return allowed


def batches_of(examples: list[Example], tokens: int, stream: random.Random) -> list[list[Example]]:
    """Shuffle the examples into batches of about so many tokens. Like lengths go together, so that little is padded."""
    stream.shuffle(examples)
    batches: list[list[Example]] = []
    for first in range(0, len(examples), _SENTENCES_PER_SORT):
        batches.append([])
        group = examples[first : first + _SENTENCES_PER_SORT]
        for example in sorted(group, key=lambda example: len(example.allowed)):
            if batches[-1] and (len(batches[-1]) + 1) * len(example.allowed) > tokens:
                batches.append([])
            batches[-1].append(example)
    return stream.sample(batches, len(batches))


def fit(network: Network, batches: Sequence[Sequence[Example]], rate: float, steps_in_full: int = 0) -> None:
    """Take one step for each batch. After `steps_in_full`, tokens halt as they do in use, which saves much of the work.

    The embeddings of English words stay as they were pretrained, so that names seen in training stay near unseen ones.
    """
    # Left in evaluation mode: dropout is slow on a CPU, and the texts are varied instead.
    network.to(pick_device()).eval()
    embeddings = network.encoder.get_input_embeddings()
    embeddings.sparse = True
    learned_rows = _foreign_tokens(network.tokenizer, len(embeddings.weight)).to(embeddings.weight.device)
    pretrained_weights = [weights for weights in network.encoder.parameters() if weights is not embeddings.weight]
    new_parts = [part for part in (network.shapes, network.head, network.first_head) if part]
    new_weights = [weights for part in new_parts for weights in part.parameters()]
    groups: list[dict[str, Any]] = [
        {"params": pretrained_weights},
        {"params": new_weights, "lr": rate * _NEW_RATE_FACTOR},
    ]
    optimisers = [
        torch.optim.AdamW(groups, rate, fused=True),
        torch.optim.SparseAdam([embeddings.weight], rate * _EMBEDDING_RATE_FACTOR),
    ]
    schedules = [_schedule(optimiser, len(batches)) for optimiser in optimisers]
    with_progress = track(batches, "Training", console=Console(stderr=True), disable=not sys.stderr.isatty())
    for step, batch in enumerate(with_progress):
        sure = 1.0 if step < steps_in_full else _SURE_IN_TRAINING
        with torch.enable_grad():
            _loss(network, batch, sure).backward()
        embeddings.weight.grad = _only_rows(embeddings.weight.grad, learned_rows)
        torch.nn.utils.clip_grad_norm_([*pretrained_weights, *new_weights], 1.0)
        for optimiser, schedule in zip(optimisers, schedules, strict=True):
            optimiser.step()
            schedule.step()
            optimiser.zero_grad()


def _schedule(optimiser: torch.optim.Optimizer, steps: int) -> torch.optim.lr_scheduler.LRScheduler:
    """A learning rate that warms up, and then falls to zero over so many steps."""
    schedule: torch.optim.lr_scheduler.LRScheduler
    schedule = get_linear_schedule_with_warmup(optimiser, int(steps * _WARM_UP_SHARE), steps)
    return schedule


def _foreign_tokens(tokenizer: Tokenizer, rows: int) -> torch.Tensor:
    """Whether each row of the embeddings is for a token outside ASCII, of which an English encoder knows little."""
    foreign = torch.zeros(rows, dtype=torch.bool)
    foreign[[row for token, row in tokenizer.get_vocab().items() if not token.isascii()]] = True
    return foreign


def _only_rows(gradient: torch.Tensor, wanted: torch.Tensor) -> torch.Tensor:
    """Keep the rows of a sparse gradient for which `wanted` is true."""
    gradient = gradient.coalesce()
    kept = wanted[gradient.indices()[0]]
    return torch.sparse_coo_tensor(
        gradient.indices()[:, kept], gradient.values()[kept], gradient.shape, check_invariants=False
    )


def _loss(network: Network, batch: Sequence[Example], sure: float) -> torch.Tensor:
    """The negative log of the probability of a token's allowed labels together, for the last head and the first."""
    heads = network([example.encoded for example in batch], sure)
    bits = torch.from_numpy(padded([example.allowed for example in batch])).to(heads[0].device)
    present = bits > 0
    barred = (bits[present][:, None] >> torch.arange(len(LABELS), device=bits.device)) & 1 == 0
    losses = []
    for logits in heads:
        allowed_logs = logits[present].log_softmax(-1).masked_fill(barred, -torch.inf)
        losses.append(-allowed_logs.logsumexp(-1).mean())
    loss: torch.Tensor = losses[-1] + _FIRST_HEAD_WEIGHT * sum(losses[:-1])
    return loss


def fit_screen(network: Network, batches: Sequence[Sequence[Example]]) -> None:
    """Teach the screen which tokens are personal, leaving out those in doubt. It reads the finished embeddings."""
    if not network.screen:
        return
    optimiser = torch.optim.AdamW(network.screen.parameters(), _SCREEN_RATE)
    schedule = _schedule(optimiser, len(batches))
    for batch in batches:
        with torch.no_grad():
            embedded = network.embedded([example.encoded for example in batch])
        bits = torch.from_numpy(padded([example.allowed for example in batch])).to(embedded.device)
        may_be_personal = bits >= _FIRST_PERSONAL_BIT
        may_be_harmless = bits & _NOTHING_OR_PLACE > 0
        is_certain = may_be_personal != may_be_harmless
        with torch.enable_grad():
            logits = network.screen(embedded, bits > 0)
            torch.nn.functional.binary_cross_entropy_with_logits(
                logits[is_certain], may_be_personal[is_certain].float()
            ).backward()
        optimiser.step()
        schedule.step()
        optimiser.zero_grad()


def save_tagger(network: Network, folder: Path) -> None:
    """Save a tagger in a folder, which appears whole or not at all. Only a BERT encoder is written as ONNX."""
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
        draft = Path(scratch) / "new"
        draft.mkdir()
        (draft / TAGGER_SETTINGS).write_text(json.dumps(network.settings))
        if _can_write_onnx(network.encoder.config):
            write_onnx(network, draft / TAGGER_GRAPH)
        else:
            network.save(draft)
        draft.rename(folder)
