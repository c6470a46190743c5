"""Reads the values that follow a label within a line: in a sentence, a log's line, a URL or a shell command."""

import re
import tomllib
from collections.abc import Callable, Iterator
from importlib.resources import files

import regex

from gates.readers.references import is_reference
from gates.text.labels import field_of, is_sentence
from gates.text.mask_format import HIDDEN
from gates.text.values import Value

__all__ = ["labelled_values"]

_COMMANDS = tomllib.loads((files(__package__) / "commands.toml").read_text(encoding="utf-8"))

_SIGN = re.compile(r":=|=>|[:=\N{FULLWIDTH COLON}>]")
_AFTER_SIGN = re.compile(r"""[*`]{0,2}(?:</\w{1,6}>)?[ \t]{0,16}(?P<quote>["'`]?)""")
_LABEL = regex.compile(
    r"""(?r)(?P<label>(?:\p{L}[\p{L}'\u2019]{0,20} ){0,3}\p{L}[\w.-]{0,63}(?: #| \([^()\n]{1,30}\))?)"""
    r"""(?:["'*`\]]{0,3}|</\w{1,6}>)(?P<space>[ \t]{0,8})\Z"""
)
_SHELL_QUOTE = r"""'"'"'|'\\''"""
_QUOTED = {mark: re.compile(rf"(?:{_SHELL_QUOTE}|[^\\\n{mark}]|\\.){{0,8192}}+(?={mark})") for mark in "\"'`<"}
_SENTENCE_GOES_ON = regex.compile(r" \p{L}+\b(?![:=])|(?<=\.)")
_LABEL_REACH = 100

_QUERY = re.compile(
    r"(?:(?<=[\w/]\?)|(?<=\S&)|(?<=&amp;)|(?<=[\w/]#))(?P<key>[\w.-]{1,60})=(?P<value>[^&#\s\"'<>)\]]++)"
)
# A shell, Compose and Spring give a variable its default so.
_DEFAULT = re.compile(r"\$\{(?P<key>[\w.-]{1,80}):[-=]?+(?![?+])(?P<value>[^}\n]{1,256})\}")
_OPTION = re.compile(r"(?<!\S)--?(?P<name>[A-Za-z][\w-]{2,40})[ \t]+(?!-)")
_PROGRAM = re.compile(rf"(?<![\w-])(?:{'|'.join(_COMMANDS['programs'])})(?= )")
_ARGUMENT = re.compile(r"""(?:[ \t]|\\\r?\n)++((?:"[^"\n]*+"|'[^'\n]*+'|[^\s"'|;&`\\])++)""")
_WORD = re.compile(rf""""([^"\n]*+)"|'((?:{_SHELL_QUOTE}|[^'\n])*+)'|([^\s"'`]+?)(?=[);]?(?:[\s"'`]|\Z))""")
_MOST_ARGUMENTS = 40


def labelled_values(text: str, extent_of: Callable[[str], regex.Pattern]) -> Iterator[Value]:
    """`extent_of` says for each kind of field how far a value goes that has no quotation marks."""
    for sign in _SIGN.finditer(text):
        if value := _after_sign(text, sign, extent_of):
            yield value
    for default in _DEFAULT.finditer(text) if "${" in text else ():
        yield Value(default["value"], *default.span("value"), "field", (default["key"],))
    if "=" in text:
        yield from _query_values(text)
    if " " in text:
        yield from _option_values(text)
        for program in _PROGRAM.finditer(text):
            yield from _argument_values(text, program)


def _after_sign(text: str, sign: re.Match[str], extent_of: Callable[[str], regex.Pattern]) -> Value | None:
    before = _LABEL.search(text, max(0, sign.start() - _LABEL_REACH), sign.start())
    if not before or (sign[0] == ">" and not text.endswith("<", 0, before.start())):
        return None
    if text.endswith("${", 0, before.start()):
        return None
    label = before["label"]
    if sign[0] == "=" and not before["space"]:
        label = label.rpartition(" ")[2]
    # A logger's name, as in `apache.hadoop.hdfs.Client: ...`, is no label.
    field = field_of(label) if label.count(".") <= 2 or sign[0] == "=" else ""
    after = _AFTER_SIGN.match(text, sign.end())
    assert after
    start = after.end()
    is_empty = sign[0] == "=" and not before["space"] and text.startswith(" ", sign.end()) and label.islower()
    if field in ("", "technical") or is_empty or text.startswith(("=", "//", ":", HIDDEN), start):
        return None
    closer = "<" if sign[0] == ">" else after["quote"]
    if closer and (quoted := _QUOTED[closer].match(text, start)):
        return Value(quoted[0], start, quoted.end(), "field", (label,))
    found = extent_of("name" if field in ("any_name", "person") else field).match(text, start)
    if not found or (field in ("password", "token", "username") and _is_no_value(found, label, sign[0])):
        return None
    return Value(found[0], start, found.end(), "field", (label,))


def _is_no_value(found: regex.Match, label: str, sign: str) -> bool:
    """Whether a word after a label is a variable, or the first of a sentence about the value."""
    word, text = found[0], found.string
    rest_of_line = text[found.start() : found.end() + _LABEL_REACH].partition("\n")[0].rstrip()
    if any(is_reference(code, label) for code in (word, text[found.start() : found.end() + 1], rest_of_line)):
        return True
    is_plain_word = word.rstrip(".").isalpha() and (word[1:].islower() or len(word) == 1 or is_sentence(rest_of_line))
    return sign == ":" and is_plain_word and bool(_SENTENCE_GOES_ON.match(text, found.end()))


def _query_values(text: str) -> Iterator[Value]:
    for pair in _QUERY.finditer(text):
        key = "token" if pair["key"].lower() in _COMMANDS["urls"]["tokens"] else pair["key"]
        yield Value(pair["value"], *pair.span("value"), "field", (key,))


def _option_values(text: str) -> Iterator[Value]:
    """The value after an option that is named for it, such as --api-key."""
    for option in _OPTION.finditer(text):
        if field_of(option["name"]) not in ("password", "token") or not (word := _WORD.match(text, option.end())):
            continue
        value = _word_value(word, option["name"])
        is_help = value.text.isupper() and field_of(value.text)
        if word.lastindex != 3 or not (is_help or is_sentence(f"{value.text} x") or value.text in ("flag", "option")):
            yield value


def _argument_values(text: str, program: re.Match[str]) -> Iterator[Value]:
    """The values of the options that commands.toml lists for this program."""
    options = _COMMANDS["programs"][program[0]]
    position = program.end()
    label = options.get("", "")
    for _ in range(_MOST_ARGUMENTS):
        if not (argument := _ARGUMENT.match(text, position)):
            return
        position = argument.end()
        start = argument.start(1)
        if not label and len(argument[1]) > 2 and (label := options.get(f"{argument[1][:2]}*", "")):
            start += 2
        if label and (word := _WORD.match(text, start)) and not word[0].startswith("-"):
            yield _word_value(word, label)
            # What follows the password of such a program is another command, with options of its own.
            if program[0] in _COMMANDS["wrappers"]:
                return
        label = options.get(argument[1], "")


def _word_value(word: re.Match[str], label: str) -> Value:
    group = word.lastindex or 0
    return Value(word[group], *word.span(group), "field", (label,))
