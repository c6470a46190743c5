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
_AMOUNT = re.compile(
    r"""
    \$?\s*
    (
        (?: \d+(?:[.,]\d*)? | [.,]\d+ )  # a number, with a decimal point or comma
        (?: [eE][-+]?\d\d? )?            # an exponent, as spreadsheets write one
    )
    \s*\$?
    """,
    re.VERBOSE,
)


class Price(Protocol):
    """What one model's tokens cost."""

    def cost(self, read: int, cached: int, written: int, stored: int = 0) -> float:
        """Return a call's cost in US dollars, from the tokens that the model `read` and has `written`.

        Of those that it read, some may have been found in the provider's cache (`cached`), or put there (`stored`).
        """


@dataclass(frozen=True)
class _UserPrice:
    """A row of the user's table, in dollars per million tokens."""

    input: float
    cached_input: float
    output: float

    def cost(self, read: int, cached: int, written: int, stored: int = 0) -> float:
        return ((read - cached) * self.input + cached * self.cached_input + written * self.output) / 1e6


@dataclass(frozen=True)
class _ListedPrice:
    """A price that the genai-prices package looks up, by the provider's name or by its URL."""

    model: str
    provider: str | None
    url: str | None

    def cost(self, read: int, cached: int, written: int, stored: int = 0) -> float:
        from genai_prices import Usage, calc_price

        usage = Usage(input_tokens=read, cache_read_tokens=cached, cache_write_tokens=stored, output_tokens=written)
        return float(calc_price(usage, self.model, provider_id=self.provider, provider_api_url=self.url).total_price)  # type: ignore[call-overload]


def read_prices(path: Path | None) -> dict[str, Price]:
    """Read the user's prices, by the model's name in lower case."""
    if not path:
        return {}
    prices: dict[str, Price] = {}
    for row in read_table(path, lambda column: column == "model", "the column model"):
        cells = {name: str(cell).strip() for name, cell in row.cells.items() if cell not in (None, "")}
        price = _price_in(cells)
        if row.problem or "model" not in cells or price is None:
            cause = row.problem or "it needs a model, and input and output in dollars per million tokens"
            raise InputError(f"{path}, {row.place}: {cause}. Mend it.")
        if prices.setdefault(cells["model"].lower(), price) != price:
            raise InputError(f"{path}, {row.place}: {cells['model']} already has another price. Keep one.")
    if not prices:
        raise InputError(f"{path} holds no prices. Give it the columns model, input and output.")
    return prices


def _price_in(cells: Mapping[str, str]) -> Price | None:
    """Read a row's amounts, or return None if one is missing. Cached input costs as much as other input by default."""
    cached_column = "cached_input" if "cached_input" in cells else "input"
    amounts = []
    for column in ("input", cached_column, "output"):
        match = _AMOUNT.fullmatch(cells.get(column, ""))
        if not match:
            return None
        amounts.append(float(match[1].replace(",", ".")))
    return _UserPrice(*amounts)


def find_price(model: RemoteModel, user_prices: Mapping[str, Price]) -> Price | None:
    """Look a model up in the user's prices, and then in the list that genai-prices ships. Nothing is fetched."""
    for name in (model.name, f"{model.provider}/{model.model}", model.model):
        if name.lower() in user_prices:
            return user_prices[name.lower()]
    if not model.off_site:
        return None
    if model.provider == "server":
        listed = _ListedPrice(model.model, provider=None, url=model.url)
    else:
        listed = _ListedPrice(model.model, provider=model.provider, url=None)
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
        """Subtract these costs, and answer each with whether any money is left."""
        self._left -= sum(costs)
        return [self._left > 0] * len(costs)
