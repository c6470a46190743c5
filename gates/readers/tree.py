"""Follows the nesting of JSON, YAML, XML and code, and says which keys each value stands under."""

from dataclasses import dataclass, field

from gates.readers.rows import Columns, columns_of, is_header, label_row
from gates.text.labels import field_of, is_of_a_person, is_personal
from gates.text.values import Value

__all__ = ["Tree"]

# Only the innermost keys tell what a value is.
_KEYS_KEPT = 4
# These bound the memory that one document can take.
_MAX_DEPTH = 200
_MAX_HELD_VALUES = 10_000
# OpenTelemetry, Kubernetes and HTTP archives write a pair as {"key": ..., "value": ...} or {"name": ..., "value": ...}.
_NAMING_KEYS = ("key", "name", "label", "field", "parameterkey")
_VALUE_KEYS = ("value", "parametervalue")
_HEADER_KEYS = ("columns", "headers", "header", "fields", "cols", "column_names")
# A value may be a few levels below the key that it waits on, as in {"value": {"stringValue": ...}}.
_LEVELS_SEARCHED = 3


@dataclass(slots=True)
class _Container:
    """An open object, list, element or call, with the values in it that still wait for a label."""

    keys: tuple[str, ...]
    is_list: bool
    is_row: bool = False
    is_call: bool = False
    path: tuple[str, ...] = ()
    suspects: tuple[str, ...] = ()
    """Labels whose values it may hold, though it does not stand under them."""
    key: str = ""
    """The key of the member that is being read."""
    index: int = 0
    """How many members came before that one."""
    pair_name: str = ""
    """What its `key` or `name` member says that its `value` member is."""
    is_person: bool = False
    """Whether one of its keys has shown that it describes a person."""
    columns: Columns = field(default_factory=list)
    """The labels of the rows in it."""
    row_labels: list[str] = field(default_factory=list)
    """The label of each row, if it is a transposed table."""
    cells: dict[int, Value] = field(default_factory=dict)
    """A list's own values, by their index."""
    awaiting_name: list[Value] = field(default_factory=list)
    """What stands under its `value`, while its `key` has not come."""
    awaiting_person: list[Value] = field(default_factory=list)
    """What stands under its `name`, while nothing has shown that it is a person."""


class Tree:
    """The stack of open containers. A reader reports each bracket, key and comma, and has it `place` each value.

    A label may come after its value. Such a value `awaits_label` until the label comes or its container closes.
    """

    def __init__(self, keys: tuple[str, ...] = ()) -> None:
        self._stack = [_Container(keys, is_list=False)]
        self._levels_past_limit = 0

    @property
    def depth(self) -> int:
        """How many containers are open."""
        return len(self._stack) - 1 + self._levels_past_limit

    @property
    def keys(self) -> tuple[str, ...]:
        """The keys of a value that would come next."""
        inner = self._stack[-1]
        if inner.pair_name and inner.key.lower() in _VALUE_KEYS:
            return (inner.pair_name,)
        if not inner.key:
            return inner.keys
        return (*inner.keys, inner.key)[-_KEYS_KEPT:]

    @property
    def _outer(self) -> _Container:
        """The container around the innermost one, or the root if there is none."""
        return self._stack[max(0, len(self._stack) - 2)]

    @property
    def _path(self) -> tuple[str, ...]:
        """All the keys above a value that would come next."""
        inner = self._stack[-1]
        return (*inner.path, inner.key) if inner.key else inner.path

    @property
    def in_list(self) -> bool:
        """Whether the innermost container is a list."""
        return self._stack[-1].is_list

    @property
    def pair_name(self) -> str:
        """What the innermost container's `key` or `name` says that its `value` is."""
        return self._stack[-1].pair_name

    def open(self, is_list: bool, keys: tuple[str, ...] | None = None, is_row: bool = False) -> None:
        """Start a container. `keys`, if given, replace those of its place. A list in a list is always a row."""
        if len(self._stack) > _MAX_DEPTH:
            self._levels_past_limit += 1
            return
        is_row = is_row or (is_list and self._stack[-1].is_list)
        self._stack.append(_Container(self.keys if keys is None else keys, is_list, is_row, path=self._path))

    def open_call(self, keys: tuple[str, ...] | None = None) -> None:
        """Start the arguments of a call, of which only the first stands under the keys."""
        self.open(is_list=True, keys=keys)
        self._stack[-1].is_call = True

    def open_arguments(self, is_row: bool) -> None:
        """Start the arguments of a call that may hold a value or only fetch one.

        They do not stand under the current keys, but a personal key becomes their suspect.
        """
        suspects = self.keys[-1:] if is_personal(*self.keys) else self._stack[-1].suspects
        self.open(is_list=True, keys=(), is_row=is_row)
        self._stack[-1].suspects = suspects

    def close(self) -> None:
        """End the innermost container, if any is open."""
        if self._levels_past_limit:
            self._levels_past_limit -= 1
            return
        if len(self._stack) == 1:
            return
        container = self._stack.pop()
        if container.cells:
            self._label_list(container)
        _release(container)

    def close_all(self) -> None:
        """End the document, however much of it is open."""
        while self.depth:
            self.close()
        _release(self._stack[0])
        self._stack = [_Container(self._stack[0].keys, is_list=False)]

    def next_member(self) -> None:
        """Go past a comma."""
        inner = self._stack[-1]
        inner.index += 1
        inner.key = ""
        if inner.is_call:
            inner.keys = ()

    def key(self, text: str) -> None:
        """Start the member with this key. If only a person has such a key, the container's `name` is a person's."""
        inner = self._stack[-1]
        inner.key = text
        if not inner.is_person and is_of_a_person(text):
            inner.is_person = True
            for name in inner.awaiting_person:
                _mark_as_persons_name(name)
            inner.awaiting_person.clear()

    def key_above(self, text: str) -> None:
        """Start a member of the container around the innermost one, as `row["ssn"] = ...` does."""
        self._outer.key = text

    def place(self, value: Value) -> None:
        """Give a value the keys of the current place, and keep hold of it if a later label may change them."""
        inner = self._stack[-1]
        value.keys = self.keys
        value.path = self._path
        value.suspects += inner.suspects
        may_be_labelled = inner.is_row or (inner.is_list and self._stack[-2].key.lower() in (*_HEADER_KEYS, "index"))
        if may_be_labelled and not inner.key and len(inner.cells) < _MAX_HELD_VALUES:
            inner.cells[inner.index] = value
            value.awaits_label = inner.is_row
        is_naming = inner.key.lower() in _NAMING_KEYS or (inner.key == "type" and is_personal(value.text))
        if is_naming and value.kind != "number":
            self.name_pair(value.text)
            self._note_column(value)
        for container in self._stack[-_LEVELS_SEARCHED:]:
            _hold_for_label(container, value)

    def name_pair(self, name: str) -> None:
        """Say what the innermost container's `value` is, whether or not that has come."""
        inner = self._stack[-1]
        if inner.pair_name and field_of(inner.pair_name) and not field_of(name):
            return
        inner.pair_name = name
        for value in inner.awaiting_name:
            value.keys = (name,)
            value.awaits_label = False
        inner.awaiting_name.clear()

    def _note_column(self, name: Value) -> None:
        """Take a name for a column's label if its object is in a header, as in "fields": [{"name": "ssn"}]."""
        if len(self._stack) > 3 and self._stack[-2].is_list and self._stack[-3].key.lower() in _HEADER_KEYS:
            self._stack[-2].cells.setdefault(self._stack[-2].index, name)

    def _label_list(self, container: _Container) -> None:
        """Keep a list that has ended as the header of later rows, or label its cells if it is a row."""
        outer = self._stack[-1]
        labels = [cell.text for cell in container.cells.values()]
        is_named_header = outer.key.lower() in _HEADER_KEYS and not container.is_row
        is_first_row = container.is_row and outer.is_list and not self._columns()
        if is_named_header or (is_first_row and is_header(labels)):
            outer.columns = columns_of(labels)
        elif outer.key == "index" and not container.is_row:
            outer.row_labels = labels
        elif container.is_row and is_personal(label := self._row_label()):
            for cell in container.cells.values():
                cell.keys = (label,)
        elif container.is_row:
            length = min(max(container.index, max(container.cells) + 1), _MAX_HELD_VALUES)
            label_row([container.cells.get(index) for index in range(length)], self._columns())

    def _row_label(self) -> str:
        """The label that a transposed table gives the row that has just ended, if it gives one."""
        labels = self._outer.row_labels
        index = self._stack[-1].index
        return labels[index] if index < len(labels) else ""

    def _columns(self) -> Columns:
        """The header of the row that has just ended: an earlier row, or a member beside the list of rows."""
        return self._stack[-1].columns or self._outer.columns


def _hold_for_label(container: _Container, value: Value) -> None:
    """Make a value wait in a container whose later members may say what it is.

    A `value` waits for its `key`. A `name` waits for a sign that the container describes a person.
    """
    if not container.key:
        return
    if container.key.lower() in _VALUE_KEYS and not container.pair_name:
        waiting = container.awaiting_name
    elif field_of(container.key) == "any_name" and _may_be_a_name(value):
        if container.is_person:
            _mark_as_persons_name(value)
            return
        waiting = container.awaiting_person
    else:
        return
    if len(waiting) < _MAX_HELD_VALUES:
        waiting.append(value)
        value.awaits_label = True


def _may_be_a_name(value: Value) -> bool:
    """Whether a value stands under a bare `name`, and is written as a person's name would be."""
    first = value.text[:1]
    return first.isalpha() and not first.islower() and "_" not in value.text and field_of(*value.keys) == "any_name"


def _mark_as_persons_name(name: Value) -> None:
    name.keys = ("person", "name")
    name.awaits_label = False


def _release(container: _Container) -> None:
    """Let the values in a container stop waiting for a label, since none can come any more."""
    cells = container.cells.values() if container.is_row else ()
    for value in (*cells, *container.awaiting_name, *container.awaiting_person):
        value.awaits_label = False
