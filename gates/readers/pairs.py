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
# What may stand between a sign and its value: the end of emphasis, spaces, and a quotation mark.
_AFTER_SIGN = re.compile(r"""[*`]{0,2}(?:</\w{1,6}>)?[ \t]{0,16}(?P<quote>["'`]?)""")
_LABEL = regex.compile(
    r"""(?r)                                          # searched backwards from the sign
    (?P<label>
        (?: \p{L}[\p{L}'\u2019]{0,20} [ ] ){0,3}      # up to three words,
        \p{L}[\w.-]{0,63}                             # a last word or an identifier,
        (?: [ ]\# | [ ]\([^()\n]{1,30}\) )?           # and perhaps a number sign or an aside
    )
    (?: ["'*`\]]{0,3} | </\w{1,6}> )                  # the end of quotation marks or of emphasis
    (?P<space>[ \t]{0,8}) \Z
    """,
    regex.VERBOSE,
)
# The two ways in which a shell writes an apostrophe inside single quotes.
_SHELL_QUOTE = r"""'"'"'|'\\''"""
# For each closing mark, the text up to it.
_QUOTED = {mark: re.compile(rf"(?:{_SHELL_QUOTE}|[^\\\n{mark}]|\\.){{0,8192}}+(?={mark})") for mark in "\"'`<"}
_SENTENCE_GOES_ON = regex.compile(r" \p{L}+\b(?![:=])|(?<=\.)")
_LABEL_REACH = 100

_QUERY = re.compile(
    r"""
    (?: (?<=[\w/]\?) | (?<=\S&) | (?<=&amp;) | (?<=[\w/]\#) )  # where a URL starts a parameter
    (?P<key>[\w.-]{1,60}) = (?P<value>[^&\#\s"'<>)\]]++)
    """,
    re.VERBOSE,
)
# A shell, Compose and Spring give a variable its default so.
_DEFAULT = re.compile(r"\$\{(?P<key>[\w.-]{1,80}):[-=]?+(?![?+])(?P<value>[^}\n]{1,256})\}")
_OPTION = re.compile(r"(?<!\S)--?(?P<name>[A-Za-z][\w-]{2,40})[ \t]+(?!-)")
_PROGRAM = re.compile(rf"(?<![\w-])(?:{'|'.join(_COMMANDS['programs'])})(?= )")
_ARGUMENT = re.compile(
    r"""
    (?: [ \t] | \\\r?\n )++                                # spaces, or a line that is continued
    ( (?: "[^"\n]*+" | '[^'\n]*+' | [^\s"'|;&`\\] )++ )    # the argument, with its quotation marks
    """,
    re.VERBOSE,
)
_WORD = re.compile(
    rf"""
      " (?P<double> [^"\n]*+ ) "
    | ' (?P<single> (?:{_SHELL_QUOTE}|[^'\n])*+ ) '
    | (?P<bare> [^\s"'`]+? ) (?=[);]?(?:[\s"'`]|\Z))
    """,
    re.VERBOSE,
)
# A program's name may be a word of a long paragraph, so only this many words after it are tried.
_MAX_ARGUMENTS = 40


def labelled_values(text: str, extent_of: Callable[[str], regex.Pattern]) -> Iterator[Value]:
    """Yield each value in a text that a label, a parameter or an option announces, with that as its key.

    `extent_of` gives, for a kind of field, the pattern that says how far a value without quotation marks goes.
    """
    for sign in _SIGN.finditer(text):
        if value := _value_after_sign(text, sign, extent_of):
            yield value
    if "${" in text:
        for default in _DEFAULT.finditer(text):
            yield Value(default["value"], *default.span("value"), "field", (default["key"],))
    if "=" in text:
        yield from _query_values(text)
    if " " in text:
        yield from _option_values(text)
        for program in _PROGRAM.finditer(text):
            yield from _argument_values(text, program)


def _value_after_sign(text: str, sign: re.Match[str], extent_of: Callable[[str], regex.Pattern]) -> Value | None:
    """Return the value that follows a sign such as `:` or `=`, if a known label stands before the sign."""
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
    # In `user= host=db1`, the next word is not the user.
    is_empty = sign[0] == "=" and not before["space"] and text.startswith(" ", sign.end()) and label.islower()
    if field in ("", "technical") or is_empty or text.startswith(("=", "//", ":", HIDDEN), start):
        return None
    closer = "<" if sign[0] == ">" else after["quote"]
    if closer and (quoted := _QUOTED[closer].match(text, start)):
        return Value(quoted[0], start, quoted.end(), "field", (label,))
    bare = extent_of("name" if field in ("any_name", "person") else field).match(text, start)
    if not bare or (field in ("password", "token", "username") and _is_no_value(bare, label, sign[0])):
        return None
    return Value(bare[0], start, bare.end(), "field", (label,))


def _is_no_value(match: regex.Match, label: str, sign: str) -> bool:
    """Whether a word after a label is a variable, or the first of a sentence about the value."""
    word = match[0]
    text = match.string
    rest_of_line = text[match.start() : match.end() + _LABEL_REACH].partition("\n")[0].rstrip()
    if any(is_reference(code, label) for code in (word, text[match.start() : match.end() + 1], rest_of_line)):
        return True
    is_plain_word = word.rstrip(".").isalpha() and (word[1:].islower() or len(word) == 1 or is_sentence(rest_of_line))
    return sign == ":" and is_plain_word and bool(_SENTENCE_GOES_ON.match(text, match.end()))


def _query_values(text: str) -> Iterator[Value]:
    """Yield the value of each parameter of a URL."""
    for pair in _QUERY.finditer(text):
        key = "token" if pair["key"].lower() in _COMMANDS["urls"]["tokens"] else pair["key"]
        yield Value(pair["value"], *pair.span("value"), "field", (key,))


def _option_values(text: str) -> Iterator[Value]:
    """Yield the value after each option that is named for a secret, such as --api-key."""
    for option in _OPTION.finditer(text):
        if field_of(option["name"]) not in ("password", "token"):
            continue
        word = _WORD.match(text, option.end())
        if word and not (word["bare"] and _describes_an_option(word["bare"])):
            yield _word_value(word, option["name"])


def _describes_an_option(word: str) -> bool:
    """Whether the word after an option is its placeholder in a help text, or part of a sentence about it."""
    is_placeholder = word.isupper() and field_of(word)
    starts_a_sentence = is_sentence(f"{word} x")
    return bool(is_placeholder or starts_a_sentence or word in ("flag", "option"))


def _argument_values(text: str, program: re.Match[str]) -> Iterator[Value]:
    """Yield the values of the options that commands.toml lists for this program."""
    options = _COMMANDS["programs"][program[0]]
    position = program.end()
    label = options.get("", "")
    for _ in range(_MAX_ARGUMENTS):
        if not (argument := _ARGUMENT.match(text, position)):
            return
        position = argument.end()
        start = argument.start(1)
        if not label and len(argument[1]) > len("-p"):
            # The value may be joined to its option, as in `-phunter2`.
            label = options.get(argument[1][: len("-p")] + "*", "")
            if label:
                start += len("-p")
        if label and (word := _WORD.match(text, start)) and not word[0].startswith("-"):
            yield _word_value(word, label)
            # What follows the password of such a program is another command, with options of its own.
            if program[0] in _COMMANDS["wrappers"]:
                return
        label = options.get(argument[1], "")


def _word_value(word: re.Match[str], label: str) -> Value:
    """Make the value of a shell's word, without its quotation marks."""
    group = word.lastindex or 0
    return Value(word[group], *word.span(group), "field", (label,))
