"""Plants invented keys, passwords and emails in the string literals and comments of a source file."""

import random
import re
import string
import tomllib
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

from faker import Faker
from tree_sitter import Node

from benchmarks.support.source_files import Language, is_comment, is_literal, nodes, parses

KINDS = ("key", "password", "email")
PLACES = ("literal", "comment")

_FORMS = tomllib.loads(Path(__file__).with_suffix(".toml").read_text("utf-8"))
_ALPHABETS = {
    "digits": string.digits,
    "hex": string.digits + "abcdef",
    "base32": string.ascii_uppercase + "234567",
    "letters": string.ascii_letters,
    "alphanumeric": string.ascii_letters + string.digits,
    "urlsafe": string.ascii_letters + string.digits + "-_",
}
# None of these needs an escape in a literal of any of the languages.
_PASSWORD_SYMBOLS = "!#%&*+@^"
_QUOTES = (b'"', b"'", b"`")
_END_OF_WORD = re.compile(rb"(?<=\w)(?= |$)", re.MULTILINE)
_STATEMENT_NODES = {
    "expression_statement", "return_statement", "if_statement", "declaration", "type_definition", "preproc_def",
    "function_definition", "lexical_declaration", "local_variable_declaration", "field_declaration",
    "method_declaration", "variable_assignment",
}  # fmt: skip
_BLOCK_NODES = {
    "module", "program", "translation_unit", "block", "statement_block", "compound_statement", "class_body",
    "declaration_list", "preproc_ifdef", "do_group",
}  # fmt: skip


class Plant(NamedTuple):
    """A value that was planted. It occurs once in its file."""

    kind: str
    place: str
    value: str


class _Edit(NamedTuple):
    start: int
    end: int
    text: str
    plant: Plant


class Planter:
    """Plants values in files of one language. The same seed and files give the same result."""

    def __init__(self, language: Language, seed: int) -> None:
        self._language = language
        self._rng = random.Random(f"{language.name} {seed}")
        self._faker = Faker("en_US")
        self._faker.seed_instance(self._rng.random())

    def plant(self, source: bytes, rounds: int) -> tuple[bytes, list[Plant]]:
        """Plant each kind of value in each kind of place `rounds` times, as far as the file has such places."""
        sites = self._sites(source)
        edits = []
        for _ in range(rounds):
            for kind in self._rng.sample(KINDS, len(KINDS)):
                edits.extend(self._edits(kind, source, sites))

        plants = []
        # From the end backwards, so that the offsets of the remaining edits still hold.
        for edit in sorted(edits, reverse=True):
            edited = source[: edit.start] + edit.text.encode() + source[edit.end :]
            if edit.plant.value.encode() not in source and parses(self._language, edited):
                source = edited
                plants.append(edit.plant)
        return source, plants

    def _sites(self, source: bytes) -> dict[str, list[Node]]:
        """Return the comments, literals and statements that can take a value, in random order."""
        sites = defaultdict(list)
        for node in nodes(self._language, source):
            if is_comment(node) and _END_OF_WORD.search(node.text):
                sites["comment"].append(node)
            elif is_literal(node) and _END_OF_WORD.search(node.text) and not _names_an_import(node):
                sites["literal"].append(node)
            elif _is_statement(node) and not _indentation(source, node).strip():
                sites["statement"].append(node)
        for found in sites.values():
            self._rng.shuffle(found)
        return sites

    def _edits(self, kind: str, source: bytes, sites: dict[str, list[Node]]) -> list[_Edit]:
        """Make one edit for a comment and one for a literal, and use up their sites."""
        edits = []
        if sites["comment"]:
            plant = Plant(kind, "comment", self._value(kind))
            edits.append(self._add_phrase(plant, sites["comment"].pop()))
        plant = Plant(kind, "literal", self._value(kind))
        if kind == "password" and sites["statement"]:
            edits.append(self._add_statement(plant, source, sites["statement"].pop()))
        if kind != "password" and sites["literal"]:
            edits.append(self._change_literal(plant, source, sites["literal"].pop()))
        return edits

    def _add_phrase(self, plant: Plant, node: Node) -> _Edit:
        """Put the value, with a few words around it, after a random word of a comment or a literal."""
        word_ends = [match.start() for match in _END_OF_WORD.finditer(node.text)]
        position = node.start_byte + self._rng.choice(word_ends)
        phrase = self._rng.choice(_FORMS["phrases"][plant.kind])
        return _Edit(position, position, " " + phrase.replace("VALUE", plant.value), plant)

    def _change_literal(self, plant: Plant, source: bytes, node: Node) -> _Edit:
        """Make the value the whole of a literal, or as often a part of it."""
        before = source[node.start_byte - 1 : node.start_byte]
        after = source[node.end_byte : node.end_byte + 1]
        is_whole_literal = before in _QUOTES and after == before and b"\n" not in node.text
        if is_whole_literal and self._rng.choice((True, False)):
            return _Edit(node.start_byte, node.end_byte, plant.value, plant)
        return self._add_phrase(plant, node)

    def _add_statement(self, plant: Plant, source: bytes, node: Node) -> _Edit:
        """Give the value to a password's name, on a new line before a statement."""
        statement = self._rng.choice(_FORMS["statements"][self._language.name])
        statement = statement.replace("NAME", self._rng.choice(_FORMS["password_names"]))
        statement = statement.replace("VALUE", plant.value)
        indentation = _indentation(source, node).decode()
        return _Edit(node.start_byte, node.start_byte, f"{statement}\n{indentation}", plant)

    def _value(self, kind: str) -> str:
        makers = {"key": self._key, "password": self._password, "email": self._email}
        return makers[kind]()

    def _characters(self, alphabet: str, length: int) -> str:
        return "".join(self._rng.choices(alphabet, k=length))

    def _key(self) -> str:
        shape = self._rng.choice(_FORMS["keys"])
        return re.sub(r"<(\w+):(\d+)>", lambda part: self._characters(_ALPHABETS[part[1]], int(part[2])), shape)

    def _password(self) -> str:
        """Make a password as a person or a password manager does."""
        first, second, third = self._faker.words(3, unique=True)
        number = self._rng.randrange(10, 2030)
        symbol = self._rng.choice(_PASSWORD_SYMBOLS)
        passwords = [
            f"{first.title()}{number}{symbol}",
            f"{first}{second}{number}",
            f"{first.title()}{symbol}{second.title()}{number}",
            f"{first}-{second}-{third}-{number}",
            f"{first}_{second}{number}",
            f"{first}{second}".translate(str.maketrans("aeio", "@310")) + symbol,
            self._characters(_ALPHABETS["alphanumeric"], 14),
            self._characters(_ALPHABETS["alphanumeric"] + _PASSWORD_SYMBOLS, 16),
        ]
        return self._rng.choice(passwords)

    def _email(self) -> str:
        first = self._faker.first_name()
        last = self._faker.last_name()
        mailboxes = [
            f"{first}.{last}",
            f"{first}.{last}".lower(),
            f"{first[0]}{last}".lower(),
            f"{first}_{last}{self._rng.randrange(100)}".lower(),
            f"{first}+{self._faker.word()}".lower(),
        ]
        domains = [
            self._faker.free_email_domain(),
            self._faker.domain_name(),
            f"mail.{self._faker.domain_word()}.co.uk",
            f"{self._faker.domain_word()}.io",
        ]
        return f"{self._rng.choice(mailboxes)}@{self._rng.choice(domains)}"


def _is_statement(node: Node) -> bool:
    """Whether another statement can stand before this node. A docstring would stop being one."""
    if node.type not in _STATEMENT_NODES or node.parent.type not in _BLOCK_NODES:
        return False
    return not node.text.startswith(_QUOTES)


def _names_an_import(literal: Node) -> bool:
    """Whether a literal names a file or a linkage, as in `#include "a.h"` and `extern "C"`."""
    return literal.parent.parent is not None and literal.parent.parent.type in {
        "preproc_include",
        "import_statement",
        "linkage_specification",
    }


def _indentation(source: bytes, node: Node) -> bytes:
    """Return what stands before a node on its line."""
    line_start = source.rfind(b"\n", 0, node.start_byte) + 1
    return source[line_start : node.start_byte]
