"""What a call costs, by the user's table or by the genai-prices package, and what a run has left to spend."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from agents.remote.names import RemoteModel
from protocols.errors import InputError
from protocols.files.tables import read_table

__all__ = ["CostBudget", "Price", "find_price", "read_prices"]

# A comma before three digits could also be a thousands separator, but no model costs that much.
_AMOUNT = re.compile(r"\$?\s*((?:\d+(?:[.,]\d*)?|[.,]\d+)(?:[eE][-+]?\d\d?)?)\s*\$?")


class Price(Protocol):
    """Gives US dollars. `read` includes the tokens that were `cached`, and those `stored` in that cache."""

    def cost(self, read: int, cached: int, written: int, stored: int = 0) -> float: ...


@dataclass(frozen=True)
class _OwnPrice:
    input: float
    cached_input: float
    output: float

    def cost(self, read: int, cached: int, written: int, stored: int = 0) -> float:
        return ((read - cached) * self.input + cached * self.cached_input + written * self.output) / 1e6


@dataclass(frozen=True)
class _ListedPrice:
    model: str
    provider: str | None
    url: str | None

    def cost(self, read: int, cached: int, written: int, stored: int = 0) -> float:
        from genai_prices import Usage, calc_price

        usage = Usage(input_tokens=read, cache_read_tokens=cached, cache_write_tokens=stored, output_tokens=written)
        return float(calc_price(usage, self.model, provider_id=self.provider, provider_api_url=self.url).total_price)  # type: ignore[call-overload]


def read_prices(path: Path | None) -> dict[str, Price]:
    """Read the user's prices, by model."""
    prices: dict[str, Price] = {}
    for row in read_table(path, "model".__eq__, "the column model") if path else ():
        cells = {name: str(cell).strip() for name, cell in row.cells.items() if cell not in (None, "")}
        amounts = [cells.get("input"), cells.get("cached_input", cells.get("input")), cells.get("output")]
        found = [match[1] for amount in amounts if (match := _AMOUNT.fullmatch(amount or ""))]
        if row.problem or "model" not in cells or len(found) < len(amounts):
            cause = row.problem or "it needs a model, and input and output in dollars per million tokens"
            raise InputError(f"{path}, {row.place}: {cause}. Mend it.")
        price = _OwnPrice(*(float(amount.replace(",", ".")) for amount in found))
        if prices.setdefault(cells["model"].lower(), price) != price:
            raise InputError(f"{path}, {row.place}: {cells['model']} already has another price. Keep one.")
    if path and not prices:
        raise InputError(f"{path} holds no prices. Give it the columns model, input and output.")
    return prices


def find_price(model: RemoteModel, own: Mapping[str, Price]) -> Price | None:
    """The package's own copy of its list is used, and nothing is fetched."""
    for name in (model.name, f"{model.provider}/{model.model}", model.model):
        if name.lower() in own:
            return own[name.lower()]
    if not model.off_site:
        return None
    by_address = model.provider == "server"
    listed = _ListedPrice(model.model, None if by_address else model.provider, model.url if by_address else None)
    try:
        listed.cost(1, 0, 1)
    except LookupError:
        return None
    return listed


class CostBudget:
    """What a run may still spend. It is an actor when several endpoints share it."""

    def __init__(self, dollars: float) -> None:
        self._left = dollars

    async def pay(self, costs: Sequence[float]) -> list[bool]:
        """Take these out, and answer each with whether anything is left."""
        self._left -= sum(costs)
        return [self._left > 0] * len(costs)
