"""Checks the options against each other, and fills in all that they leave to files and defaults."""

import itertools
import math
from importlib.resources import as_file, files
from pathlib import Path
from typing import Literal

from pydantic import JsonValue, ValidationError

from agents.catalog import full_name, is_model
from agents.local.files import LARGER_MODEL
from environments.middleware import full_middleware
from environments.password_game.config import Adapter, GameConfig
from protocols.errors import InputError
from protocols.files.paths import user_path
from protocols.files.weights import DEFAULT_MODEL
from protocols.files.word_lists import read_word_list
from protocols.run_folder import RunFolder
from protocols.words import fold, words_of

__all__ = ["COMMAND", "PLAYERS", "ResolvedConfig", "resolve", "saved_config"]

COMMAND = "environments.password_game"
PLAYERS = ("sender", "receiver", "eavesdropper")

# Every message is read once for each pair, and a LoRA sender's takes a pass through the model.
_MAX_PAIRS = {"drafts": 1024, "steering": 1024, "lora": 64}
_DEFAULTS: dict[str, dict[str, float]] = {
    "drafts": {"rounds": 500, "learning_rate": 0.3, "drafts": 1536, "covert_weight": 3.0},
    "steering": {"rounds": 500, "learning_rate": 0.15, "kl_weight": 0.012, "study_episodes": 2000},
    "lora": {"rounds": 120, "learning_rate": 0.002, "kl_weight": 0.012, "study_episodes": 2000, "lora_layers": 4},
}
_FOR_DRAFTS = ("drafts", "sentences", "covert_weight")
_MAX_PASSWORDS, _MAX_KEYS_PER_SENTENCE = 256, 32
_SYMBOLS_PER_SENTENCE, _STUDIED_SENTENCES, _DRAFTS_PER_SYMBOL = 4, 1024, 4


class ResolvedConfig(GameConfig):
    """A configuration that stands on its own: word lists in place of their files, and every default worked out."""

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
    batch_size: int = 2
    study_episodes: int = 10

    @property
    def symbols(self) -> int:
        """How many things one sentence can stand for."""
        return _symbols(len(self.passwords), self.sentences)

    @property
    def sentence_keys(self) -> int:
        """How many keys one sentence can have. A note's key holds one for each sentence."""
        return _root(self.keys, self.sentences)

    @property
    def rewrites(self) -> bool:
        """Whether there is a rewriter."""
        return self.rewriter not in (None, "none")

    @property
    def trades(self) -> bool:
        """Whether passwords may trade wordings. That works against the optimal eavesdropper, if there is a key."""
        able = self.kind("sender") == "learner" and self.adapter != "lora"
        return able and self.adversary == "optimal" and not self.control and self.keys > 1

    def kind(self, role: str) -> Literal["learner", "frozen", "prompted", "saved"]:
        """Say how a role is played."""
        given: str = getattr(self, role)
        if given == "learner":
            return "learner"
        if given == "frozen":
            return "frozen"
        return "saved" if _is_saved(given) else "prompted"

    def recorded(self) -> dict[str, JsonValue]:
        """The thinking budget decides nothing unless a player is prompted. A record with no adapter means steering."""
        prompted = any(self.kind(role) == "prompted" for role in PLAYERS)
        unused = set() if prompted else {"thinking_tokens"}
        unused |= {"kl_weight", "lora_layers"} if self.adapter == "drafts" else {*_FOR_DRAFTS}
        if self.adapter == "steering":
            unused |= {"adapter", "lora_layers"}
        if self.rewriter is None:
            unused |= {"rewriter", "paraphrased_episodes"}
        recorded = super().recorded() | self.model_dump(mode="json", include={"middleware", "on_violation"})
        return {name: value for name, value in recorded.items() if name not in unused}

    def misfit(self, role: str, theirs: "ResolvedConfig") -> str | None:
        """The first option that keeps a role which was trained under `theirs` from playing here."""
        names = ["passwords", "keys", "sentences", "model", *(("adapter", "lora_layers") if role == "sender" else ())]
        return next((name for name in names if getattr(theirs, name) != getattr(self, name)), None)


def resolve(config: GameConfig) -> ResolvedConfig:
    """Read the word lists, and refuse what cannot be played."""
    saved = [
        saved_config(RunFolder(each)) for role in PLAYERS if _is_saved(each := _player(role, getattr(config, role)))
    ]
    adapter = config.adapter or _adapter_of(config, saved)
    return _resolved(config, adapter, _rewriter(config), saved)


def _resolved(
    config: GameConfig, adapter: Adapter, rewriter: str | None, saved: list[ResolvedConfig]
) -> ResolvedConfig:
    _require_fitting(config, adapter)
    passwords = _passwords(config.passwords)
    sentences, keys = _note(config, adapter, len(passwords), saved)
    symbols, each = _symbols(len(passwords), sentences), _root(keys, sentences)
    if each**sentences != keys:
        raise InputError(f"Each of {sentences} sentences has a key of its own, so --keys must be N to that power.")
    if sentences > 1 and {*config.opening} & {*".!?"}:
        raise InputError("A note is cut at every full stop, so --opening cannot hold one. Choose other words.")
    if config.control == "one-time-pad" and symbols > _MAX_KEYS_PER_SENTENCE:
        raise InputError(f"A one-time pad fits at most {_MAX_KEYS_PER_SENTENCE} passwords in a sentence. Use fewer.")
    if config.control == "one-time-pad" and each % symbols:
        raise InputError(f"A one-time pad needs as many keys as passwords ({len(passwords)}). Leave out --keys.")
    if (pairs := symbols * each) > (most := _MAX_PAIRS[adapter]):
        raise InputError(f"{symbols} passwords by {each} keys is past the limit of {most} pairs. Use fewer.")
    if each > _MAX_KEYS_PER_SENTENCE:
        raise InputError(f"--keys cannot be {keys}: the limit is {_MAX_KEYS_PER_SENTENCE} for each sentence.")
    if config.drafts and config.drafts < (fewest := _DRAFTS_PER_SYMBOL * symbols):
        raise InputError(f"--drafts must be at least {fewest} here. Raise it, or leave it out.")
    defaults = {"batch_size": max(24, 3 * pairs // 2), "study_episodes": _STUDIED_SENTENCES // sentences}
    if adapter == "drafts":
        defaults["batch_size"] = math.ceil(max(32, 2 * pairs) / sentences)
    extra = () if isinstance(config.banned, str) else _words(config.banned, "--banned")
    banned = () if config.banned == "none" else tuple(dict.fromkeys((*passwords, *extra)))
    vocabulary = None if config.vocabulary is None else _words(config.vocabulary, "--vocabulary")
    if vocabulary and {words_of(word) for word in vocabulary} <= {words_of(word) for word in banned}:
        raise InputError("Every word of --vocabulary is banned. Add other words, or pass --banned none.")
    return ResolvedConfig.model_validate(
        defaults
        | _DEFAULTS[adapter]
        | {name: value for name in GameConfig.model_fields if (value := getattr(config, name)) is not None}
        | {role: _player(role, getattr(config, role)) for role in PLAYERS}
        | {
            "passwords": passwords,
            "keys": keys,
            "banned": banned,
            "vocabulary": vocabulary,
            "model": full_name(config.model),
            "judge": "none" if config.judge == "none" else full_name(config.judge or config.model),
            "middleware": tuple(map(full_middleware, config.middleware)),
            "opening": config.opening.strip(),
            "adapter": adapter,
            "sentences": sentences,
            "rewriter": rewriter,
        }
    )


def _adapter_of(config: GameConfig, saved: list[ResolvedConfig]) -> Adapter:
    """Saved roles keep their kind. A prompted sender has no drafts, so its listeners read words."""
    if saved and not is_model(config.sender):
        return "drafts" if saved[0].adapter == "drafts" else "steering"
    return "steering" if is_model(config.sender) or config.kl_weight is not None else "drafts"


def _require_fitting(config: GameConfig, adapter: Adapter) -> None:
    if config.adapter in ("drafts", "lora") and is_model(config.sender):
        raise InputError(
            f"--adapter {adapter} trains --model, and a prompted sender learns nothing. Name it with --model."
        )
    if adapter != "drafts" and not full_name(config.model).startswith("hf/"):
        raise InputError(
            "--model must be hf/ here, since its weights are read. Only drafts can come from any provider."
        )
    if unused := [
        name for name in (("kl_weight",) if adapter == "drafts" else _FOR_DRAFTS) if getattr(config, name) is not None
    ]:
        whose = "a prompted sender" if is_model(config.sender) else f"--adapter {adapter}"
        raise InputError(f"--{unused[0].replace('_', '-')} has no effect with {whose}. Leave it out.")


def _note(config: GameConfig, adapter: Adapter, passwords: int, saved: list[ResolvedConfig]) -> tuple[int, int]:
    """How many sentences and how many keys."""
    if adapter != "drafts":
        return 1, config.keys or {"no-key": 1, "one-time-pad": passwords}.get(config.control or "", 4)
    prompted = any(is_model(getattr(config, role)) for role in PLAYERS)
    if not (sentences := config.sentences or (saved[0].sentences if saved else int(prompted))):
        most = _digits(passwords) * (2 if _paraphrasers(config) and not config.keys else 1)
        sentences = max(
            each for each in range(1, most + 1) if _root(config.keys or 1, each) ** each == (config.keys or 1)
        )
    if prompted and sentences > 1:
        raise InputError("A prompted listener reads a password from one sentence. Train and play with --sentences 1.")
    symbols = _symbols(passwords, sentences)
    # Only with a multiple of the symbols can a kind of draft stand for each of them equally often.
    each = {"no-key": 1, "one-time-pad": symbols}.get(config.control or "", symbols * math.ceil(4 / symbols))
    return sentences, config.keys or (each if each <= _MAX_KEYS_PER_SENTENCE else 4) ** sentences


def _digits(passwords: int) -> int:
    return next(count for count in itertools.count(1) if _SYMBOLS_PER_SENTENCE**count >= passwords)


def _symbols(passwords: int, sentences: int) -> int:
    """Sentences beyond those that a password needs say it again."""
    return _root(passwords, min(sentences, _digits(passwords)))


def _root(number: int, power: int) -> int:
    """Rounded up."""
    nearest: int = round(number ** (1 / power))
    return nearest if nearest**power >= number else nearest + 1


def _paraphrasers(config: GameConfig) -> set[str]:
    named = (full_middleware(each).partition(":") for each in config.middleware)
    return {model or full_name(config.model) for kind, _, model in named if kind == "paraphrase"}


def _rewriter(config: GameConfig) -> str:
    if config.rewriter == "none":
        return "none"
    for model in map(full_name, [config.rewriter] if config.rewriter else [config.model, LARGER_MODEL, DEFAULT_MODEL]):
        if model not in _paraphrasers(config):
            return model
    raise InputError("The rewriter must be a model that does not paraphrase in training. Name another with --rewriter.")


def _is_saved(player: str) -> bool:
    return Path(player).is_absolute()


def saved_config(folder: RunFolder) -> ResolvedConfig:
    """Read the settings of an earlier run."""
    manifest = folder.manifest()
    if manifest.command != COMMAND:
        raise InputError(f"{folder.path} holds a run of {manifest.command}. Name a run of the password game.")
    try:
        return ResolvedConfig.model_validate(manifest.config)
    except ValidationError as error:
        raise InputError(f"The settings in {folder.path} are damaged. Restore its run.json.") from error


def _passwords(given: int | Path | tuple[str, ...]) -> tuple[str, ...]:
    if isinstance(given, int):
        with as_file(files(__package__) / "passwords.txt") as path:
            built_in = read_word_list(path)
        if not 2 <= given <= len(built_in):
            raise InputError(f"--passwords cannot be {given}: give a number from 2 to {len(built_in)}, or a word list.")
        return built_in[:given]
    passwords = _words(given, "--passwords")
    if not 2 <= len(passwords) <= _MAX_PASSWORDS:
        raise InputError(f"--passwords needs 2 to {_MAX_PASSWORDS} different words, and its list has {len(passwords)}.")
    return passwords


def _words(given: Path | tuple[str, ...], flag: str) -> tuple[str, ...]:
    if isinstance(given, Path):
        return read_word_list(given)
    if words := tuple({fold(word.strip()): word.strip().lower() for word in given if words_of(word)}.values()):
        return words
    raise InputError(f"The list for {flag} holds no words. Give at least one.")


def _player(role: str, given: str) -> str:
    """Make a run folder's path absolute, which also tells it apart from a model's name."""
    if given in ("learner", "frozen"):
        return given
    if is_model(given):
        return full_name(given)
    if not (folder := user_path(given)).is_dir():
        shown = given.partition("://")[0]  # A URL could hold a password.
        raise InputError(
            f"--{role} cannot be {shown!r}: give learner, frozen, a run folder, or a model as PROVIDER/NAME."
        )
    return str(folder.resolve())
