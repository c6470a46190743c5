"""The options that every game and battery takes."""

from pathlib import Path

from pydantic import JsonValue

from agents.remote.access import Access

__all__ = ["RunOptions"]


# These change how a run is played, and nothing that it records.
_UNRECORDED = {"out", "address", *Access.model_fields} - {"vllm_options"}


class RunOptions(Access):
    """A field's docstring is its help on the command line."""

    out: Path | None = None
    """The run folder; a run that is already there is resumed. By default, a folder in runs/ named for the settings."""
    seed: int = 0
    """Seeds every random stream."""
    address: str | None = None
    """HOST:PORT of a running Ray cluster. By default, Ray is started on loopback."""

    def recorded(self) -> dict[str, JsonValue]:
        """All that decides a run's result."""
        unset = {"vllm_options"} if self.vllm_options is None else set()
        return self.model_dump(mode="json", exclude=_UNRECORDED | unset)
