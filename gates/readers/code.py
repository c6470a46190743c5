"""Reads source code, in which only string literals and comments are values."""

import re
import tomllib
from importlib.resources import files

from gates.readers.base import Cursor, Line, Reading, quoted_value, trimmed_value
from gates.readers.lexing import Literal, literals_from
from gates.readers.references import is_reference
from gates.readers.tree import Tree
from gates.text.edits import Edited
from gates.text.labels import is_personal, label_words
from gates.text.mask_format import MASK
from gates.text.values import Value

__all__ = ["CodeReader", "starts_code"]

_LANGUAGES = tomllib.loads((files(__package__) / "languages.toml").read_text(encoding="utf-8"))
_SIGNATURES = "|".join(f"(?P<{language}>{pattern})" for language, pattern in _LANGUAGES["signatures"].items())
_CODE_LINE = re.compile(rf"[ \t]*+(?:{_SIGNATURES}|(?P<statement>{_LANGUAGES['any']['statement']}))", re.VERBOSE)
_KEYWORDS = frozenset(_LANGUAGES["any"]["keywords"].split())
_FENCED = {name: language for language, names in _LANGUAGES["fences"].items() for name in names.split()}
_HEAD = 400

# What can follow code without being any.
_OTHER_SYNTAX = re.compile(
    r"""
      [ \t]* (?: [-*•][ ](?![(\d]) | \d+\.[ ] | \|[ ] | </?[A-Za-z][\w:-]*[ >] )  # a list, a table's row or a tag
    | \{" | \[[\[{]"                                                              # a line of JSON
    | (?:export[ ])?[A-Z][A-Z\d_]*= | \$[ ]                                       # a shell's variable or prompt
    """,
    re.VERBOSE,
)
_SETTING = re.compile(r"[ \t]*(?P<key>[\w.-]+)(?P<sign>:| ?=) *(?P<value>[^\s\"'`].*?)?[ \t]*")
_VARIABLE = re.compile(r"[A-Za-z_$][A-Za-z_.$]*\d?(?:$| [-+*/%?|&a-z])")
_PUNCTUATION = re.compile(r"[(){}\[\];=\"'`_]|^[ \t]|^(?:end|#.*)$")
_WORDS = re.compile(r"(?<![\w.$@])[^\W\d_]+(?: [^\W\d_]+\b(?![(.]\w|\(|_))+")
_DECLARATION_ENDS = re.compile(r"\s*(?:[;=){\[]|,\s*$)")
_WORD_BEFORE_A_NUMBER = re.compile(r"(?<![\w#])([A-Z]?[a-z]{2,}|SSN|DOB) [+(]?\d[\d ./-]{5}")
_TOKEN = re.compile(
    r"""
      (?P<key> [A-Za-z_$][\w$]*+ ) [?!]?
      (?: :[ ]*[\w.\[\]|<>&][\w.\[\]|<>& ]{0,60}?(?==) | [ ]string[ ]?(?==) | \[\d*\] )?  # a type
      [ \t]*+ (?: ={1,3}>? | !==? | :=? (?!:) | <- | (?<=[ ])(?:IN|LIKE)\b )
    | (?: \#[ ]*define[ \t]+ | (?<=[ ])-- ) (?P<macro>[\w-]+)
    | (?P<callee> [A-Za-z_$][\w$]*+ )?!? (?P<opener> [(\[{] )
    | (?P<closer> [)\]}] ) | (?P<comma> [,;] )
    | (?P<number> (?<![\w.@+-]) (?<![\d)][ ]) \d{3,19} (?=[ ]*(?:[,;\]}\#]|\)(?![ -]?\d)|$)) )
    | [\w$]++
    """,
    re.VERBOSE,
)
_KEY_FOLLOWS = re.compile(r"[ \t]*(?::(?!:)|=>)")
_ASSIGNED_INDEX = re.compile(r"\][ \t]*={1,3}(?!>)")
# C++ gives a variable its value as if it were called.
_STRING_TYPE = re.compile(r"(?i)string(?:_view)? $")
_SETTERS = frozenset(("set", "with", "check", "verify", "hash", "change", "update"))
_WRAPPERS = frozenset(("from", "of", "some", "string", "secretstr", "secret", "bytes", "str", "vec", "to_owned"))
# A number of fewer digits is a value only under a personal name.
_DIGITS_OF_A_CARD = 13


def starts_code(line: str) -> bool:
    """Whether a line would be taken for code even with none before it."""
    return bool(_CODE_LINE.match(line[:_HEAD].rstrip()))


class CodeReader:
    """Code starts at a line that only code would have, and goes on until a line reads as something else.

    A literal's key is the name that it is assigned to. Words that read as a sentence are prose even within code, so
    that a wrong guess at the language hides nothing from the detectors.
    """

    name = "code"

    def __init__(self) -> None:
        self._language = ""
        self._tree = Tree()

    def read(self, cursor: Cursor) -> Reading | None:
        line = cursor.line()
        fenced = _FENCED.get(cursor.fence or "")
        start = _CODE_LINE.match(line.text[:_HEAD].rstrip())
        is_sure = bool(fenced or (start and start.lastgroup != "statement"))
        if not start and not (line.text.strip() and self._may_go_on(cursor, line, bool(fenced))):
            return None
        language = fenced or self._language_of(line, start)
        literals, last = literals_from(cursor, line, language)
        end = last.start + len(last.text)
        gaps = _gaps(line.start, literals, end)
        sentences = [gap for gap in gaps if _has_sentence(cursor.text[slice(*gap)])]
        ends_as_code = cursor.previous == self.name and cursor.text[slice(*gaps[0])].rstrip().endswith((";", "{"))
        if sentences and not (is_sure or ends_as_code):
            return None
        if is_sure:
            self._language = language
        if start and not line.text[0].isspace() and line.text[0] not in ")]}":
            self._tree.close_all()
        values = self._values(cursor.text, gaps, literals, sentences)
        self._end_line(cursor.text[slice(*gaps[-1])].rstrip())
        return Reading(values, last.end)

    def end(self) -> None:
        """Close what is open, since the text has gone on in another syntax."""
        self._tree.close_all()

    def _end_line(self, code: str) -> None:
        """A name is being assigned to until its statement ends. Outside brackets, a colon opens a block."""
        goes_on = code.endswith(("=", "+", "\\", "|")) or (code.endswith(":") and self._tree.depth > 0)
        if not goes_on and not self._tree.in_list:
            self._tree.key("")

    def _may_go_on(self, cursor: Cursor, line: Line, is_fenced: bool) -> bool:
        if not (is_fenced or cursor.previous == self.name):
            return False
        if _OTHER_SYNTAX.match(line.text) and not (self._tree.in_list and line.text[0].isspace()):
            return False
        setting = _SETTING.fullmatch(line.text[:_HEAD])
        if setting and not is_fenced and not self._tree.depth and _is_setting(setting):
            return False
        return is_fenced or bool(_PUNCTUATION.search(line.text))

    def _language_of(self, line: Line, start: re.Match[str] | None) -> str:
        if start and start.lastgroup and start.lastgroup != "statement":
            # A few statements are alike in several languages, so the first guess stands unless it was Python.
            is_shared = start.lastgroup in ("javascript", "java") and self._language not in ("", "python", "sql")
            return self._language if is_shared and "import" not in line.text else start.lastgroup
        has_braces = line.text.rstrip().endswith((";", "{")) or line.text.lstrip().startswith("/")
        if has_braces and self._language in ("", "python") and not line.text.rstrip().endswith(("= {", "({", ": {")):
            return "javascript"
        return self._language or "python"

    def _values(
        self, text: str, gaps: list[tuple[int, int]], literals: list[Literal], sentences: list[tuple[int, int]]
    ) -> list[Value]:
        values = []
        for gap, literal in zip(gaps, [*literals, None], strict=True):
            numbers = self._follow_code(text, *gap)
            values += [Value(text[slice(*gap)], *gap)] if gap in sentences else numbers
            if literal and literal.start < literal.end:
                values.append(self._literal_value(text, literal))
        return values

    def _literal_value(self, text: str, literal: Literal) -> Value:
        if not literal.quote:
            return _comment_value(text, literal)
        value = quoted_value(text, literal.start, literal.end, "literal", literal.quote)
        before = text[max(0, literal.outer_start - 80) : literal.outer_start].rstrip(" \t")[-1:]
        if _KEY_FOLLOWS.match(text, literal.outer_end) and before in "{[(,\n":
            value.kind = "key"
            self._tree.key(value.text)
        elif before == "[" and _ASSIGNED_INDEX.match(text, literal.outer_end):
            value.kind = "key"
            self._tree.key_above(value.text)
        else:
            self._tree.place(value)
        return value

    def _follow_code(self, text: str, start: int, end: int) -> list[Value]:
        """Keep track of brackets and of the name that is being assigned to. Returns the numbers that are values."""
        numbers = []
        for token in _TOKEN.finditer(text, start, end):
            if token["key"] or token["macro"]:
                self._tree.key(token["key"] or token["macro"])
            elif token["opener"]:
                self._open(token["opener"], token["callee"] or "", text[max(start, token.start() - 20) : token.start()])
            elif token["closer"]:
                self._tree.close()
            elif token["comma"]:
                self._tree.next_member()
            elif token["number"] and self._is_value(token["number"]):
                numbers.append(Value(token[0], *token.span(), "number"))
                self._tree.place(numbers[-1])
        return numbers

    def _is_value(self, number: str) -> bool:
        return len(number) >= _DIGITS_OF_A_CARD or self._tree.in_list or is_personal(*self._tree.keys)

    def _open(self, bracket: str, callee: str, before: str) -> None:
        """The arguments of a call are not what it returns, unless it only wraps them or is named as a setter."""
        if callee in _KEYWORDS - _WRAPPERS or not (callee or before.endswith((")", "]"))):
            self._tree.open(is_list=bracket != "{")
        elif _STRING_TYPE.search(before) and is_personal(callee):
            self._tree.open_call((callee,))
        elif bracket == "{":
            self._tree.open(is_list=False)
        elif callee.lower() in _WRAPPERS:
            self._tree.open_call()
        elif is_personal(callee) and (before.endswith(".") or _SETTERS.intersection(label_words(callee)[:1])):
            self._tree.open_call((callee,))
        else:
            self._tree.open(is_list=True, keys=(), is_row=bracket == "(")


def _is_setting(setting: re.Match[str]) -> bool:
    """Whether a line such as `password: hunter2` sets a value, where code would name a type or a variable."""
    value = setting["value"]
    if not value:
        return setting["sign"] == ":" and setting["key"] not in _KEYWORDS
    if not is_personal(setting["key"]) or is_reference(value, setting["key"]) or value.endswith((",", ";", "(", "{")):
        return False
    if setting["sign"] == ":":
        return not re.fullmatch(r"(?:[A-Z][a-z]+){2,}|[\w.]+ = .*", value)
    return not _VARIABLE.match(value) or bool(re.fullmatch(r"[A-Za-z]{4,}\d", value))


def _gaps(start: int, literals: list[Literal], end: int) -> list[tuple[int, int]]:
    """The code before each literal, and after the last."""
    starts = [start, *(literal.outer_end for literal in literals)]
    ends = [*(literal.outer_start for literal in literals), end]
    return list(zip(starts, ends, strict=True))


def _has_sentence(code: str) -> bool:
    """Whether words stand side by side as they do in a sentence or a name, and not as a type and a variable do."""
    if any(word not in _KEYWORDS for word in _WORD_BEFORE_A_NUMBER.findall(code)):
        return True
    for run in _WORDS.finditer(MASK.sub("Mask", code)):
        words = run[0].split()
        plain = [word.lower() not in _KEYWORDS and (word.islower() or word.istitle()) for word in words]
        pairs = [words[place] for place in range(1, len(words)) if plain[place - 1] and plain[place]]
        if len(pairs) > 1 or (pairs and sum(plain) > 2):
            return True
        is_declaration = _DECLARATION_ENDS.match(run.string, run.end()) or "(" in run.string[: run.start()]
        if pairs and pairs[0].istitle() and not is_declaration:
            return True
    return False


def _comment_value(text: str, literal: Literal) -> Value:
    """A comment of several lines is read without the stars that open them."""
    value = trimmed_value(text, literal.start, literal.end, "literal")
    if "\n" in value.text:
        margins = re.finditer(r"(?m)^[ \t]*\*(?: |$)", value.text)
        value.decoded = Edited(value.text, ((*margin.span(), "") for margin in margins))
        value.text = value.decoded.text
        value.has_prefixes = True
    return value
