"""Values that follow their label in prose, in a log's line, in a URL or in a file of settings, as `token=...` does."""

from collections.abc import Iterator

import regex

from gates.detectors.base import Candidate
from gates.detectors.rules.fields import SHAPES, field_candidate
from gates.detectors.rules.validation import LIKELY
from gates.text.labels import field_of
from gates.text.mask_format import HIDDEN

__all__ = ["pair_candidates"]

_SIGN = regex.compile("[:=：>]")  # noqa: RUF001
# In YAML, a value may stand on the line after `>` or `|`.
_SEPARATOR = regex.compile(
    r"""["'*`\]]{0,3}[ \t]{0,8}(?P<sign>:=|=>|[:=：>])[*`]{0,2}[ \t]{0,16}"""  # noqa: RUF001
    r"""(?:[>|][-+]?\r?\n[ \t]{1,32})?(?P<quote>["'`]?)"""
)
_LABEL = regex.compile(r"(?r)(?:\p{L}[\p{L}'’]{0,20} ){0,3}\p{L}[\w.-]{0,63}(?: #| \([^()\n]{1,30}\))?\Z")  # noqa: RUF001
_NAMED_ABOVE = regex.compile(r"""(?r)\bname: ["']?([\w.-]{1,64})["']?\s{1,40}\Z""")
_STARTS_A_SETTING = regex.compile(r"(?r)(?:\A|\n)[ \t]{0,32}(?:export |- )?\Z")
_REST_OF_LINE = regex.compile(r"[^\r\n]{1,512}?(?=[ \t]*(?:[\r\n]|\Z)|[ \t]+(?:#|[\w.-]+[=:]|\\|[A-Za-z.]+ -))")
_QUOTED = {mark: regex.compile(rf"(?:[^\\\n{mark}]|\\.){{0,8192}}+(?={mark})") for mark in "\"'`<"}
_CODE = regex.compile(
    r"[\w.]+(?:\(.*\)|\[.*\]|[(\[](?:'\w*)?)|(?:self|this|os|env|config|settings|args|process|req|request)\.[\w.(]+"
    r"|[A-Z]+(?:_[A-Z]+)+"
    r"|[a-z]+(?:_[a-z]+)*_(?:password|passwd|pwd|secret|key|token)"
)
_SENTENCE_GOES_ON = regex.compile(r" \p{L}+\b(?![:=])|(?<=\.)")


def pair_candidates(text: str, guess: bool) -> Iterator[Candidate]:
    """`guess` is as for a field."""
    for separator in _SEPARATOR.finditer(text) if _SIGN.search(text) else ():
        found, sign = _LABEL.search(text, max(0, separator.start() - 100), separator.start()), separator["sign"]
        if not found or (sign == ">" and not text.endswith("<", 0, found.start())):
            continue
        # A setting's name is one word, and a logger's, as in `apache.hadoop.hdfs.Client: ...`, is no label.
        label = found[0].rpartition(" ")[2] if sign == "=" and " " not in separator[0] else found[0]
        if label == "value" and (above := _NAMED_ABOVE.search(text, max(0, found.start() - 120), found.start())):
            label = above[1]
        field = field_of(label) if label.count(".") <= 2 or sign == "=" else ""
        if field in ("", "technical") or text.startswith(("=", "//", HIDDEN), start := separator.end()):
            continue
        end = _end_of_value(text, separator, label, field)
        if whole := field_candidate(text[start:end], (label,), guess):
            yield whole._replace(
                start=start + whole.start, end=start + whole.end, score=min(whole.score, LIKELY + 0.05)
            )


def _end_of_value(text: str, separator: regex.Match, label: str, field: str) -> int:
    """It ends where it starts if there is only a variable, or a sentence about the value."""
    start, closer = separator.end(), separator["quote"] or ("<" if separator["sign"] == ">" else "")
    if closer and (quoted := _QUOTED[closer].match(text, start)):
        return int(quoted.end())
    shape = SHAPES.get("name" if field in ("any_name", "person") else field)
    if not (found := shape and shape.match(text, start)):
        return int(start)
    if field not in ("password", "token", "username"):
        return int(found.end())
    value, tight, first = found[0], separator[0] == "=", separator.start() - len(label)
    if (
        _CODE.fullmatch(value + (")" if text.startswith(")", found.end()) else ""))
        or _CODE.fullmatch(value)
        or (value.lower() == label.lower() and not label.isupper())
    ):
        return int(start)
    # In an env file or in YAML, a password runs to the end of its line.
    setting = label.isupper() if tight else separator["sign"] == ":" and label.islower() and " " not in label
    if field == "password" and setting and _STARTS_A_SETTING.search(text, max(0, first - 48), first):
        return int((_REST_OF_LINE.match(text, start) or found).end())
    word = separator["sign"] == ":" and value.rstrip(".").isalpha() and value[1:].islower()
    return int(start if word and _SENTENCE_GOES_ON.match(text, found.end()) else found.end())
