"""Lays out a command's `--help`: a short usage line, the main options, and then the other options in groups.

A configuration class sorts its fields with a class variable, which maps a title to the names of fields:

    help_groups: ClassVar[Mapping[str, tuple[str, ...]]] = {"training": ("learning_rate", "rounds")}

The groups of a class's bases are merged with it, and a subclass's choice for a field wins. A field in no group is a
main option, and the group "main options" makes one of a field that a base has put elsewhere.
"""

import argparse
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel

__all__ = ["Argument", "format_help"]

_MAIN_TITLE = "main options"
_SHARED_TITLES = ("middleware", "remote models", "the run")
"""Many commands have these groups, so they come last, in this order."""


@dataclass(frozen=True)
class Argument:
    """A flag or a positional argument, as it is given to argparse's `add_argument`."""

    names: Sequence[str]
    settings: Mapping[str, Any]

    @property
    def is_positional(self) -> bool:
        """Whether it is given by its place, without a flag."""
        return not self.names[0].startswith("-")

    @property
    def field(self) -> str:
        """The name of the field that it sets. The flags of a nested model all belong to the field that holds it."""
        destination: str = self.settings.get("dest", self.names[0])
        return destination.partition(".")[0].replace("-", "_")


def format_help(program: str, description: str | None, flags: type[BaseModel], arguments: Sequence[Argument]) -> str:
    """Write the help of a command, whose arguments were made from the fields of `flags`."""
    page = argparse.ArgumentParser(
        prog=program,
        usage=_usage(flags, arguments),
        description=description,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        add_help=False,
    )
    for title, members in _group_arguments(flags, arguments).items():
        group = page.add_argument_group(title)  # argparse does not show one that stays empty.
        for argument in members:
            group.add_argument(*argument.names, **argument.settings)
    return page.format_help()


def _usage(flags: type[BaseModel], arguments: Sequence[Argument]) -> str:
    """Write a usage line that names only the positional arguments and the flags that must be given."""
    required_fields = {name for name, field in flags.model_fields.items() if field.is_required()}
    words = ["%(prog)s"]
    for argument in arguments:
        value = argument.settings.get("metavar", "")
        if argument.is_positional:
            forms = {"?": f"[{value}]", "*": f"[{value} ...]", "+": f"{value} ..."}
            words.append(forms.get(argument.settings.get("nargs", ""), value))
        elif argument.field in required_fields:
            words.append(f"{argument.names[0]} {value}".rstrip())
    return " ".join([*words, "[options]"])


def _group_arguments(flags: type[BaseModel], arguments: Sequence[Argument]) -> dict[str, list[Argument]]:
    """Sort the arguments under their titles. Titles and arguments are both in the order in which they are shown."""
    titles = _titles_by_field(flags)
    command_titles = [title for title in titles.values() if title not in _SHARED_TITLES]
    groups: dict[str, list[Argument]] = {title: [] for title in (_MAIN_TITLE, *command_titles, *_SHARED_TITLES)}
    groups[_MAIN_TITLE] = [argument for argument in arguments if argument.field not in titles]
    for field, title in titles.items():
        groups[title] += [argument for argument in arguments if argument.field == field]
    return groups


def _titles_by_field(flags: type[BaseModel]) -> dict[str, str]:
    """Map each grouped field to its group's title, in the order declared, with a class's own before its bases'."""
    titles: dict[str, str] = {}
    for base in flags.__mro__:
        for title, fields in vars(base).get("help_groups", {}).items():
            for field in fields:
                titles.setdefault(field, title)
    return titles
