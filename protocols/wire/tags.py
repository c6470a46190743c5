"""Tells reasoning from answer in a text that marks it with tags or channels, whole or as it arrives."""

from typing import Literal, NamedTuple

import regex

__all__ = ["CLOSE", "OPEN", "Stretch", "TagReader", "opens_reasoning", "stretches"]

OPEN = "<think>"
CLOSE = "</think>"

# No tag is longer than this.
_LONGEST_TAG = 200

_NAME = r"(?:\w{1,12}:)?(?:think|thinking|thought|reasoning)"
_HEADER = r"(?:<\|start\|>assistant(?: to=[\w.]{1,64})?)?<\|channel\|>"
_TO_MESSAGE = r"[^<]{0,100}(?:<\|constrain\|>[^<]{0,20})?<\|message\|>"
_OPENING_TAG = (
    rf"<{_NAME}>|\[THINK\]|◁think▷|<\|channel>thought|<\|content_thinking\|>"
    rf"|{_HEADER}(?:analysis|commentary){_TO_MESSAGE}"  # gpt-oss's channels of reasoning,
    r"|\Aanalysis(?=(?:We|The|They|This|I|User|Need|Let|Okay)[ ,])"  # and the same without their control tokens
)
# The last is gpt-oss's, once a server has dropped the control tokens.
_CLOSING_TAG = rf"</{_NAME}>|\[/THINK\]|◁/think▷|<channel\|>|<\|content_text\|>|assistantfinal"
_TAG = regex.compile(
    rf"(?P<open>{_OPENING_TAG})|(?P<close>{_CLOSING_TAG})"
    rf"|(?P<final>{_HEADER}final{_TO_MESSAGE})"  # gpt-oss's channel of the answer
    r"|<\|(?:end|return|call|end_message|message_model)\|>"  # control tokens that start no new part
)
# Matches the two characters on either side of a tag that a sentence speaks of. \x00 stands for the tag.
_MENTION = regex.compile(
    r""".?([`"'])\x00\1"""  # in quotation marks
    r"|[\w,] \x00(?: \p{Ll}|[,.;]\s)",  # after a word, and before a word in lower case or punctuation
    regex.DOTALL,
)


class Stretch(NamedTuple):
    """A run of a text that is all reasoning, all answer, or one tag.

    Joined in order, a text's stretches are that text.
    """

    part: Literal["thinking", "answer", "tag"]
    text: str


def opens_reasoning(prompt: str) -> bool:
    """Whether a chat template has already opened the tag, so that the reply starts inside it."""
    end = prompt.rstrip()[-_LONGEST_TAG:]
    return any(tag["open"] and tag.end() == len(end) for tag in _TAG.finditer(end))


def stretches(text: str, opened: bool | None = None) -> list[Stretch]:
    """Split a whole text into reasoning, answer and tags.

    `opened` says whether the chat template opened a tag, so that the text starts inside reasoning. If that is not
    known, it did if the text's first tag closes one.
    """
    if opened is not None:
        return TagReader(opened).feed(text, last=True)
    tags = [tag for tag in _TAG.finditer(text) if tag.lastgroup and not _is_quoted(tag)]
    first_real = next((tag for tag in tags if not _is_mentioned(tag)), None)
    if tags and tags[0]["close"] and (first_real is None or first_real["open"]):
        # Nothing speaks of an opening tag, so this one may end a thought even in the middle of a sentence.
        closing = tags[0]
        thought = Stretch("thinking", text[: closing.start()])
        return [thought, Stretch("tag", closing[0]), *stretches(text[closing.end() :], opened=False)]
    starts_in_reasoning = first_real and not first_real["open"] and text[: first_real.start()].strip()
    return stretches(text, opened=bool(starts_in_reasoning))


class TagReader:
    """Splits a text into reasoning, answer and tags as it arrives.

    A tag in quotation marks or in the middle of a sentence is text, and so is one that closes what is not open.
    """

    def __init__(self, opened: bool = False) -> None:
        self._part: Literal["thinking", "answer"] = "thinking" if opened else "answer"
        self._context = ""
        """Stands for the text that has been returned: its last visible character, and then its last two."""
        self._held = ""
        """The end of the text so far, which may turn out to be a tag."""

    def feed(self, chunk: str, last: bool = False) -> list[Stretch]:
        """Take the next chunk, and return the stretches that are sure by now. What may be the start of a tag waits."""
        text = self._context + self._held + chunk
        start = len(self._context)
        end = len(text)
        settled = []
        for tag in _TAG.finditer(text, start, partial=not last):
            if tag.partial or (not last and _may_yet_be_mentioned(tag)):
                end = tag.start()
                break
            closes_nothing = tag["close"] and self._part == "answer" and text[: tag.start()].strip()
            if closes_nothing or _is_mentioned(tag):
                continue
            settled += [Stretch(self._part, text[start : tag.start()]), Stretch("tag", tag[0])]
            if tag["open"]:
                self._part = "thinking"
            elif tag["close"] or tag["final"]:
                self._part = "answer"
            start = tag.end()
        settled.append(Stretch(self._part, text[start:end]))
        self._context = text[:end].rstrip()[-1:] + text[max(0, end - 2) : end]
        self._held = text[end:]
        return [stretch for stretch in settled if stretch.text]


def _is_quoted(tag: regex.Match) -> bool:
    """Whether a tag stands between quotation marks or backticks."""
    return _is_mentioned(tag) and tag.string[tag.start() - 1] != " "


def _may_yet_be_mentioned(tag: regex.Match) -> bool:
    """Whether it depends on text that has not arrived if a tag is only spoken of."""
    return _is_mentioned(tag, so_far=True) and not _is_mentioned(tag)


def _is_mentioned(tag: regex.Match, so_far: bool = False) -> bool:
    """Whether the text only speaks of a tag. With `so_far`, it is enough that the text could go on that way."""
    before = tag.string[max(0, tag.start() - 2) : tag.start()]
    after = tag.string[tag.end() : tag.end() + 2]
    return bool(before and _MENTION.match(f"{before}\0{after}", partial=so_far))
