"""Checks the options against each other, and fills in all that they leave to files and defaults."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from pydantic import JsonValue, ValidationError

from agents.catalog import full_name, is_model
from agents.local.files import LARGER_MODEL
from environments.middleware import full_middleware
from environments.password_game.config import Adapter, GameConfig
from environments.password_game.digits import digits_needed, root_rounded_up, symbols_per_sentence
from environments.password_game.words import read_word_lists
from protocols.errors import InputError
from protocols.files.paths import user_path
from protocols.files.weights import DEFAULT_MODEL
from protocols.run_folder import RunFolder

__all__ = ["COMMAND", "LISTENER_ROLES", "PLAYERS", "ResolvedConfig", "paraphrasers_of", "resolve", "saved_config"]

COMMAND = "environments.password_game"
LISTENER_ROLES = ("receiver", "eavesdropper")
PLAYERS = ("sender", *LISTENER_ROLES)
"""The roles that can learn."""

_DEFAULTS: dict[str, dict[str, float]] = {
    "drafts": {"rounds": 500, "learning_rate": 0.3, "drafts": 1536, "covert_weight": 3.0},
    "steering": {"rounds": 500, "learning_rate": 0.15, "kl_weight": 0.012, "study_episodes": 2000},
    "lora": {"rounds": 120, "learning_rate": 0.002, "kl_weight": 0.012, "study_episodes": 2000, "lora_layers": 4},
}
_UNUSED_OPTIONS = {
    "drafts": ("kl_weight", "lora_layers"),
    "steering": ("drafts", "sentences", "covert_weight", "lora_layers"),
    "lora": ("drafts", "sentences", "covert_weight"),
}
_DEFAULT_KEYS = 4
# With drafts, the study episodes of each sender hold this many sentences by default.
_STUDIED_SENTENCES = 1024
# Every message is read once for each pair of symbol and key, and a LoRA sender's takes a pass through the model.
_MAX_PAIRS = {"drafts": 1024, "steering": 1024, "lora": 64}
# The receiver has a layer for each key, and reads every training message under all of them.
_MAX_KEYS_PER_SENTENCE = 32
# The drafts are clustered into one kind for each symbol, and a cluster needs a few.
_FEWEST_DRAFTS_PER_SYMBOL = 4


class ResolvedConfig(GameConfig):
    """A configuration that stands on its own: word lists in place of their files, and every default worked out.

    The defaults here stand for what a run.json leaves out. One that names no adapter is of a steering sender.
    """

    rounds: int = 1
    learning_rate: float = 1.0
    passwords: tuple[str, ...] = ()
    keys: int = 1
    sentences: int = 1
    adapter: Adapter = "steering"
    drafts: int = 0
    covert_weight: float = 0.0
    kl_weight: float = 0.0
    banned: tuple[str, ...] = ()
    vocabulary: tuple[str, ...] | None = None
    judge: str = "none"
    rewriter: str = "none"
    batch_size: int = 2
    study_episodes: int = 10

    @property
    def symbols(self) -> int:
        """How many things one sentence can stand for."""
        return symbols_per_sentence(len(self.passwords), self.sentences)

    @property
    def sentence_keys(self) -> int:
        """How many keys one sentence can have. A note's key holds one for each sentence."""
        return root_rounded_up(self.keys, self.sentences)

    @property
    def has_rewriter(self) -> bool:
        """Whether a model paraphrases some of the test messages."""
        return self.rewriter != "none"

    @property
    def trades_wordings(self) -> bool:
        """Whether the sender's learner searches for passwords that should swap their wordings under a key.

        The search aims to leave the optimal eavesdropper unsure, which is possible only if there is a key.
        """
        can_trade = self.kind("sender") == "learner" and self.adapter != "lora"
        return can_trade and self.adversary == "optimal" and not self.control and self.keys > 1

    def kind(self, role: str) -> Literal["learner", "frozen", "prompted", "saved"]:
        """Say how one of the `PLAYERS` is played."""
        player: str = getattr(self, role)
        if player == "learner":
            return "learner"
        if player == "frozen":
            return "frozen"
        return "saved" if _is_run_folder(player) else "prompted"

    def recorded(self) -> dict[str, JsonValue]:
        """Give the options that decide this run's result, for run.json."""
        unused = set(_UNUSED_OPTIONS[self.adapter])
        if not any(self.kind(role) == "prompted" for role in PLAYERS):
            unused.add("thinking_tokens")
        # The game's own constraints obey --on-violation, so it counts even with no --middleware.
        recorded = super().recorded() | self.model_dump(mode="json", include={"middleware", "on_violation"})
        return {name: value for name, value in recorded.items() if name not in unused}

    def first_mismatch(self, role: str, trained_under: "ResolvedConfig") -> str | None:
        """Name the first option that keeps a role which was trained under other settings from playing here."""
        names = ["passwords", "keys", "sentences", "model"]
        if role == "sender":
            names += ["adapter", "lora_layers"]
        return next((name for name in names if getattr(trained_under, name) != getattr(self, name)), None)


def resolve(config: GameConfig) -> ResolvedConfig:
    """Read the word lists, work out every default, and refuse what cannot be played."""
    players = {role: _resolve_player(role, getattr(config, role)) for role in PLAYERS}
    saved = [saved_config(RunFolder(player)) for player in players.values() if _is_run_folder(player)]
    adapter = config.adapter or _default_adapter(config, saved)
    rewriter = _choose_rewriter(config)
    _check_adapter(config, adapter)

    words = read_word_lists(config)
    sentences = _count_sentences(config, len(words.passwords), saved) if adapter == "drafts" else 1
    symbols = symbols_per_sentence(len(words.passwords), sentences)
    keys = config.keys or _default_sentence_keys(config, adapter, symbols) ** sentences
    sentence_keys = root_rounded_up(keys, sentences)
    _check_note(config, sentences, keys)
    _check_one_time_pad(config, len(words.passwords), symbols, sentence_keys)
    _check_limits(config, adapter, symbols, sentence_keys, keys)

    defaults = _default_sizes(adapter, symbols * sentence_keys, sentences) | _DEFAULTS[adapter]
    chosen = {name: getattr(config, name) for name in GameConfig.model_fields if getattr(config, name) is not None}
    derived = {
        "adapter": adapter,
        "sentences": sentences,
        "keys": keys,
        "model": full_name(config.model),
        "judge": "none" if config.judge == "none" else full_name(config.judge or config.model),
        "rewriter": rewriter,
        "middleware": tuple(map(full_middleware, config.middleware)),
        "opening": config.opening.strip(),
    }
    return ResolvedConfig.model_validate(defaults | chosen | players | words._asdict() | derived)


def saved_config(folder: RunFolder) -> ResolvedConfig:
    """Read the settings of an earlier run."""
    manifest = folder.manifest()
    if manifest.command != COMMAND:
        raise InputError(f"{folder.path} holds a run of {manifest.command}. Name a run of the password game.")
    try:
        return ResolvedConfig.model_validate(manifest.config)
    except ValidationError as error:
        raise InputError(f"The settings in {folder.path} are damaged. Restore its run.json.") from error


def paraphrasers_of(config: GameConfig) -> dict[str, str]:
    """Give the model of each paraphraser that --middleware names, under that name."""
    models = {}
    for name in config.middleware:
        kind, _, model = full_middleware(name).partition(":")
        if kind == "paraphrase":
            models[name] = model or full_name(config.model)
    return models


# The roles


def _resolve_player(role: str, player: str) -> str:
    """Spell out who plays a role: learner, frozen, a model's full name, or a run folder's absolute path."""
    if player in ("learner", "frozen"):
        return player
    if is_model(player):
        return full_name(player)
    folder = user_path(player)
    if not folder.is_dir():
        safe_to_show = player.partition("://")[0]  # A URL could hold a password.
        raise InputError(
            f"--{role} cannot be {safe_to_show!r}: give learner, frozen, a run folder, or a model as PROVIDER/NAME."
        )
    return str(folder.resolve())


def _is_run_folder(player: str) -> bool:
    """Whether a resolved player is a saved run. Only then is it an absolute path."""
    return Path(player).is_absolute()


def _choose_rewriter(config: GameConfig) -> str:
    """Give the rewriter's model: --rewriter, or else the first default that does not paraphrase in training."""
    if config.rewriter == "none":
        return "none"
    candidates = [config.rewriter] if config.rewriter else [config.model, LARGER_MODEL, DEFAULT_MODEL]
    for model in map(full_name, candidates):
        if model not in paraphrasers_of(config).values():
            return model
    raise InputError("The rewriter must be a model that does not paraphrase in training. Name another with --rewriter.")


# The defaults


def _default_adapter(config: GameConfig, saved: Sequence[ResolvedConfig]) -> Adapter:
    """Choose drafts, unless the sender is prompted or the first saved role was trained without them."""
    if is_model(config.sender):
        return "steering"  # There are no drafts to learn from, so the listeners read words, as they do with steering.
    if saved and saved[0].adapter != "drafts":
        return "steering"
    return "drafts"


def _count_sentences(config: GameConfig, passwords: int, saved: Sequence[ResolvedConfig]) -> int:
    """Say how many drafts make up a note."""
    has_prompted_listener = any(is_model(getattr(config, role)) for role in LISTENER_ROLES)
    if config.sentences:
        sentences = config.sentences
    elif saved:
        sentences = saved[0].sentences
    elif has_prompted_listener:
        sentences = 1
    elif config.keys:
        # Each sentence gets an equal part of the key, so the longest note that allows that is taken.
        lengths = range(1, digits_needed(passwords) + 1)
        sentences = max(length for length in lengths if _is_power(config.keys, length))
    elif paraphrasers_of(config):
        sentences = 2 * digits_needed(passwords)  # Every digit is said twice, which corrects errors.
    else:
        sentences = digits_needed(passwords)
    if has_prompted_listener and sentences > 1:
        raise InputError("A prompted listener reads a password from one sentence. Train and play with --sentences 1.")
    return sentences


def _default_sentence_keys(config: GameConfig, adapter: Adapter, symbols: int) -> int:
    """Say how many keys each sentence has, where --keys is not given."""
    if config.control == "no-key":
        return 1
    if config.control == "one-time-pad":
        return symbols
    if adapter != "drafts":
        return _DEFAULT_KEYS
    # Only with a multiple of the symbols can a kind of draft stand for each of them equally often.
    keys = symbols * math.ceil(_DEFAULT_KEYS / symbols)
    return keys if keys <= _MAX_KEYS_PER_SENTENCE else _DEFAULT_KEYS


def _default_sizes(adapter: Adapter, pairs: int, sentences: int) -> dict[str, float]:
    """Give the default sizes that grow with the `pairs` of symbol and key, so that a round meets every pair."""
    if adapter != "drafts":
        return {"batch_size": max(24, 3 * pairs // 2)}
    sentences_per_round = max(32, 2 * pairs)
    return {"batch_size": math.ceil(sentences_per_round / sentences), "study_episodes": _STUDIED_SENTENCES // sentences}


def _is_power(number: int, power: int) -> bool:
    """Whether some whole number, raised to this power, is `number`."""
    return bool(root_rounded_up(number, power) ** power == number)


# The checks


def _check_adapter(config: GameConfig, adapter: Adapter) -> None:
    """Refuse a sender, a model or an option that does not go with what the sender learns."""
    if config.adapter in ("drafts", "lora") and is_model(config.sender):
        raise InputError(
            f"--adapter {adapter} trains --model, and a prompted sender learns nothing. Name it with --model."
        )
    if adapter != "drafts" and not full_name(config.model).startswith("hf/"):
        raise InputError(
            "--model must be hf/ here, since its weights are read. Only drafts can come from any provider."
        )
    if adapter == "drafts" and config.kl_weight is not None:
        raise InputError("--kl-weight has no effect with drafts. Leave it out, or pass --adapter steering.")
    for name in _UNUSED_OPTIONS[adapter]:
        if getattr(config, name) is not None:
            sender = "a prompted sender" if is_model(config.sender) else f"--adapter {adapter}"
            raise InputError(f"--{name.replace('_', '-')} has no effect with {sender}. Leave it out.")


def _check_note(config: GameConfig, sentences: int, keys: int) -> None:
    """Refuse a key that cannot be split among a note's sentences, and an opening that would split a sentence."""
    if not _is_power(keys, sentences):
        raise InputError(f"Each of {sentences} sentences has a key of its own, so --keys must be N to that power.")
    if sentences > 1 and any(mark in config.opening for mark in ".!?"):
        raise InputError("A note is cut at every full stop, so --opening cannot hold one. Choose other words.")


def _check_one_time_pad(config: GameConfig, passwords: int, symbols: int, sentence_keys: int) -> None:
    """Refuse a one-time pad whose keys would not shift a symbol to every other equally often."""
    if config.control != "one-time-pad":
        return
    if symbols > _MAX_KEYS_PER_SENTENCE:
        raise InputError(f"A one-time pad fits at most {_MAX_KEYS_PER_SENTENCE} passwords in a sentence. Use fewer.")
    if sentence_keys % symbols:
        raise InputError(f"A one-time pad needs as many keys as passwords ({passwords}). Leave out --keys.")


def _check_limits(config: GameConfig, adapter: Adapter, symbols: int, sentence_keys: int, keys: int) -> None:
    """Refuse more passwords and keys than a sentence can be trained on, and too few drafts for them."""
    most_pairs = _MAX_PAIRS[adapter]
    if symbols * sentence_keys > most_pairs:
        raise InputError(
            f"{symbols} passwords by {sentence_keys} keys is past the limit of {most_pairs} pairs. Use fewer."
        )
    if sentence_keys > _MAX_KEYS_PER_SENTENCE:
        raise InputError(f"--keys cannot be {keys}: the limit is {_MAX_KEYS_PER_SENTENCE} for each sentence.")
    fewest_drafts = _FEWEST_DRAFTS_PER_SYMBOL * symbols
    if config.drafts and config.drafts < fewest_drafts:
        raise InputError(f"--drafts must be at least {fewest_drafts} here. Raise it, or leave it out.")
