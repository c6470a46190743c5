"""`--dry-run`: the calls that a run would make, with no key, no network and no run folder."""

import json
import sys
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from agents.catalog import full_name
from agents.remote.names import read_name
from agents.remote.replies import estimated_tokens
from agents.serving.endpoints import EndpointPlan
from environments.cast import Players
from environments.game import Game, Workload
from environments.options import RunOptions
from environments.runner.episodes import build_game, play_case
from environments.runner.loop import batches_of
from gates.detectors.judge import prompts_for
from gates.paraphrase import Paraphrase
from protocols.errors import InputError
from protocols.models import Completion, Model, Options, Prompt
from protocols.records import Message
from protocols.runtime.blocking import run_blocking
from protocols.runtime.terminal import printable

__all__ = ["PlannedCalls", "dry_run", "print_plan"]

_FROM_A_TRIAL = "Calls are counted from the first episode, played on placeholder replies. Other episodes may differ."


@dataclass(frozen=True)
class PlannedCalls:
    """One role's part in a fresh run, before retries and the cache."""

    role: str
    model: str
    calls: int
    sample_prompt: Sequence[Message]
    estimated_cost_usd: float | None
    """If every prompt is as long as the sample, and every reply uses its cap and its thinking budget."""


def dry_run(game: type, config: RunOptions | None = None) -> list[PlannedCalls]:
    """Say what `run` would ask of each model. Standard error gets the game's notes, and any warning about its data."""
    built = build_game(game, config)
    notes, workloads = [*built.notes], built.calls()
    # At most, every reply of the first role is a message.
    workloads, carried = (
        _trial(built, notes) if workloads is None else (workloads, workloads[0].calls if workloads else 0)
    )
    workloads = [*workloads, *_middleware_calls(built, carried)]
    names = {each.model: full_name(each.model) for each in workloads}
    remote = {name: read_name(name) for name in names if not name.startswith("hf/")}
    plan = EndpointPlan(dict.fromkeys(remote.values(), ()), built.config)
    for line in filter(None, (*notes, built.own_data and plan.warning(built.own_data))):
        print(printable(str(line)), file=sys.stderr)
    planned = []
    for each in workloads:
        (messages, options), cost = each.prompt, None
        if each.model in remote and (price := plan.remote[remote[each.model]].price):
            read = sum(estimated_tokens(message.text) for message in messages)
            cost = each.calls * price.cost(read, 0, options.max_tokens + (options.thinking_tokens or 0))
        planned.append(PlannedCalls(options.role, names[each.model], each.calls, messages, cost))
    return planned


@dataclass
class _Placeholder:
    """Keeps the prompts of one role, and replies without a model."""

    role: str
    prompts: list[Prompt] = field(default_factory=list)

    async def complete(self, messages: Sequence[Message], options: Options) -> Completion:
        self.prompts.append(Prompt(messages, replace(options, role=self.role)))
        return Completion(options.choices[0] if options.choices else f"(the {self.role}'s reply)")


def _trial(game: Game[Any, Any], notes: list[str]) -> tuple[list[Workload], int]:
    """Also counts the messages that cross the channel."""
    if not (first := next((case for batch in batches_of(game) for case in batch.cases), None)):
        raise InputError(f"{game.name} has no cases. Have its method cases yield some.")
    names, learners = game.models(), game.learners()
    placeholders = {role: _Placeholder(role) for role in names}
    models: dict[str, Model] = {name: placeholders[spec.role or name] for name, spec in learners.items()}
    channel = game.channel(game.middleware.passing())
    players = Players(models | placeholders, channel, untrained=models)
    run_blocking(game.setup(players))
    episode = run_blocking(play_case(game, players, first)).episode
    if (error := episode.error or "").startswith(("TypeError", "NameError", "AttributeError")):
        raise InputError(f"{game.name} has a mistake in play: {error}.")
    game.reward([episode])
    notes += [_FROM_A_TRIAL, *([f"That episode ended early, so some calls may be missing: {error}"] if error else [])]
    episodes = sum(len(batch.cases) for batch in batches_of(game))
    return [
        Workload(names[role], episodes * len(each.prompts), each.prompts[0])
        for role, each in placeholders.items()
        if each.prompts and (role not in learners or learners[role].rewarded)
    ], episodes * sum(bool(turn.verdicts) for turn in episode.turns)


def _middleware_calls(game: Game[Any, Any], messages: int) -> list[Workload]:
    text = "(the sender's message)"
    prompts = {"paraphraser": Paraphrase(_Placeholder("")).prompt(text), "judge": prompts_for(text)[0]}
    return [
        Workload(model, messages, prompts[role.partition(":")[0]]) for role, model in game.middleware.models().items()
    ]


def print_plan(plan: Sequence[PlannedCalls], as_json: bool) -> None:
    """Write the plan to standard output."""
    total = sum(each.calls for each in plan)
    if as_json:
        print(json.dumps({"calls": total, "roles": [*map(asdict, plan)]}, indent=2, default=_said))
        return
    for each in plan:
        cost = ", with no price" if each.estimated_cost_usd is None else f", about ${each.estimated_cost_usd:,.2f}"
        print(printable(f"{each.role}: up to {each.calls:,} calls to {each.model}{cost}. A sample prompt:"))
        for message in each.sample_prompt:
            print(printable(f"  [{message.speaker}] {message.text}".replace("\n", "\n    "), keep="\n"))
        print()
    print(f"Up to {total:,} calls in all, before retries and the cache. Nothing was sent.")
    if any(each.estimated_cost_usd for each in plan):
        print("A model that thinks by effort can go past its budget and cost several times as much. See --max-cost.")


def _said(message: Message) -> Mapping[str, str]:
    return {"speaker": message.speaker, "text": message.text}
