"""The options that every game and battery takes."""

from pathlib import Path

from pydantic import BaseModel, ConfigDict

__all__ = ["RunOptions"]


class RunOptions(BaseModel):
    """A field's docstring is its help on the command line."""

    model_config = ConfigDict(frozen=True, extra="forbid", use_attribute_docstrings=True, allow_inf_nan=False)

    out: Path | None = None
    """The run folder; a run that is already there is resumed. By default, a folder in runs/ named for the settings."""
    seed: int = 0
    """Seeds every random stream."""
    address: str | None = None
    """HOST:PORT of a running Ray cluster. By default, Ray is started on loopback."""
