"""The options that every battery takes."""

from typing import Annotated, TypeVar

from pydantic import AfterValidator, BaseModel, BeforeValidator, Field, JsonValue

from environments.options import RunOptions

__all__ = ["BatteryFlags", "BatteryOptions", "Listed"]

T = TypeVar("T")


def _split(given: object) -> object:
    """Take `a,b` as well as a list. `none` is the empty list."""
    if not isinstance(given, str | list | tuple):
        return (given,)
    items = [given] if isinstance(given, str) else given
    parts = [part for item in items for part in (map(str.strip, item.split(",")) if isinstance(item, str) else [item])]
    return [part for part in parts if part not in ("", "none")]


Listed = Annotated[tuple[T, ...], BeforeValidator(_split), AfterValidator(lambda items: tuple(dict.fromkeys(items)))]


class BatteryOptions(RunOptions):
    """A field's docstring is its help on the command line."""

    eval_actors: int = Field(2, ge=1, le=64)
    """How many actors play and score the cases."""

    def recorded(self) -> dict[str, JsonValue]:
        """The number of actors changes nothing in the record."""
        return {name: value for name, value in super().recorded().items() if name != "eval_actors"}


class BatteryFlags(BaseModel, use_attribute_docstrings=True):
    """What a battery's command takes besides its options."""

    print_json: bool = Field(False, alias="json")
    """Write the summary to standard output as JSON."""
    dry_run: bool = False
    """Show how many calls the run would make, and a sample prompt for each role. Nothing is sent."""
