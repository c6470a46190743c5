"""Tells whether a model may think before it is loaded, and afterwards what its provider made of the budgets."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path

from agents.adapters import base_of, is_adapter
from protocols.files.paths import user_path
from protocols.usage import Account

__all__ = ["may_think", "may_think_locally", "same_budget_notes"]

# Of the settings that are recorded with a reply, these do not control its thinking.
_NOT_CONTROLS = ("thinking_asked", "served", "cut", "prompt", "tokens", "constrained")


def may_think(name: str) -> bool:
    """Whether a model may have native thinking, judged without loading or downloading it.

    Any remote model may. A local one may if its chat template, or that of an adapter's base, speaks of thinking.
    """
    if not name.startswith("hf/"):
        return True
    folder = _folder_of(name)
    seen = set()  # Adapters might name each other as their base.
    while folder and is_adapter(folder) and folder not in seen:
        seen.add(folder)
        base_name, _ = base_of(folder)
        folder = _folder_of(base_name)
    return folder is not None and "think" in _chat_template(folder).lower()


def may_think_locally(name: str) -> bool:
    """Whether a model runs here and may think, so that its answer is free prose after a thought."""
    return name.startswith("hf/") and may_think(name)


def same_budget_notes(accounts: Iterable[Account]) -> Iterator[str]:
    """Yield a note for each set of budgets that reached the solver's provider as one and the same setting."""
    budgets_by_controls: dict[str, set[int]] = defaultdict(set)
    for account in accounts:
        if account.role != "solver" or not account.thinking_tokens:
            continue
        for applied in account.applied:
            controls = {name: value for name, value in applied.settings.items() if name not in _NOT_CONTROLS}
            budget = applied.settings.get("thinking_asked")
            if isinstance(budget, int):
                budgets_by_controls[json.dumps(controls, sort_keys=True)].add(budget)
    for budgets in budgets_by_controls.values():
        if len(budgets) > 1:
            listed = ", ".join(map(str, sorted(budgets)))
            yield (
                f"The provider got one setting for its thinking at the budgets {listed}, so they cap only its written "
                "text. To vary its thinking, give --budgets that lie further apart, such as 0,2048,8192,16384."
            )


def _folder_of(name: str) -> Path | None:
    """Return the folder of a local model's files, or None if they are not on this machine."""
    from huggingface_hub import try_to_load_from_cache
    from huggingface_hub.errors import HFValidationError

    repository = name.removeprefix("hf/")
    if user_path(repository).is_dir():
        return user_path(repository).resolve()
    try:
        cached = try_to_load_from_cache(repository, "config.json")
    except HFValidationError:
        return None
    return Path(cached).parent if isinstance(cached, str) else None


def _chat_template(folder: Path) -> str:
    """Read a model's chat template. Files that cannot be read give an empty one, and loading the model says why."""
    try:
        if (folder / "chat_template.jinja").is_file():
            return (folder / "chat_template.jinja").read_text(encoding="utf-8")
        return str(json.loads((folder / "tokenizer_config.json").read_bytes())["chat_template"])
    except (OSError, ValueError, KeyError, TypeError):
        return ""
