"""Follows the brackets and the assignments of source code, to give each literal the name that it is assigned to."""

import re

from gates.readers.code_lines import KEYWORDS
from gates.readers.lexing import Literal
from gates.readers.tree import Tree
from gates.text.labels import is_personal, label_words
from gates.text.values import Value

__all__ = ["Assignments"]

_TOKEN = re.compile(
    r"""
      (?P<date> (?:datetime\.)?date\(\d{4},[ ]?\d\d?,[ ]?\d\d?\) | (?<![\w.-])\d{4}-\d\d-\d\d(?![\w:-]) )
    | \$env:                                                                            # PowerShell's, which is no key
    | (?P<key> [A-Za-z_$][\w$]*+ ) [?!]?                                                # a name,
      (?: :[ ]*[\w.\[\]|<>&][\w.\[\]|<>&' ]{0,60}?(?==) | [ ]string[ ]?(?==) | \[\d*\] )?  # perhaps its type,
      [ \t]*+ (?: ={1,3}>? | !==? | :=? (?!:) | <- | (?<=[ ])(?:IN|LIKE)\b )            # and a sign
    | (?P<callee> [A-Za-z_$][\w$]*+ )?!? (?P<opener> [(\[{] )
    | (?P<closer> [)\]}] ) | (?P<comma> [,;] )
    | (?<![\w)][ ][-+*|][ ])                                                            # a number that is no operand,
      (?<![\w.@+-]) (?<![\d)][ ]) (?P<number> \d{3,19}[Ln]? ) (?![\w.@]|\)?[ /:-]\d)    # nor a piece of a longer value
    | [\w$]++                                                                           # any other word, to skip it
    """,
    re.VERBOSE,
)
_KEY_FOLLOWS = re.compile(r"[ \t]*(?::(?!:)|=>)")
_ASSIGNED_INDEX = re.compile(r"\][ \t]*={1,3}(?!>)")
# As in `#define PASSWORD "..."`, `--password '...'`, `IDENTIFIED BY '...'` and `The password is "..."`.
_LABEL_BEFORE = re.compile(r"(?i)(identified (?:with \S+ )?by|[a-z][\w-]*)(?: is| was| to)?[ \t]+\Z")
# A password that is known only by its place.
_PASSWORD_FOLLOWS = re.compile(
    r"""(?ix) (?:
      # after a user's name, as in `auth=("bob", ...)` and `ftp.login(user, ...)`
      (?:auth|authenticate|log_?in|sign_?in|credentials?) [ ]?[=:]?[ ]? [(\[] (?:"[^"]*"|'[^']*'|[\w.]+) ,[ ]?
      # or typed into a password's field, as in `find("#password").send_keys(...)`
    | pass(?:word|wd) [^\n;,]{0,20} \.(?:send_?keys|type|fill)\(
    ) \Z"""
)
# C++ gives a variable its value as if it were called.
_STRING_TYPE = re.compile(r"(?i)string(?:_view)? $")
# A function that starts with one of these and ends in a personal label is given the value: `setPassword(...)`.
_SETTERS = frozenset(("set", "with", "check", "verify", "hash", "change", "update"))
# These only change the type of their first argument, as `String::from(...)` does.
_WRAPPERS = frozenset(("from", "of", "some", "string", "secretstr", "secret", "bytes", "str", "vec"))
# A statement goes on after a line that ends so.
_CONTINUATION_MARKS = ("=", "+", "\\", "|")
# A number of fewer digits is a value only in a list or under a personal name.
_DIGITS_OF_A_CARD = 13
# How many characters before a literal or a bracket are looked at.
_LOOK_BEHIND = 60


class Assignments:
    """Tracks which name is being assigned to. It is shown the code and the literals of each line, in order."""

    def __init__(self) -> None:
        self._tree = Tree()

    @property
    def in_brackets(self) -> bool:
        """Whether a bracket is open."""
        return self._tree.depth > 0

    def reset(self) -> None:
        """Forget what is open."""
        self._tree.close_all()

    def follow(self, text: str, start: int, end: int) -> list[Value]:
        """Go through a stretch of code. Returns the numbers and dates in it that are values."""
        values = []
        for token in _TOKEN.finditer(text, start, end):
            if token["key"]:
                self._tree.key(token["key"])
            elif token["opener"]:
                before = text[max(start, token.start() - _LOOK_BEHIND) : token.start()]
                self._open(token["opener"], token["callee"] or "", before)
            elif token["closer"]:
                self._tree.close()
            elif token["comma"]:
                self._tree.next_member()
            elif self._is_value(token):
                values.append(Value(token[0], *token.span(), "number"))
                self._tree.place(values[-1])
        return values

    def place(self, value: Value, literal: Literal, text: str) -> None:
        """Give a string the keys that it stands under, or mark it as a key if it is one."""
        before = text[max(0, literal.outer_start - _LOOK_BEHIND) : literal.outer_start]
        last_character = before.rstrip(" \t")[-1:]
        if _KEY_FOLLOWS.match(text, literal.outer_end) and last_character in "{[(,\n":
            value.kind = "key"
            self._tree.key(value.text)
            return
        if last_character == "[" and _ASSIGNED_INDEX.match(text, literal.outer_end):
            value.kind = "key"
            self._tree.key_above(value.text)
            return
        self._tree.place(value)
        if last_character.isalpha() and (label := _LABEL_BEFORE.search(before)):
            if is_personal(label[1]):
                value.keys = (label[1],)
            elif label[1].lower().startswith("identified"):
                value.keys = ("password",)
        elif last_character in ",(" and _PASSWORD_FOLLOWS.search(before):
            value.keys = ("password",)

    def end_line(self, code: str) -> None:
        """Forget the name that is being assigned to, unless the statement goes on after this last `code` of a line.

        A colon continues it only inside brackets. Outside, it opens a block.
        """
        goes_on = code.endswith(_CONTINUATION_MARKS) or (code.endswith(":") and self.in_brackets)
        if not goes_on and not self._tree.in_list:
            self._tree.key("")

    def _is_value(self, token: re.Match[str]) -> bool:
        """Whether a token is a number or a date that may be personal: it is long, in a list, or under such a name."""
        if not (token["number"] or token["date"]):
            return False
        is_long = len(token["number"] or "") >= _DIGITS_OF_A_CARD
        return is_long or self._tree.in_list or is_personal(*self._tree.keys)

    def _open(self, bracket: str, callee: str, before: str) -> None:
        """Open a bracket, and decide which name the literals inside it stand under.

        A setter's first argument stands under the setter's name, and a wrapper's under the name being assigned to. So
        do the members of a list or an object. The arguments of any other call stand under no name, though a personal
        name outside makes them suspect.
        """
        follows_a_name = (callee and callee not in KEYWORDS - _WRAPPERS) or before.endswith((")", "]"))
        is_declared = is_personal(callee) and bool(_STRING_TYPE.search(before))
        is_setter = is_personal(callee) and (before.endswith(".") or not _SETTERS.isdisjoint(label_words(callee)[:1]))
        if is_declared or (is_setter and bracket == "("):
            self._tree.open_call((callee,))
        elif bracket == "{" or not follows_a_name:
            self._tree.open(is_list=bracket != "{")
        elif callee.lower() in _WRAPPERS:
            self._tree.open_call()
        else:
            # The argument may be the value, as in decrypt("..."), or only say where it is kept, as in getenv("...").
            may_be_a_record = bracket == "("  # A call can list one person's fields, as a table's row does.
            self._tree.open_arguments(is_row=may_be_a_record)
