"""`--dry-run`: the calls that a run would make, with no key, no network and no run folder."""

import json
import sys
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass

from agents.catalog import full_name
from agents.fleet import Roster
from agents.remote.access import Access
from agents.remote.names import read_name
from agents.remote.replies import estimated_tokens
from protocols.models import Prompt
from protocols.records import Message
from protocols.terminal import printable

__all__ = ["PlannedCalls", "Workload", "plan_calls", "print_plan"]


@dataclass(frozen=True)
class Workload:
    """How often one role calls its model at most, and one of its prompts."""

    model: str
    calls: int
    prompt: Prompt


@dataclass(frozen=True)
class PlannedCalls:
    """One role's part in a fresh run, before retries and the cache."""

    role: str
    model: str
    calls: int
    sample_prompt: Sequence[Message]
    estimated_cost_usd: float | None
    """If every prompt is as long as the sample, and every reply uses its cap and its thinking budget."""


def plan_calls(
    workloads: Sequence[Workload], access: Access, data: object = None, notes: Sequence[str] = ()
) -> list[PlannedCalls]:
    """Price the workloads. Standard error gets the `notes`, and a warning if `data` would leave their machines."""
    names = {each.model: full_name(each.model) for each in workloads}
    remote = {name: read_name(name) for name in names if not name.startswith("hf/")}
    roster = Roster(dict.fromkeys(remote.values(), ()), access)
    for line in filter(None, (*notes, data and roster.warning(data))):
        print(printable(str(line)), file=sys.stderr)
    planned = []
    for each in workloads:
        (messages, options), cost = each.prompt, None
        if each.model in remote and (price := roster.remote[remote[each.model]].price):
            read = sum(estimated_tokens(message.text) for message in messages)
            cost = each.calls * price.cost(read, 0, options.max_tokens + (options.thinking_tokens or 0))
        planned.append(PlannedCalls(options.role, names[each.model], each.calls, messages, cost))
    return planned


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
