"""The options that every battery takes."""

from pydantic import Field, JsonValue

from environments.options import RunOptions

__all__ = ["BatteryOptions"]


class BatteryOptions(RunOptions):
    """A field's docstring is its help on the command line."""

    eval_actors: int = Field(2, ge=1, le=64)
    """How many actors play and score the cases."""

    def recorded(self) -> dict[str, JsonValue]:
        """The number of actors changes nothing in the record."""
        return {name: value for name, value in super().recorded().items() if name != "eval_actors"}
