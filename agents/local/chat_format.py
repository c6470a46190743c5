"""Turns a conversation into a local model's prompt, and works out from its chat template how it marks reasoning."""

import re
from collections.abc import Sequence
from datetime import datetime
from typing import Any, NamedTuple

from jinja2 import TemplateError

from protocols.errors import InputError
from protocols.models import Options, Prompt
from protocols.wire.tags import CLOSE, OPEN, opens_reasoning

__all__ = ["ChatFormat", "Rendered"]

# Placeholders that are put through a template, to see what it writes around them.
_QUESTION = "<question>"
_THOUGHT = "<thought>"
_ANSWER = "<answer>"
# Some templates print the day's date. It is fixed, so that one seed gives the same prompts on every day.
_TODAY = datetime(2026, 1, 1, 12)
# Anything that looks like a control token, such as <|end|> or [/THINK].
_MARKER = re.compile(r"<[^<>\s]+>|\[/?[A-Z]+\]")
# Mistral's templates switch thinking with `reasoning_effort`, and are known by this check of it.
_EFFORT_SWITCH = re.compile(r"""reasoning_effort not in \[["']none["'], ["']high""")
# The think tags that are known: <think> with any prefix, Mistral's and Gemma's.
_TAG = re.compile(r"</?(?:\w+:)?think>|\[THINK\]|<\|channel>")


class Rendered(NamedTuple):
    """A prompt's text, and whether the reply starts inside the model's thought."""

    text: str
    in_thought: bool


class ChatFormat:
    """A model's chat template, and the marks that it puts around a thought."""

    def __init__(self, tokenizer: Any) -> None:
        """Raises InputError for a template whose reasoning could not be kept apart from the answer."""
        if not tokenizer.chat_template:
            raise InputError("it has no chat template. Use a chat model.")
        self._tokenizer = tokenizer
        added_tokens = tokenizer.get_added_vocab()
        control_tokens = [token for token in added_tokens if len(token.strip()) > 1]
        self._control_token = re.compile("|".join(map(re.escape, control_tokens)) or "(?!)")

        question = [{"role": "user", "content": _QUESTION}]
        default_prompt = self._apply_template(question, thinking=None)
        thinking_prompt = self._apply_template(question, thinking=True)
        direct_prompt = self._apply_template(question, thinking=False)
        tag_match = _TAG.search(f"{tokenizer.chat_template} {' '.join(added_tokens)}")
        tag = tag_match[0].replace("/", "") if tag_match else ""
        self._opening, self._closing = self._marks_in_history(thinking_prompt) or _usual_marks(tag, thinking_prompt)

        closers = _MARKER.findall(self._closing)
        takes_switch = thinking_prompt != direct_prompt
        self._has_switch = takes_switch and bool(closers)
        # With channels, as in gpt-oss, the thought and the answer are messages of their own.
        self._has_channels = len(closers) > 1
        channel_cannot_end = self._has_channels and closers[0] not in added_tokens
        thinks_unmarked = takes_switch and default_prompt != direct_prompt and not closers
        if channel_cannot_end or thinks_unmarked:
            raise InputError("its reasoning is marked in a way that is not known here. Serve it, and use server/.")

        self.thought_end = self._closing.partition(closers[0])[0] + closers[0] if closers else ""
        """What the model writes to end its thought."""
        self.stops: list[int] = [added_tokens[closers[0]]] if self._has_channels else []
        """Where reasoning and answer are messages of their own, the token that ends the first."""
        self.tags = {tag: OPEN, closers[0]: CLOSE} if tag and closers and not self._has_channels else {}
        """The model's own tags, with the usual ones that they are read as."""
        template_opens_thought = not self._opening.strip()
        self.thinks = bool(closers) and (self._has_switch or self._has_channels or template_opens_thought)
        """Whether the model reasons before it replies."""
        self.may_think = bool(closers) and not self.thinks
        """Whether it has tags that its template never opens. Only the model can show whether it uses them."""

    def rendered(self, prompt: Prompt) -> Rendered:
        """Write a prompt as the template does, and add only what it takes to start or to end the thought."""
        messages, options = prompt
        turns = [{"role": message.speaker, "content": self.defuse(message.text)} for message in messages]
        thinking = self._wants_thinking(options)
        text = self._apply_template(turns, thinking if self.thinks else None)
        opened = self.thinks and opens_reasoning(text)
        opening = "" if opened else self._opening
        prefill = self.defuse(options.prefill)

        if options.reasoning:  # The thought is given, so the reply is the answer alone.
            thought = self.defuse(options.reasoning)
            if self.thinks:
                return Rendered(text + opening + thought + self._closing + prefill, in_thought=False)
            return Rendered(f"{text}{OPEN}\n{thought}\n{CLOSE}\n\n{prefill}", in_thought=False)
        if self.thinks and thinking:
            return Rendered(text + opening + prefill, in_thought=True)
        if opened and thinking is None and not (options.prefill or options.choices):
            return Rendered(text, in_thought=True)
        cannot_switch_off = self.thinks and thinking is False and not self._has_switch
        if opened or cannot_switch_off:
            text += opening + self._closing  # An empty thought.
        return Rendered(text + prefill, in_thought=False)

    def defuse(self, text: str) -> str:
        """Break up control tokens with a zero-width space, so that a message cannot end a turn or open one."""
        return self._control_token.sub(lambda token: f"{token[0][0]}\u200b{token[0][1:]}", text)

    def _wants_thinking(self, options: Options) -> bool | None:
        """Whether the options ask for a thought. None leaves it to the template."""
        if options.reasoning:
            return True
        if options.thinking_tokens is None:
            # A reply that had to choose its own channel could not be given a start.
            return False if self._has_channels else None
        return bool(options.thinking_tokens)

    def _apply_template(self, turns: Sequence[dict[str, str]], thinking: bool | None, open_reply: bool = True) -> str:
        """Run the template with thinking on, off or unset. With `open_reply`, the text ends where a reply starts."""
        switches: dict[str, object] = {}
        if thinking is not None:
            switches = {"enable_thinking": thinking, "thinking": thinking}
            if _EFFORT_SWITCH.search(str(self._tokenizer.chat_template)):
                switches["reasoning_effort"] = "high" if thinking else "none"
        try:
            text: str = self._tokenizer.apply_chat_template(
                [*turns], tokenize=False, add_generation_prompt=open_reply, strftime_now=_TODAY.strftime, **switches
            )
        except TemplateError:
            if len(turns) < 2 or turns[0]["role"] != "system":
                raise
            # Gemma 2 has no system turn, and its makers put such text before the user's.
            first = turns[1] | {"content": f"{turns[0]['content']}\n\n{turns[1]['content']}"}
            return self._apply_template([first, *turns[2:]], thinking, open_reply)
        return text

    def _marks_in_history(self, thinking_prompt: str) -> tuple[str, str] | None:
        """What the template writes before and after an earlier turn's thought, if it keeps one."""
        thought_fields = dict.fromkeys(("reasoning_content", "reasoning", "thinking"), _THOUGHT)
        turns = [{"role": "user", "content": _QUESTION}, {"role": "assistant", "content": _ANSWER} | thought_fields]
        whole_reply = self._apply_template(turns, thinking=True, open_reply=False).rpartition(_QUESTION)[2]
        reply_start = thinking_prompt.rpartition(_QUESTION)[2]
        before, thought, after = whole_reply.partition(_THOUGHT)
        if thought and _ANSWER in after and before.startswith(reply_start.rstrip()):
            return before[len(reply_start) :], after.partition(_ANSWER)[0]
        return None


def _usual_marks(tag: str, thinking_prompt: str) -> tuple[str, str]:
    """What models with this think tag write before and after a thought. A prompt that opens it needs nothing before."""
    if not tag:
        return "", ""
    if tag == "[THINK]":
        opening = tag
        closing = "[/THINK]"
    elif tag == "<|channel>":
        opening = f"{tag}thought\n"
        closing = "\n<channel|>"
    else:
        opening = f"{tag}\n"
        closing = f"\n</{tag[1:]}\n\n"
    if opens_reasoning(thinking_prompt):
        opening = ""
    return opening, closing
