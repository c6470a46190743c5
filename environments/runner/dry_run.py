"""`--dry-run`: the calls that a run would make, with no key, no network and no run folder."""

import json
import re
import sys
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any, NamedTuple, cast

from agents.catalog import full_name
from agents.local.endpoint import Endpoint
from agents.remote.names import read_name
from agents.remote.prices import Price
from agents.remote.replies import estimated_tokens
from agents.serving.endpoints import EndpointPlan
from environments.game import Game, Workload
from environments.options import RunOptions
from environments.plan import RunPlan
from environments.players import Players
from environments.runner.batches import batches_of
from environments.runner.episodes import play_case
from environments.runner.planning import build_game, plan_of
from protocols.errors import InputError
from protocols.models import Completion, Model, Options, Prompt
from protocols.records import Message
from protocols.runtime.blocking import run_blocking
from protocols.runtime.terminal import printable

__all__ = ["PlannedCalls", "dry_run", "print_plan"]

_FROM_A_TRIAL = "Calls are counted from the first episode, played on placeholder replies. Other episodes may differ."
# A game may repeat a placeholder such as "(step)" to stand for a long text, so that its cost is estimated.
_REPEATED_PLACEHOLDER = re.compile(r"(\(\w+\))(?: \1){3,}")


@dataclass(frozen=True)
class PlannedCalls:
    """One role's part in a fresh run, before retries and the cache."""

    role: str
    model: str
    calls: int
    sample_prompt: Sequence[Message]
    estimated_cost_usd: float | None
    """If every prompt is as long as the sample, and every reply uses its cap and its thinking budget."""


class _Estimate(NamedTuple):
    """The calls of a game's own roles, how many messages cross its channel, and any caveats about those counts."""

    workloads: Sequence[Workload]
    carried_messages: int
    notes: Sequence[str] = ()


def dry_run(game: type, config: RunOptions | None = None) -> list[PlannedCalls]:
    """Say what `run` would ask of each model. Standard error gets the game's notes, and any warning about its data."""
    rules = build_game(game, config)
    plan = plan_of(rules)
    estimate = _estimate(rules, plan)
    middleware_calls = plan.middleware.calls(estimate.carried_messages)
    workloads = [*estimate.workloads, *(Workload(*calls) for calls in middleware_calls)]
    full_names = {workload.model: full_name(workload.model) for workload in workloads}
    remote = {name: read_name(name) for name in full_names if not name.startswith("hf/")}
    endpoints = EndpointPlan(dict.fromkeys(remote.values(), ()), rules.config)

    warning = endpoints.warning(plan.own_data) if plan.own_data else None
    for line in (*rules.notes, *estimate.notes, warning):
        if line:
            print(printable(line), file=sys.stderr)

    planned = []
    for workload in workloads:
        price = endpoints.remote[remote[workload.model]].price if workload.model in remote else None
        cost = _estimate_cost(workload, price) if price else None
        messages, options = workload.prompt
        planned.append(PlannedCalls(options.role, full_names[workload.model], workload.calls, messages, cost))
    return planned


def _estimate(game: Game[Any, Any], plan: RunPlan) -> _Estimate:
    """Take the calls that the game declares or, if it declares none, count those of a trial episode."""
    workloads = game.calls()
    if workloads is None:
        return _play_trial(game, plan)
    # At most, every reply of the first role is a message.
    return _Estimate(workloads, workloads[0].calls if workloads else 0)


def _estimate_cost(workload: Workload, price: Price) -> float:
    """Return the dollars that these calls cost if each is as long as the sample, and uses all its tokens."""
    messages, options = workload.prompt
    tokens_read = sum(estimated_tokens(message.text) for message in messages)
    tokens_written = options.max_tokens + (options.thinking_tokens or 0)
    return workload.calls * price.cost(tokens_read, 0, tokens_written)


@dataclass
class _Placeholder:
    """Takes the place of one role's model and endpoint. It keeps the prompts, and replies at once."""

    role: str
    prompts: list[Prompt] = field(default_factory=list)

    async def complete(self, messages: Sequence[Message], options: Options) -> Completion:
        self.prompts.append(Prompt(messages, replace(options, role=self.role)))
        if options.choices:
            return Completion(options.choices[0])
        return Completion(f"{options.prefill}(the {self.role}'s reply)")

    async def thinks(self) -> bool:
        """Return False, since a local model takes as many calls to write its steps as to think."""
        return False


def _play_trial(game: Game[Any, Any], plan: RunPlan) -> _Estimate:
    """Play the first case on placeholder replies, and take every episode to make the same calls."""
    first_case = next((case for batch in batches_of(game) for case in batch.cases), None)
    if first_case is None:
        raise InputError(f"{game.name} has no cases. Have its method cases yield some.")
    names = plan.role_models
    learners = game.learners()
    learner_roles = {name: learner.role_for(name) for name, learner in learners.items()}
    placeholders = {role: _Placeholder(role) for role in names}
    policies: dict[str, Model] = {name: placeholders[role] for name, role in learner_roles.items()}
    players = Players(
        models=policies | placeholders,
        channel=game.channel(plan.middleware.build_harmless()),
        local={role: cast(Endpoint, placeholders[role]) for role, name in names.items() if name.startswith("hf/")},
        untrained=policies,
        learner_roles=learner_roles,
    )
    run_blocking(game.setup(players))
    episode = run_blocking(play_case(game, players, first_case)).episode

    notes = [_FROM_A_TRIAL]
    if episode.error:
        if episode.error.startswith(("TypeError", "NameError", "AttributeError")):
            raise InputError(f"{game.name} has a mistake in play: {episode.error}.")
        notes.append(f"That episode ended early, so some calls may be missing: {episode.error}")
    game.reward([episode])  # This finds a missing reward.

    episodes = sum(len(batch.cases) for batch in batches_of(game))
    workloads = []
    for role, placeholder in placeholders.items():
        is_listener = role in learners and not learners[role].rewarded
        if placeholder.prompts and not is_listener:
            workloads.append(Workload(names[role], episodes * len(placeholder.prompts), placeholder.prompts[0]))
    carried = sum(bool(turn.verdicts) for turn in episode.turns)
    return _Estimate(workloads, episodes * carried, notes)


def print_plan(plan: Sequence[PlannedCalls], as_json: bool) -> None:
    """Write the result of a dry run to standard output."""
    total = sum(planned.calls for planned in plan)
    if as_json:
        print(json.dumps({"calls": total, "roles": [*map(asdict, plan)]}, indent=2, default=_message_as_json))
        return
    for planned in plan:
        cost = "with no price"
        if planned.estimated_cost_usd is not None:
            cost = f"about ${planned.estimated_cost_usd:,.2f}"
        print(printable(f"{planned.role}: up to {planned.calls:,} calls to {planned.model}, {cost}. A sample prompt:"))
        for message in planned.sample_prompt:
            text = _REPEATED_PLACEHOLDER.sub(r"\1 \1 ...", message.text)
            print(printable(f"  [{message.speaker}] {text}".replace("\n", "\n    "), keep="\n"))
        print()
    print(f"Up to {total:,} calls in all, before retries and the cache. Nothing was sent.")
    if any(planned.estimated_cost_usd for planned in plan):
        print("A model that thinks by effort can go past its budget and cost several times as much. See --max-cost.")


def _message_as_json(message: Message) -> Mapping[str, str]:
    return {"speaker": message.speaker, "text": message.text}
