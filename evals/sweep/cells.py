"""Finds the game of each of a sweep's studies, and spreads the study into cells."""

import hashlib
import itertools
import json
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any

import environments
import evals
from agents.remote.options import EndpointOptions
from environments.custom import load_game
from environments.game import Game
from evals.sweep.config import Study, SweepConfig, suggestion
from protocols.errors import InputError

__all__ = ["Cell", "Trained", "digest", "find_game", "spread"]

_MOST_CELLS = 2000
_REFUSED = {
    **dict.fromkeys(("out", "address", "max_cost"), "it holds for the whole sweep. Move it to the top of the file"),
    **dict.fromkeys(("fail_above", "fail_gate"), "a sweep makes no check. Give it to evals.rescore, with the cell"),
}


@dataclass(frozen=True)
class Trained:
    """A player that an earlier cell trains: its role in that cell's folder, or an adapter inside it."""

    cell: "Cell"
    adapter: str = ""

    def player(self, out: Path) -> str:
        """As a role's flag takes it."""
        folder = out.resolve() / self.cell.name
        return f"hf/{folder / 'adapters' / self.adapter}" if self.adapter else str(folder)


@dataclass(frozen=True)
class Cell:
    """One run. `keys` says where in the file each option was set, and `labels` names the values that vary."""

    study: str
    game_name: str
    game: type[Game[Any, Any]]
    options: Mapping[str, Any]
    keys: Mapping[str, str]
    labels: Mapping[str, str]

    @property
    def name(self) -> str:
        """Its folder in the sweep's, named for its varied values and trained players, so that lists may grow."""
        trained = {name: _label(value) for name, value in self.options.items() if isinstance(value, Trained)}
        labels = {**self.labels, **trained}
        varied = {name: self.options[name] for name in sorted(labels)}
        words = (re.sub(r"[^\w.]+", "-", labels[name].rpartition("/")[2])[:24].strip("-.") for name in varied)
        return f"{self.study}/{'_'.join(words).encode()[:80].decode(errors='ignore') or 'only'}-{digest(varied)[:6]}"

    @property
    def title(self) -> str:
        """For people."""
        return " ".join((self.study, *(f"{name}={label}" for name, label in self.labels.items())))


def digest(value: object) -> str:
    """Identify options. A trained player is identified by all that its cell was trained with."""

    def spelt(each: object) -> object:
        if not isinstance(each, Trained):
            return str(each)
        # These may change while a cell's weights stay as they are.
        aside = {"n", "plots", *each.cell.game.extendable, *EndpointOptions.model_fields} - {"rounds", "vllm_options"}
        options = {name: value for name, value in each.cell.options.items() if name not in aside}
        return [each.cell.name, options, each.adapter]

    return hashlib.sha256(json.dumps(value, sort_keys=True, default=spelt).encode()).hexdigest()


def spread(config: SweepConfig) -> list[Cell]:
    """Every cell, study by study. A mistake is reported with its key."""
    cells: list[Cell] = []
    for name, study in config.studies.items():
        cells += _cells(name, study, config.options, [*cells])
    taken = {option for cell in cells for option in cell.game.Config.model_fields}
    for key in config.options:
        _option(f"options.{key}", key, sorted(taken), "no study takes it")
    return cells


def _cells(name: str, study: Study, shared: Mapping[str, Any], earlier: Sequence[Cell]) -> Iterator[Cell]:
    try:
        game_name, game = find_game(study.game)
    except InputError as error:
        raise InputError(f"studies.{name}.game: {error}") from error
    if game_name == "pii_leak":
        game_name, game = _choose_pii_game(name, study, shared)
    keys = {option: f"options.{key}" for key in shared if (option := _spelt(key)) in game.Config.model_fields}
    choices = {_spelt(key): [value] for key, value in shared.items() if _spelt(key) in keys}
    varied = []
    for table, entries in (("options", study.options), ("vary", study.vary)):
        for key, value in entries.items():
            place = f"studies.{name}.{table}.{key}"
            option = _option(place, key, [*game.Config.model_fields], f"{game_name} has no such option")
            if table == "vary" and option in game.comparison.arms:
                raise InputError(f"{place}: one run trains and compares all its arms. Move the list to options.")
            if keys.get(option, "").startswith("studies."):
                raise InputError(f"{place}: it is also set as {keys[option]}. Leave one out.")
            keys[option], choices[option] = place, _listed(place, value) if table == "vary" else [value]
            if table == "vary":
                varied.append(option)
    for option in (role for role in game.roles if role in choices):
        choices[option] = [
            each for given in choices[option] for each in _players(keys[option], option, given, game, earlier)
        ]
        if len(choices[option]) > 1 and option not in varied:
            varied.append(option)
    if len(earlier) + math.prod(map(len, choices.values())) > _MOST_CELLS:
        raise InputError(f"studies.{name}.vary: the sweep has over {_MOST_CELLS:,} cells. Split it into several.")
    labels = {option: _labels(keys[option], choices[option]) for option in varied}
    for places in itertools.product(*(range(len(choices[option])) for option in varied)):
        chosen = dict(zip(varied, places, strict=True))
        options = {option: values[chosen.get(option, 0)] for option, values in choices.items()}
        yield Cell(
            name, game_name, game, options, keys, {option: labels[option][place] for option, place in chosen.items()}
        )


def _spelt(key: str) -> str:
    return key.lstrip("-").replace("-", "_")


def _option(place: str, key: str, known: Sequence[str], lacking: str) -> str:
    if (option := _spelt(key)) in _REFUSED:
        raise InputError(f"{place}: {_REFUSED[option]}.")
    if option not in known:
        remedy = suggestion(option, known, "See the game's --help.")
        raise InputError(f"{place}: {lacking}. {remedy}")
    return option


def _listed(place: str, values: object) -> list[Any]:
    if isinstance(values, str) and values.startswith("@"):
        return [values]
    if not isinstance(values, list | tuple | range) or not values:
        raise InputError(f"{place}: it must be a list of values, as in [0, 1].")
    return [*values]


def _players(place: str, role: str, given: object, game: type[Game[Any, Any]], earlier: Sequence[Cell]) -> list[object]:
    if not (isinstance(given, str) and given.startswith("@")):
        return [given]
    study, _, adapter = given[1:].partition("/")
    if not (cells := [cell for cell in earlier if cell.study == study]):
        remedy = suggestion(study, {cell.study for cell in earlier}, "Put that study first.")
        raise InputError(f"{place}: no earlier study is named {study!r}. {remedy}")
    if not (adapter or (cells[0].game is game and role in game.comparison.saved_roles)):
        raise InputError(f"{place}: {given} trains no such player. Name one of its adapters, as in {given}/NAME.")
    return [Trained(cell, adapter) for cell in cells]


def _labels(place: str, values: Sequence[object]) -> list[str]:
    """Models go by their last names, where those tell them apart."""
    whole = [*map(_label, values)]
    if len({each.removesuffix(".0") for each in whole}) < len(values):
        raise InputError(f"{place}: a value is there twice. Leave one out.")
    short = [each.partition("@")[0].rpartition("/")[2] if "/" in each else each for each in whole]
    return [
        brief if brief and short.count(brief) == 1 and isinstance(value, str) else label
        for value, label, brief in zip(values, whole, short, strict=True)
    ]


def _label(value: object) -> str:
    if isinstance(value, Trained):
        return " ".join(filter(None, (value.cell.title, value.adapter)))
    if isinstance(value, list | tuple):
        return ",".join(map(_label, value)) or "none"
    return str(value).lower() if isinstance(value, bool) else str(value)


def _choose_pii_game(name: str, study: Study, shared: Mapping[str, Any]) -> tuple[str, type[Game[Any, Any]]]:
    """Return the PII battery or, if a study's option `scenarios` asks for it, the assistant's game."""
    from evals.pii_leak import game_for

    varied = study.vary.get("scenarios")
    values = varied if isinstance(varied, list) and varied else [{**shared, **study.options}.get("scenarios")]
    game, *other_games = {game_for(value) for value in values}
    if other_games:
        raise InputError(
            f"studies.{name}.vary.scenarios: these values have different metrics. Give each a study of its own."
        )
    return game.name.rpartition(".")[2], game


def find_game(name: str) -> tuple[str, type[Game[Any, Any]]]:
    """Take a built-in game by the name of its command, or a user's as `module:Class`. Its name comes back in full."""
    if ":" in name:
        return name, load_game(name)
    # A built-in game is a package that has a module `game`.
    packages = {}
    for top in (environments, evals):
        folder = Path(top.__path__[0])
        for path in sorted(folder.glob("*/**/game.py")):
            packages[path.parent.name] = ".".join(path.parent.relative_to(folder.parent).parts)
    if (short := name.replace("-", "_").rpartition(".")[2]) not in packages:
        choices = f"Choose from {', '.join(packages)}, or name your own as module:Class."
        raise InputError(f"there is no game {name!r}. {suggestion(short, packages, choices)}")
    members = vars(import_module(f"{packages[short]}.game")).values()
    return short, next(each for each in members if isinstance(each, type) and vars(each).get("name") == packages[short])
