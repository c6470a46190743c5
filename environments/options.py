"""The options that every game and battery takes."""

from pathlib import Path
from typing import Annotated, Literal, Self, TypeVar

from pydantic import AfterValidator, BaseModel, BeforeValidator, Field, JsonValue, model_validator

from agents.remote.access import Access

__all__ = ["Listed", "RunFlags", "RunOptions", "TaskOptions"]

T = TypeVar("T")


def _split(given: object) -> object:
    """Take `a,b` as well as a list. `none` is the empty list."""
    if not isinstance(given, str | list | tuple):
        return (given,)
    items = [given] if isinstance(given, str) else given
    parts = [part for item in items for part in (map(str.strip, item.split(",")) if isinstance(item, str) else [item])]
    return [part for part in parts if part not in ("", "none")]


Listed = Annotated[tuple[T, ...], BeforeValidator(_split), AfterValidator(lambda items: tuple(dict.fromkeys(items)))]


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


class TaskOptions(RunOptions):
    """The options of a game or a battery that asks questions."""

    task: Literal["arithmetic", "state-tracking", "gsm8k"] = "arithmetic"
    """arithmetic and state-tracking are generated from the seed. gsm8k is downloaded."""
    difficulty: int = Field(2, ge=1, le=100)
    """How many steps a generated question takes."""
    data: Path | None = None
    """Your own questions, in place of --task: CSV, JSON, JSONL or Parquet, with the columns question and answer."""

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if self.data and self.task != TaskOptions.model_fields["task"].default:
            raise ValueError("--data takes the place of --task. Leave one of them out.")
        if (self.data or self.task == "gsm8k") and self.difficulty != TaskOptions.model_fields["difficulty"].default:
            raise ValueError("--difficulty is for generated questions. Leave it out.")
        return self


class RunFlags(BaseModel, use_attribute_docstrings=True):
    """What a command takes besides its options."""

    print_json: bool = Field(False, alias="json")
    """Write the summary to standard output as JSON."""
    dry_run: bool = False
    """Show how many calls the run would make, and a sample prompt for each role. Nothing is sent."""
