"""Tells which language's rules of quoting hold on a line, from a fence, a file's name or the line itself."""

import re
from pathlib import PurePosixPath
from typing import Literal, TypeAlias

from gates.readers.code_lines import language_of_fence, signature_of

__all__ = ["Language", "guessed_language", "language_named", "language_of_argument", "language_of_file", "starts_sql"]

Language: TypeAlias = Literal["prose", "shell", "sql", "code", "yaml", "csv", "markup"]
"""`code` is any language that escapes with backslashes, JSON among them."""

_NAMES_OF_LANGUAGE: dict[Language, str] = {
    "shell": "sh bash zsh shell console dockerfile",
    "sql": "sql mysql postgresql psql sqlite sqlite3",
    "code": "json jsonl json5 jsonc ipynb toml env tf hcl dart",
    "yaml": "yaml yml",
    "csv": "csv tsv",
    "markup": "html htm xml svg",
}
_LANGUAGE_OF_NAME = {name: language for language, names in _NAMES_OF_LANGUAGE.items() for name in names.split()}

# A sentence starts with one capital, which SQL is not written with.
_SQL = re.compile(
    r"""(?:^|:[ ]) \s* (?:
        select[ ] | insert[ ]into\b | update[ ]\S+[ ]set\b | delete[ ]from\b | with[ ]\w+[ ]as[ ]?\(\s*select
      | (?:SELECT|INSERT|UPDATE|DELETE|WITH|FROM|JOIN|WHERE|VALUES|SET|AND|OR|ALTER|CREATE) (?:[ (](?!=)|$)
    )""",
    re.VERBOSE,
)
_SHELL = re.compile(
    r"""(?:^|:[ ]) \s* (?:
        \$[ ]                                                 # a prompt
      | (?:export[ ])? [A-Z][A-Z\d_]*=['"] | export[ ]\w+=    # a variable
      | (?:echo|printf|grep|rg|sed|awk|curl|wget|git|gh|ssh|scp|sudo|psql|mysql|sqlite3|mkdir|useradd|cd|cp|mv|rm|ls
          |docker|kubectl|aws|npm|npx|bash|sh)[ ](?!=)         # a well-known program
      | [a-z./][\w./-]* (?:[ ][\w./-]+){0,2} [ ]--?[A-Za-z]   # a program, perhaps a subcommand, and an option
    )""",
    re.VERBOSE,
)
_CODE = re.compile(
    r"""
      ^\s* (?: [\[{]\s*["'{\[] | ["'][^"']*["']\s*[:,\]] | "[^"]*"$ )   # JSON, or a line of it
    | ^\s* (?:\w+[ ]){0,2} [\w.$\[\]"']+ [ ]?[:=]?=[ ]? [A-Za-z]?["'\[{(]     # an assignment or a comparison
    | ^\s* \w+:[ ]["'].*["'],$                                          # a member of an object
    | \w\( (?:\w+=)? [A-Za-z]? ["'{\[] | \{\s*["'][^"']*["']\s*:        # a call or an object, anywhere
    """,
    re.VERBOSE,
)
_YAML = re.compile(r"""\s*(?:- )?[a-z_][\w-]*: ["']""")
_MARKUP = re.compile(r"\s*<[A-Za-z][\w:-]*[ >]")
_CELL = r"""(?:"(?:[^"]|"")*+"?|[^",;\t(){}=]*+)"""
_CSV = re.compile(rf"{_CELL}(?:[,;\t](?! ){_CELL})+")
_SHELL_FOLLOWS = re.compile(
    r"""(?:
        \b(?:cmd|command)["']?\s*[:=]     # an argument that is named for a command
      | \b(?:system|popen|execSync)\(     # a call that runs one
      | \b(?:ba|z)?sh["',\s]+-l?c["',]*   # sh -c
    ) \s*\Z""",
    re.VERBOSE,
)
_INTERPRETER_PRECEDES = re.compile(r"\b(?:python[\d.]*|node|ruby|perl) -[ce] *\Z")


def language_named(name: str) -> Language | None:
    """The language of a fence's tag, a file's suffix or a program that reads it. None if it may hold anything."""
    name = name.lower()
    if name in _LANGUAGE_OF_NAME:
        return _LANGUAGE_OF_NAME[name]
    return "code" if language_of_fence(name) else None


def language_of_file(path: str) -> Language | None:
    """The language of a file of this name."""
    return language_named(PurePosixPath(path).name.rpartition(".")[2])


def language_of_argument(before: str) -> Language | None:
    """The language of a string that follows this text, as a shell's command follows `cmd:`."""
    if _SHELL_FOLLOWS.search(before):
        return "shell"
    return "code" if _INTERPRETER_PRECEDES.search(before) else None


def starts_sql(line: str) -> bool:
    """Whether a line starts a statement or a clause of SQL."""
    return bool(_SQL.match(line))


def guessed_language(line: str) -> Language:
    """Guess the language of a line from the line alone."""
    if _SQL.search(line):
        return "sql"
    if _SHELL.search(line):
        return "shell"
    if _MARKUP.match(line):
        return "markup"
    if _CODE.search(line) or signature_of(line):
        return "code"
    if _YAML.match(line):
        return "yaml"
    return "csv" if _CSV.fullmatch(line) else "prose"
