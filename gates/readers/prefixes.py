"""Takes off what tools put before each line of a file: numbers, file names, container names, and diff marks."""

import re
from typing import NamedTuple

import regex

__all__ = ["Prefix", "PrefixStripper"]


class _Form(NamedTuple):
    """The patterns of one kind of prefix. Consecutive lines that have it make a run."""

    first: str
    """The prefix of the first line of a run."""
    later: str = ""
    """That of the lines after it, where those may be read more freely."""
    not_after: str = ""
    """A run does not start after a line that holds this, since that line may be a table's header."""


_PATH = r"[\w./~@+-]{0,200}(?:\.[A-Za-z]\w{0,9}|/[\w.-]{1,60})"
_FORMS = (
    # Line numbers, as coding agents, `cat -n` and compilers write them.
    _Form(r" {0,8}\d{1,7}→"),
    _Form(r" {0,8}\d{1,7}\t", not_after=r"\t|stdin;"),
    _Form(r" {0,8}\d{1,7} ?[|│] ", r" {0,8}\d{1,7} ?[|│] ?", not_after=r"[|│]|-\+"),
    # Those of `grep -n`. A time, a MAC address and an IPv6 address start with digits and a colon too.
    _Form(r"\d{1,5}: (?=[^ ])", r"\d{1,7}[:-](?: |(?=[\r\n]))"),
    _Form(r"\d{1,5}:(?![\da-fA-F]{0,4}:|\d)", r"\d{1,7}(?::(?!\d\d[:\s])|-(?!\d\d?-))"),
    # A file and a line, as `grep -rn` writes a match and its context.
    _Form(rf"{_PATH}(?::\d{{1,7}}:(?:\d{{1,4}}:)?|-\d{{1,7}}-)"),
    # The logs of Compose, of Kubernetes and of CI services.
    _Form(r"[a-z][\w.-]{0,60}[_-]\d{1,3} {1,40}\| ", not_after=r"\|"),
    _Form(r"\[pod/[\w./-]{1,200}\] |\d{4}-\d\d-\d\dT[\d:.]{8,18}Z (?:std(?:out|err) [FP] )?"),
    # Quoted mail.
    _Form(r"(?:> ){1,4}", r">(?: >){0,3}(?: |(?=[\r\n]))"),
    # A diff whose hunk header is not shown. A dash with one space after it is a list's, and `+44` is a phone number's.
    _Form(r"\+(?=[^\d+-]|-----)|-(?=  |\t|-----B|[A-Za-z_]\w*[:=,(]|[\"{<])", r"\+(?![\d ]+[\r\n-])|-(?!-? ?\w+ )| "),
)
# A run of this form starts only below a hunk's header, so its first pattern matches nothing.
_HUNK = _Form(r"(?!)", r"(?!\+\+\+ |--- )[-+ ]")
_HUNK_HEADER = re.compile(r"@@(?: |$)")
_LINE_END = re.compile(r"\r\n?|\n")
_ANY_FIRST = regex.compile("|".join(f"({form.first})" for form in _FORMS))
_LATER = {form: regex.compile(form.later or form.first) for form in (*_FORMS, _HUNK)}
# No prefix is longer than this.
_KEPT_OF_A_LINE = 300
# No pattern looks further than this past a prefix.
_LOOK_AHEAD = 24


class Prefix(NamedTuple):
    """A prefix that was taken off, and the place in the stripped text where it stood."""

    place: int
    text: str


class PrefixStripper:
    """Takes a text in pieces, and holds back the start of a line until it can tell whether that is a prefix."""

    def __init__(self) -> None:
        self._held = ""
        self._at_line_start = True
        self._form: _Form | None = None
        self._line = ""
        """The start of the line that is being read, or else of the one before."""

    def feed(self, chunk: str, last: bool) -> tuple[str, list[Prefix]]:
        """Return the next stretch of the text without its prefixes, and the prefixes that were taken off."""
        text = self._held + chunk
        # A carriage return may be the first half of a line's end.
        tail = "\r" if text.endswith("\r") and not last else ""
        text = text.removesuffix(tail)
        pieces: list[str] = []
        prefixes = []
        position = 0
        stripped_length = 0
        while position < len(text):
            if self._at_line_start:
                end = self._end_of_prefix(text, position, last)
                if end is None:
                    break
                if end > position:
                    prefixes.append(Prefix(stripped_length, text[position:end]))
                position = end
                self._line = ""
            line_end = _LINE_END.search(text, position)
            pieces.append(text[position : line_end.end() if line_end else None])
            self._line = (self._line + pieces[-1][:_KEPT_OF_A_LINE])[:_KEPT_OF_A_LINE]
            self._at_line_start = bool(line_end)
            position += len(pieces[-1])
            stripped_length += len(pieces[-1])
        self._held = text[position:] + tail
        self._at_line_start |= last
        return "".join(pieces), prefixes

    def _end_of_prefix(self, text: str, start: int, last: bool) -> int | None:
        """Return where the prefix of the line at `start` ends, which is `start` if it has none.

        Returns None if more text is needed to tell.
        """
        if text[start] in "\r\n":
            return start
        may_grow = (
            not last
            and not _LINE_END.search(text, start, start + _KEPT_OF_A_LINE)
            and len(text) - start < _KEPT_OF_A_LINE
        )
        form = _HUNK if _HUNK_HEADER.match(self._line) else self._form
        if form and (prefix := _LATER[form].match(text, start, partial=may_grow)):
            if may_grow and _needs_more_text(prefix):
                return None
            self._form = form
            return int(prefix.end())

        prefix = _ANY_FIRST.match(text, start, partial=may_grow)
        if prefix and may_grow and _needs_more_text(prefix):
            return None
        self._form = _FORMS[prefix.lastindex - 1] if prefix else None
        if self._form and self._form.not_after and re.search(self._form.not_after, self._line):
            self._form = None
        return int(prefix.end()) if self._form else start


def _needs_more_text(prefix: regex.Match) -> bool:
    """Whether a match is so near the end of the text that the next characters could change it."""
    return bool(prefix.partial or len(prefix.string) - prefix.end() < _LOOK_AHEAD)
