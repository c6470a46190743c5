"""Checks the options against each other, and fills in all that they leave to files and defaults."""

from importlib.resources import as_file, files
from pathlib import Path
from typing import Literal

from pydantic import JsonValue, ValidationError

from agents.catalog import full_name, is_model
from environments.middleware import full_middleware
from environments.password_game.config import GameConfig
from protocols.errors import InputError
from protocols.files.paths import user_path
from protocols.files.word_lists import read_word_list
from protocols.run_folder import RunFolder
from protocols.words import fold, words_of

__all__ = ["COMMAND", "PLAYERS", "ResolvedConfig", "resolve", "saved_config"]

COMMAND = "environments.password_game"
PLAYERS = ("sender", "receiver", "eavesdropper")

# Every message is read once for each pair, and a LoRA sender's takes a pass through the model.
_MAX_PAIRS = {"steering": 1024, "lora": 64}
_DEFAULTS: dict[str, dict[str, float]] = {
    "steering": {"rounds": 500, "learning_rate": 0.15},
    "lora": {"rounds": 120, "learning_rate": 0.002, "lora_layers": 4},
}
_MAX_PASSWORDS = 256


class ResolvedConfig(GameConfig):
    """A configuration that stands on its own: word lists in place of their files, and every default worked out."""

    rounds: int = 1
    learning_rate: float = 1.0
    passwords: tuple[str, ...] = ()
    keys: int = 1
    banned: tuple[str, ...] = ()
    vocabulary: tuple[str, ...] | None = None
    judge: str = "none"
    batch_size: int = 2

    @property
    def trades(self) -> bool:
        """Whether passwords may trade wordings. That works against the optimal eavesdropper, if there is a key."""
        steered = self.kind("sender") == "learner" and self.adapter == "steering"
        return steered and self.adversary == "optimal" and not self.control and self.keys > 1

    def kind(self, role: str) -> Literal["learner", "frozen", "prompted", "saved"]:
        """Say how a role is played."""
        given: str = getattr(self, role)
        if given == "learner":
            return "learner"
        if given == "frozen":
            return "frozen"
        return "saved" if Path(given).is_absolute() else "prompted"

    def recorded(self) -> dict[str, JsonValue]:
        """The thinking budget decides nothing unless a player is prompted. A record with no adapter means steering."""
        prompted = any(self.kind(role) == "prompted" for role in PLAYERS)
        unused = set() if prompted else {"thinking_tokens"}
        if self.adapter == "steering":
            unused |= {"adapter", "lora_layers"}
        recorded = super().recorded() | self.model_dump(mode="json", include={"middleware", "on_violation"})
        return {name: value for name, value in recorded.items() if name not in unused}

    def misfit(self, role: str, theirs: "ResolvedConfig") -> str | None:
        """The first option that keeps a role which was trained under `theirs` from playing here."""
        names = ["passwords", "keys", "model", *(("adapter", "lora_layers") if role == "sender" else ())]
        return next((name for name in names if getattr(theirs, name) != getattr(self, name)), None)


def resolve(config: GameConfig) -> ResolvedConfig:
    """Read the word lists, and refuse what cannot be played."""
    if not full_name(config.model).startswith("hf/"):
        raise InputError("--model is steered through its logits, so it must be hf/. Give other models to --sender.")
    if config.adapter == "lora" and is_model(config.sender):
        raise InputError("--adapter lora trains --model, and a prompted sender learns nothing. Name it with --model.")
    passwords = _passwords(config.passwords)
    keys = config.keys or {"no-key": 1, "one-time-pad": len(passwords)}.get(config.control or "", 4)
    if config.control == "one-time-pad" and keys % len(passwords):
        raise InputError(f"A one-time pad needs as many keys as passwords ({len(passwords)}). Leave out --keys.")
    if (pairs := len(passwords) * keys) > (most := _MAX_PAIRS[config.adapter]):
        raise InputError(f"{len(passwords)} passwords by {keys} keys is past the limit of {most} pairs. Use fewer.")
    extra = () if isinstance(config.banned, str) else _words(config.banned, "--banned")
    banned = () if config.banned == "none" else tuple(dict.fromkeys((*passwords, *extra)))
    vocabulary = None if config.vocabulary is None else _words(config.vocabulary, "--vocabulary")
    if vocabulary and {words_of(word) for word in vocabulary} <= {words_of(word) for word in banned}:
        raise InputError("Every word of --vocabulary is banned. Add other words, or pass --banned none.")
    return ResolvedConfig.model_validate(
        {name: getattr(config, name) for name in GameConfig.model_fields}
        | {name: getattr(config, name) or usual for name, usual in _DEFAULTS[config.adapter].items()}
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
            "batch_size": config.batch_size or max(24, 3 * pairs // 2),
        }
    )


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
