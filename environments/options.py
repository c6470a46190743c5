"""The options that every game and battery takes."""

from pathlib import Path

from pydantic import BaseModel, ConfigDict, ValidationError

from protocols.errors import InputError

__all__ = ["RunOptions", "explain"]


class RunOptions(BaseModel):
    """A field's docstring is its help on the command line."""

    model_config = ConfigDict(frozen=True, extra="forbid", use_attribute_docstrings=True, allow_inf_nan=False)

    out: Path | None = None
    """The run folder; a run that is already there is resumed. By default, a folder in runs/ named for the settings."""
    seed: int = 0
    """Seeds every random stream."""
    address: str | None = None
    """HOST:PORT of a running Ray cluster. By default, Ray is started on loopback."""


def explain(error: ValidationError) -> InputError:
    """Say in one line what is wrong with the first bad option."""
    problem = error.errors()[0]
    cause = problem["msg"].removeprefix("Value error, ").replace("Input should", "it must")
    if not problem["loc"]:
        return InputError(cause)
    flag = "--" + str(problem["loc"][0]).replace("_", "-")
    return InputError(f"{flag} cannot be {problem['input']!r}: {cause.rstrip('.')}.")
