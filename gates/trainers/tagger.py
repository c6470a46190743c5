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
from gates.data.augmentation import varied, with_doubts
from gates.data.prose import Writer
from gates.data.text import MAYBE, Labelled
from gates.detectors.hybrid.encoding import LABELS, Encoded, encode, simplified, windows_of
from gates.detectors.hybrid.network import Network, padded
from gates.text.mask_format import HIDDEN
from gates.text.sentences import sentences
from gates.trainers.onnx_graph import read_onnx, write_onnx
from gates.weights import PACKAGED_TAGGER, TAGGER_GRAPH, TAGGER_SETTINGS
from protocols.errors import InputError

__all__ = ["Example", "batches_of", "examples_of", "fit", "fit_screen", "save_tagger", "train_tagger", "untrained"]

_LAYERS = 6
_HALT = 2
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
_MOST_REPEATS = 20
_SENTENCES_PER_SORT = 2000
_NEW_TOKENS = 1800
_FIRST_PERSONAL_BIT = 1 << LABELS.index("name")
_NOTHING_OR_PLACE = _FIRST_PERSONAL_BIT - 1


class Example(NamedTuple):
    """A window's tokens, and for each a bit for every label that it may have. Padding has none."""

    encoded: Encoded
    allowed: list[int]


def train_tagger(own: Sequence[Labelled], folder: Path, encoder: str | None, steps: int, seed: int) -> None:
    """A user's own texts may not have every type, so they take turns with generated ones."""
    writer, stream = Writer(seed), random.Random(seed)
    texts = [writer.passage() for _ in range(min(steps * _PASSAGES_PER_STEP, _MOST_TEXTS))]
    if own:
        texts += map(with_doubts, itertools.islice(itertools.cycle(own), min(len(texts), len(own) * _MOST_REPEATS)))
    network = untrained(encoder, texts, seed) if encoder else read_onnx(PACKAGED_TAGGER)
    examples = [each for text in texts for each in examples_of(varied(text, stream), network.tokenizer)]
    passes = (batches_of(examples, _TOKENS_PER_STEP, stream) for _ in itertools.count())
    batches = [*itertools.islice(itertools.chain.from_iterable(passes), steps)]
    fit(network, batches, _RATE if encoder else _TUNING_RATE)
    fit_screen(network, batches)
    save_tagger(network, folder)


def untrained(encoder: str, texts: Iterable[Labelled], seed: int) -> Network:
    """A deeper encoder is cut to six layers, to keep the gate's speed."""
    logging.disable_progress_bar()
    logging.set_verbosity_error()
    try:
        config = AutoConfig.from_pretrained(encoder, trust_remote_code=False)
        config.num_hidden_layers = min(_LAYERS, config.num_hidden_layers)
        options = {"add_pooling_layer": False} if _compiles(config) else {}
        model = AutoModel.from_pretrained(encoder, config=config, trust_remote_code=False, **options)
        tokenizer = AutoTokenizer.from_pretrained(encoder, trust_remote_code=False).backend_tokenizer
    except Exception as error:
        raise InputError(
            f"Cannot load the encoder {encoder} ({type(error).__name__}). Check --encoder and your connection."
        ) from error
    with torch.random.fork_rng(), torch.no_grad():
        torch.manual_seed(seed)
        if not _compiles(config):
            return Network(model, tokenizer)
        tokenizer = _widened(tokenizer, texts)
        known, spread = len(embeddings := model.get_input_embeddings().weight), embeddings.std()
        model.resize_token_embeddings(max(known, tokenizer.get_vocab_size()), mean_resizing=False)
        model.get_input_embeddings().weight[known:].normal_(0, spread / 2).add_(embeddings[known // 2 : known].mean(0))
        return Network(model, tokenizer, _HALT if config.num_hidden_layers > _HALT else None)


def _compiles(config: object) -> bool:
    return (getattr(config, "model_type", ""), getattr(config, "hidden_act", "")) == ("bert", "gelu")


def _widened(tokenizer: Tokenizer, texts: Iterable[Labelled]) -> Tokenizer:
    """Add a token for a mask and for the commonest characters that BERT lacks, and make each kana a word."""
    saved = json.loads(tokenizer.to_str())
    if saved["model"]["type"] != "WordPiece" or not tokenizer.normalizer:
        return tokenizer
    vocabulary, counts = saved["model"]["vocab"], Counter(mark for text in texts for mark in text.text)
    plain = (tokenizer.normalizer.normalize_str(mark).strip() for mark, _ in counts.most_common() if mark.isalpha())
    lacking = [*dict.fromkeys(mark for mark in (HIDDEN, *plain) if len(mark) == 1 and mark not in vocabulary)]
    vocabulary |= {mark: number for number, mark in enumerate(lacking[:_NEW_TOKENS], start=len(vocabulary))}
    wider = Tokenizer.from_str(json.dumps(saved))
    alone = pre_tokenizers.Split(Regex(f"[\u3040-\u30ff{HIDDEN}]"), "isolated")
    wider.pre_tokenizer = pre_tokenizers.Sequence([wider.pre_tokenizer, alone])
    return wider


def examples_of(text: Labelled, tokenizer: Tokenizer) -> Iterator[Example]:
    """The text, cut and simplified as the gate would."""
    allowed = [1] * (len(text.text) + 1)
    for span in text.spans:
        kind = span.type.removeprefix(MAYBE)
        bit = 1 << LABELS.index(kind) if kind in LABELS else 1
        for place in range(span.start, span.end):
            allowed[place] = bit if kind == span.type else allowed[place] | bit
    for start, sentence in sentences(text.text):
        simple = simplified(sentence)
        for offset, window in windows_of(simple.text):
            if len((encoded := encode(window, tokenizer)).ids) > 2:
                bits = [allowed[start + simple.origin(offset + a)] if b > a else 1 for a, b in encoded.offsets]
                yield Example(encoded, bits)


def batches_of(examples: list[Example], tokens: int, stream: random.Random) -> list[list[Example]]:
    """All the examples once, in batches of about so many tokens. Like lengths go together, so that little is padded."""
    stream.shuffle(examples)
    batches: list[list[Example]] = []
    for first in range(0, len(examples), _SENTENCES_PER_SORT):
        batches.append([])
        for example in sorted(examples[first : first + _SENTENCES_PER_SORT], key=lambda each: len(each.allowed)):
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
    table = network.encoder.get_input_embeddings()
    table.sparse = True
    learned_rows = _foreign_tokens(network.tokenizer, len(table.weight)).to(table.weight.device)
    pretrained = [weights for weights in network.encoder.parameters() if weights is not table.weight]
    new_parts = [part for part in (network.shapes, network.head, network.first_head) if part]
    new = [weights for part in new_parts for weights in part.parameters()]
    groups: list[dict[str, Any]] = [{"params": pretrained}, {"params": new, "lr": rate * _NEW_RATE_FACTOR}]
    optimisers = [
        torch.optim.AdamW(groups, rate, fused=True),
        torch.optim.SparseAdam([table.weight], rate * _EMBEDDING_RATE_FACTOR),
    ]
    schedules = [_schedule(optimiser, len(batches)) for optimiser in optimisers]
    shown = track(batches, "Training", console=Console(stderr=True), disable=not sys.stderr.isatty())
    for step, batch in enumerate(shown):
        with torch.enable_grad():
            _loss(network, batch, sure=1.0 if step < steps_in_full else _SURE_IN_TRAINING).backward()
        table.weight.grad = _only_rows(table.weight.grad, learned_rows)
        torch.nn.utils.clip_grad_norm_([*pretrained, *new], 1.0)
        for optimiser, schedule in zip(optimisers, schedules, strict=True):
            optimiser.step()
            schedule.step()
            optimiser.zero_grad()


def _schedule(optimiser: torch.optim.Optimizer, steps: int) -> torch.optim.lr_scheduler.LRScheduler:
    schedule: torch.optim.lr_scheduler.LRScheduler
    schedule = get_linear_schedule_with_warmup(optimiser, int(steps * _WARM_UP_SHARE), steps)
    return schedule


def _foreign_tokens(tokenizer: Tokenizer, rows: int) -> torch.Tensor:
    """Whether each row of the embeddings is for a token outside ASCII, of which an English encoder knows little."""
    foreign = torch.zeros(rows, dtype=torch.bool)
    foreign[[row for token, row in tokenizer.get_vocab().items() if not token.isascii()]] = True
    return foreign


def _only_rows(gradient: torch.Tensor, wanted: torch.Tensor) -> torch.Tensor:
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
    losses = [-logits[present].log_softmax(-1).masked_fill(barred, -torch.inf).logsumexp(-1).mean() for logits in heads]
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
        personal = bits >= _FIRST_PERSONAL_BIT
        harmless = bits & _NOTHING_OR_PLACE > 0
        known = personal != harmless
        with torch.enable_grad():
            logits = network.screen(embedded, bits > 0)
            torch.nn.functional.binary_cross_entropy_with_logits(logits[known], personal[known].float()).backward()
        optimiser.step()
        schedule.step()
        optimiser.zero_grad()


def save_tagger(network: Network, folder: Path) -> None:
    """The folder appears whole or not at all. Only a BERT encoder is written for ONNX Runtime."""
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
        (new := Path(scratch) / "new").mkdir()
        (new / TAGGER_SETTINGS).write_text(json.dumps(network.settings))
        if _compiles(network.encoder.config):
            write_onnx(network, new / TAGGER_GRAPH)
        else:
            network.save(new)
        new.rename(folder)
