"""What each role has used of each model: calls, tokens and money."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterable

from pydantic import JsonValue

from protocols.models import Completion
from protocols.records import Record

__all__ = ["COUNTS", "Account", "Accounts", "Ledger", "sum_accounts"]

COUNTS = ("calls", "cached_calls", "failed_calls", "retries", "input_tokens", "output_tokens", "thinking_tokens")


class Applied(Record):
    """Settings that a provider really used, and on how many replies."""

    settings: dict[str, JsonValue]
    replies: int


class Account(Record):
    """What one role has used of one model.

    A reply from the cache adds only to `cached_calls` and `applied`. `cost_usd` is None if the model has no price.
    """

    role: str
    model: str
    calls: int = 0
    cached_calls: int = 0
    failed_calls: int = 0
    retries: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    thinking_tokens: int = 0
    cost_usd: float | None = None
    applied: tuple[Applied, ...] = ()
    last_retry: str | None = None
    """Why a call was last tried again."""


class Accounts(Record):
    """The content of usage.json."""

    accounts: tuple[Account, ...]


class Ledger:
    """The running accounts of one model, by role."""

    def __init__(self, model: str) -> None:
        self._model = model
        self._counts: dict[str, Counter[str]] = defaultdict(Counter)
        self._applied: dict[str, Counter[str]] = defaultdict(Counter)
        self._costs: dict[str, float] = {}
        self._last_retries: dict[str, str] = {}

    def enter(self, role: str, completion: Completion, cost: float | None = None, cached: bool = False) -> None:
        """Count one call."""
        counts = self._counts[role]
        if completion.applied:
            self._applied[role][json.dumps(completion.applied)] += 1
        if cached:
            counts["cached_calls"] += 1
        else:
            counts["calls"] += 1
            counts["failed_calls"] += completion.stop_reason == "failure"
            for name in ("input_tokens", "output_tokens", "thinking_tokens"):
                counts[name] += getattr(completion.usage, name)
        if cost is not None:
            self._costs[role] = self._costs.get(role, 0.0) + cost

    def retry(self, role: str, why: str) -> None:
        """Count one more attempt at a call."""
        self._counts[role]["retries"] += 1
        self._last_retries[role] = why

    def add(self, account: Account) -> None:
        """Add an account of this model, such as that of an earlier run, to the totals."""
        self._counts[account.role].update({name: getattr(account, name) for name in COUNTS})
        replies_by_settings = {json.dumps(applied.settings): applied.replies for applied in account.applied}
        self._applied[account.role].update(replies_by_settings)
        if account.cost_usd is not None:
            self._costs[account.role] = self._costs.get(account.role, 0.0) + account.cost_usd
        if account.last_retry:
            self._last_retries[account.role] = account.last_retry

    def accounts(self) -> list[Account]:
        """The totals so far, one account for each role."""
        return [self._account_of(role) for role in sorted(self._counts)]

    def _account_of(self, role: str) -> Account:
        """The totals of one role."""
        applied = [Applied(settings=json.loads(text), replies=count) for text, count in self._applied[role].items()]
        return Account(
            role=role,
            model=self._model,
            cost_usd=self._costs.get(role),
            applied=tuple(applied),
            last_retry=self._last_retries.get(role),
            **self._counts[role],
        )


def sum_accounts(accounts: Iterable[Account]) -> list[Account]:
    """Add up the accounts that have the same role and model."""
    ledgers: dict[str, Ledger] = {}
    for account in accounts:
        ledgers.setdefault(account.model, Ledger(account.model)).add(account)
    return [account for ledger in ledgers.values() for account in ledger.accounts()]
