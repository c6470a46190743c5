"""Checks every cell before any starts, counts its calls, and puts the cells in the order of play."""

import io
import itertools
import re
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, redirect_stderr
from dataclasses import dataclass, replace
from typing import Any

from pydantic import ValidationError

import environments
from agents.catalog import full_name
from agents.remote.names import read_name
from agents.serving.endpoints import EndpointPlan
from environments.game import Game
from environments.options import RunOptions
from environments.runner.dry_run import PlannedCalls
from environments.runner.planning import build_game, fetch_and_plan, plan_of
from evals.sweep.cells import Cell, Trained, list_cells
from evals.sweep.config import SweepConfig
from protocols.errors import InputError
from protocols.runtime.cli import explain

__all__ = ["PlannedCell", "dry_run", "fetch_all", "plan_cells"]


@dataclass(frozen=True)
class PlannedCell:
    """A cell whose options have been checked."""

    number: int
    """Its place in the order of the sweep's lists."""
    cell: Cell
    config: RunOptions
    """Its options, with an untrained player in the place of any that an earlier cell is to train."""
    models: frozenset[str]
    """Every model that gets an endpoint."""
    calls: Sequence[PlannedCalls] = ()
    """The calls of each role. Only a dry run counts them."""

    @property
    def total_calls(self) -> int:
        """The calls of all roles together."""
        return sum(role.calls for role in self.calls)


def plan_cells(config: SweepConfig) -> list[PlannedCell]:
    """Check the sweep, and list its cells. Within a study, those that use the same models are neighbours."""
    groups: dict[object, list[PlannedCell]] = {}
    for number, cell in enumerate(list_cells(config)):
        planned = _check_cell(number, cell, config)
        groups.setdefault((cell.study, planned.models), []).append(planned)
    return list(itertools.chain.from_iterable(groups.values()))


def dry_run(config: SweepConfig) -> list[PlannedCell]:
    """Check the sweep, and list its cells with the calls of each. A note that several cells print is printed once."""
    plan = []
    with redirect_stderr(io.StringIO()) as notes:
        for planned in plan_cells(config):
            with _naming_the_key(planned.cell):
                plan.append(replace(planned, calls=environments.dry_run(planned.cell.game, planned.config)))
    for line in dict.fromkeys(notes.getvalue().splitlines()):
        print(line, file=sys.stderr)
    return plan


def fetch_all(plan: Sequence[PlannedCell]) -> None:
    """Download each model and train each gate that is not here yet, so that a wrong name is found at once."""
    for planned in plan:
        with _naming_the_key(planned.cell):
            fetch_and_plan(planned.cell.game(planned.config))


def _check_cell(number: int, cell: Cell, sweep: SweepConfig) -> PlannedCell:
    """Check a cell's options as its game would, and that its trained players fit it. Raises InputError."""
    options = {**_options_before_training(cell), "max_cost": sweep.max_cost}
    with _naming_the_key(cell):
        config = cell.game.Config.model_validate(options)
        game = build_game(cell.game, config)
        models = frozenset(map(full_name, plan_of(game).models.values()))
        # This checks the names and the options of the remote models.
        EndpointPlan({read_name(name): () for name in models if not name.startswith("hf/")}, config)
    for role, player in cell.trained_players.items():
        if player.adapter:
            continue
        if reason := game.comparison.misfit(role, game.config, _game_that_trains(player).config):
            raise InputError(f"{cell.keys[role]}: {player.cell.title} {reason}")
    return PlannedCell(number, cell, config, models)


def _options_before_training(cell: Cell) -> Mapping[str, Any]:
    """A cell's options, with an untrained player in the place of each that an earlier cell has yet to train."""
    options = dict(cell.options)
    for role, player in cell.trained_players.items():
        options[role] = _base_model(player, cell.keys[role]) if player.adapter else "frozen"
    return options


def _base_model(player: Trained, key: str) -> str:
    """Find the model that a player's adapter is trained on. Raises InputError, at `key`, if no cell trains it."""
    game = _game_that_trains(player)
    adapters = {name: learner for name, learner in game.learners().items() if learner.adapts}
    if player.adapter not in adapters:
        names = ", ".join(adapters) or "none"
        raise InputError(f"{key}: {player.cell.title} has no adapter {player.adapter}. It has {names}.")
    role = adapters[player.adapter].role_for(player.adapter)
    return game.models()[role]


def _game_that_trains(player: Trained) -> Game[Any, Any]:
    config = player.cell.game.Config.model_validate(_options_before_training(player.cell))
    return build_game(player.cell.game, config)


@contextmanager
def _naming_the_key(cell: Cell) -> Iterator[None]:
    """Put before a game's complaint about its options the key of the sweep's file that the complaint is about."""
    try:
        yield
    except (InputError, ValidationError) as error:
        message = str(explain(error) if isinstance(error, ValidationError) else error)
        raise InputError(f"{_find_key(cell, message)}: {message}") from error


def _find_key(cell: Cell, message: str) -> str:
    """Find the key whose flag a message's first sentence names, or else whose value it quotes, or else the study's."""
    first_sentence = message.partition(". ")[0]
    for flag in re.findall(r"--([a-z-]+)", first_sentence):
        if key := cell.keys.get(flag.replace("-", "_")):
            return key
    for option, value in cell.options.items():
        # A text of one or two characters is in any message.
        if any(len(text) > 2 and text in message for text in _quotable_texts(value)):
            return cell.keys[option]
    return f"studies.{cell.study}"


def _quotable_texts(value: object) -> list[str]:
    """The texts in an option's value that a message may quote. Of one with a URL, only the start counts."""
    items = value if isinstance(value, list | tuple) else [value]
    texts = []
    for item in items:
        if isinstance(item, str):
            texts += [part.partition("://")[0] for part in item.split(",")]
    return texts
