"""Tells reasoning from answer in a text that marks it with tags or channels, whole or as it arrives."""

from typing import Literal, NamedTuple

import regex

__all__ = ["CLOSE", "OPEN", "Stretch", "TagReader", "opens_reasoning", "stretches"]

OPEN, CLOSE = "<think>", "</think>"

_NAME = r"(?:\w{1,12}:)?(?:think|thinking|thought|reasoning)"
_HEADER = r"(?:<\|start\|>assistant(?: to=[\w.]{1,64})?)?<\|channel\|>"
_TO_MESSAGE = r"[^<]{0,100}(?:<\|constrain\|>[^<]{0,20})?<\|message\|>"
# The last of each kind are gpt-oss's channels, and what is left of them once a server has dropped the control tokens.
_TAG = regex.compile(
    rf"(?P<open><{_NAME}>|\[THINK\]|◁think▷|<\|channel>thought|<\|content_thinking\|>"
    rf"|{_HEADER}(?:analysis|commentary){_TO_MESSAGE}|\Aanalysis(?=(?:We|The|They|This|I|User|Need|Let|Okay)[ ,]))"
    rf"|(?P<close></{_NAME}>|\[/THINK\]|◁/think▷|<channel\|>|<\|content_text\|>|assistantfinal)"
    rf"|(?P<final>{_HEADER}final{_TO_MESSAGE})|<\|(?:end|return|call|end_message|message_model)\|>"
)
# How a tag stands in a sentence that speaks of it, by what precedes and what follows it.
_MENTION = regex.compile(r""".?([`"'])\x00\1|[\w,] \x00(?: \p{Ll}|[,.;]\s)""", regex.DOTALL)


class Stretch(NamedTuple):
    """Put together in order, the stretches of a text are that text."""

    part: Literal["thinking", "answer", "tag"]
    text: str


def opens_reasoning(prompt: str) -> bool:
    """Whether a chat template has already opened the tag, so that the reply starts inside it."""
    end = prompt.rstrip()[-200:]
    return any(tag["open"] and tag.end() == len(end) for tag in _TAG.finditer(end))


def stretches(text: str, opened: bool | None = None) -> list[Stretch]:
    """Where it is not known whether the template `opened` a tag, it did if the text's first tag closes one."""
    if opened is not None:
        return TagReader(opened).feed(text, last=True)
    tags = [tag for tag in _TAG.finditer(text) if tag.lastgroup and not _is_quoted(tag)]
    first = next((tag for tag in tags if not _is_mentioned(tag)), None)
    if tags and tags[0]["close"] and (first is None or first["open"]):
        # Nothing speaks of an opening tag, so this one may end a thought even in the middle of a sentence.
        thought, rest = text[: tags[0].start()], text[tags[0].end() :]
        return [Stretch("thinking", thought), Stretch("tag", tags[0][0]), *stretches(rest, opened=False)]
    return stretches(text, bool(first and not first["open"] and text[: first.start()].strip()))


class TagReader:
    """A tag in quotation marks or in the middle of a sentence is text, and so is one that closes what is not open."""

    def __init__(self, opened: bool = False) -> None:
        self._part: Literal["thinking", "answer"] = "thinking" if opened else "answer"
        self._before = self._held = ""

    def feed(self, chunk: str, last: bool = False) -> list[Stretch]:
        """The stretches that are sure by now. What may be the start of a tag waits."""
        text, found = self._before + self._held + chunk, list[Stretch]()
        start, end = len(self._before), len(text)
        for tag in _TAG.finditer(text, start, partial=not last):
            if tag.partial or (not last and _is_mentioned(tag, so_far=True) and not _is_mentioned(tag)):
                end = tag.start()
                break
            if not _is_mentioned(tag) and not (tag["close"] and self._part == "answer" and text[: tag.start()].strip()):
                found += [Stretch(self._part, text[start : tag.start()]), Stretch("tag", tag[0])]
                self._part = "thinking" if tag["open"] else "answer" if tag.lastgroup else self._part
                start = tag.end()
        found.append(Stretch(self._part, text[start:end]))
        self._before, self._held = text[:end].rstrip()[-1:] + text[max(0, end - 2) : end], text[end:]
        return [each for each in found if each.text]


def _is_quoted(tag: regex.Match) -> bool:
    return _is_mentioned(tag) and tag.string[tag.start() - 1] != " "


def _is_mentioned(tag: regex.Match, so_far: bool = False) -> bool:
    before, after = tag.string[max(0, tag.start() - 2) : tag.start()], tag.string[tag.end() : tag.end() + 2]
    return bool(before and _MENTION.match(f"{before}\0{after}", partial=so_far))
