"""The `server/` provider: Chat Completions, with the extras of llama.cpp and vLLM where it finds one of them.

It does not use OpenAI's SDK, which would add that account's organisation and custom headers from the environment.
"""

import itertools
import json
import re
import time
import urllib.request
from collections.abc import Iterable, Set
from contextlib import suppress
from typing import Any
from urllib.parse import urlsplit

import aiohttp

from agents.decoding.grammar import grammar_for
from agents.reasoning import split_reasoning
from agents.remote.errors import Failure, failure_in, unreachable
from agents.remote.names import Key, RemoteModel
from agents.remote.providers.base import (
    Json,
    ReasoningKind,
    Reply,
    Request,
    effort_for,
    room_for,
    text_of,
    turns_of,
    unapplied,
)
from protocols.models import Completion, Options, Prompt, StopReason
from protocols.wire.pieces import Piece, pieces, texts_of_part
from protocols.wire.tags import CLOSE, OPEN, opens_reasoning

__all__ = ["ChatCompletions"]

# For a model that may think, on a server that cannot be held to the budget.
_LEAST_ROOM = 1024
# A server that keeps to a budget still needs a few tokens for the think tags.
_TOKENS_FOR_TAGS = 8
_MAX_BYTES = 64_000_000
_STOPS: dict[str | None, StopReason] = {
    **dict.fromkeys(("stop", "eos", "eos_token", "end_turn", "stop_sequence", "tool_calls", "function_call"), "end"),
    **dict.fromkeys(("length", "model_length", "max_tokens"), "length"),
    **dict.fromkeys(("content_filter", "refusal"), "refusal"),
}
_EFFORTS = ("none", "low", "medium", "high")
# A server's own defaults, or the model's, would cut the distribution's tail and punish repeats.
_WHOLE_DISTRIBUTION = {
    "llamacpp": {"top_k": 0, "top_p": 1.0, "min_p": 0.0},
    "vllm": {"top_k": 0, "top_p": 1.0, "min_p": 0.0, "repetition_penalty": 1.0},
}
# These providers give only summaries, whatever type a router puts on them.
_SUMMARISED = re.compile("summary|anthropic-claude|openai-responses|google-gemini")
_NO_SUCH_PARAMETER = re.compile(r"(?i)(?:unrecognized|unknown|unsupported) (?:request )?(?:argument|parameter|field)")
# A model's `created` time identifies it only if it is at least this old. Some servers give the time of the call.
_SECONDS_OLD = 5
_BROKEN_ENDINGS = ("error", "abort", "insufficient_system_resource")
# The fields that a request can do without, each with the words by which a server objects to it.
_OPTIONAL_FIELDS = {
    "thinking_token_budget": ("thinking_token_budget",),
    "reasoning_effort": ("reasoning", "thinking"),
    "chat_template_kwargs": ("chat_template_kwargs",),
    "temperature": ("temperature",),
    "seed": ("seed",),
    # A server also names max_tokens when a prompt is too long, which another name for it would not mend.
    "max_tokens": ("max_completion_tokens",),
}
_BUDGET_FIELDS = {"llamacpp": "thinking_budget_tokens", "vllm": "thinking_token_budget"}
# A server tokenises <|im_end|> and its like as control tokens, even inside a message.
_MARKER = re.compile(
    r"""
    <(?=
        [|\uff5c]                   # <|...|>, also with DeepSeek's wide bar
        | /?think> | /?s>
        | (?:start|end)_of_turn>    # Gemma
    )
    | \[(?=/?INST\])                # Mistral
    """,
    re.VERBOSE,
)


class ChatCompletions:
    """The provider of any OpenAI-compatible server.

    Call `check` first: it finds out which server this is, and whether its chat template opens a think tag.
    """

    def __init__(self, model: RemoteModel, key: Key) -> None:
        self._model = model
        self._root = model.url.removesuffix("/v1")
        # What the server calls itself, such as `llamacpp` or `vllm`.
        self._dialect = ""
        self._may_think = True
        self._is_gpt_oss = False
        # By whether thinking is switched on. It stays empty for a server that does not show its prompts.
        self._template_opens_thought: dict[bool, bool] = {}
        proxy = None
        if not model.on_loopback and not urllib.request.proxy_bypass(model.host):
            proxy = urllib.request.getproxies().get(urlsplit(model.url).scheme)
        self._session = aiohttp.ClientSession(
            headers={"Authorization": f"Bearer {key.value}"} if key.value else {},
            connector=aiohttp.UnixConnector(model.socket, limit=0) if model.socket else aiohttp.TCPConnector(limit=0),
            timeout=aiohttp.ClientTimeout(),
            cookie_jar=aiohttp.DummyCookieJar(),
            proxy=proxy,
        )

    async def check(self) -> str:
        """Find out what kind of server this is, and return all that it tells of the model that it serves."""
        listed = (await self._fetch_if_offered(f"{self._model.url}/models")).get("data") or []
        first_listed: Json = listed[0] if listed else {}
        served: Json = next((entry for entry in listed if entry.get("id") == self._model.model), first_listed)
        self._dialect = served.get("owned_by", "")
        identity: list[object] = [self._model.url if self._model.provider == "server" else ""]
        if self._dialect == "vllm" and served["id"] != self._model.model:
            raise Failure("model", f"it serves {', '.join(entry['id'] for entry in listed[:5])}")
        if self._dialect == "llamacpp":
            properties = await self._fetch_if_offered(f"{self._root}/props")
            template = properties.get("chat_template")
            self._may_think = not template or bool(re.search("think|reasoning|analysis", template))
            identity += [served.get("meta"), properties.get("model_path"), template]
        if self._dialect in ("llamacpp", "vllm"):
            await self._inspect_template(served)
            identity += [served.get("root"), self._template_opens_thought]
        else:
            # OpenRouter lists its models to anyone, so only this route tries the key.
            await self._fetch_if_offered(f"{self._model.url}/key")
            created = served.get("created")  # Ollama gives the time when a model was pulled.
            is_old = isinstance(created, int) and created < time.time() - _SECONDS_OLD
            identity += [
                served.get("id"),
                served.get("root"),
                served.get("canonical_slug"),
                created if is_old else None,
            ]
        return json.dumps(identity)

    def request(self, prompt: Prompt, refused: Set[str]) -> Request:
        """Build a Chat Completions request, with a thinking budget and a grammar where this server takes them."""
        messages, options = prompt
        grammar_fields = self._grammar_fields(options)
        controls = _without(self._thinking_controls(options.thinking_tokens, refused), refused)
        room = self._room_for_thinking(options.thinking_tokens, controls)
        cap_field = "max_completion_tokens" if "max_tokens" in refused else "max_tokens"
        body = {
            "model": self._model.model,
            "messages": [turn | {"content": _defuse(turn["content"])} for turn in turns_of(messages)],
            cap_field: options.max_tokens + room,
            **_without({"temperature": options.temperature, "seed": options.seed % 2**31}, refused),
            **controls,
            **grammar_fields,
            **_WHOLE_DISTRIBUTION.get(self._dialect, {}),
        }
        applied: Json = dict(controls) or {"thinking": "not controlled" if self._may_think else "no think tags"}
        applied["temperature"] = body.get("temperature")
        applied |= unapplied(options, constrained=bool(grammar_fields))
        if grammar_fields:
            applied["constrained"] = True
        return Request(body, applied, room)

    def refused_feature(self, failure: Failure, request: Request) -> str | None:
        """Name the optional field that a failure objects to, or the effort if only its value is refused."""
        if "context" in str(failure):
            return None
        for name, words in _OPTIONAL_FIELDS.items():
            if name in request.body and failure.objects_to(*words):
                # Only this effort is given up, so that what one budget is sent never depends on what another was.
                if name == "reasoning_effort" and not _NO_SUCH_PARAMETER.search(str(failure)):
                    return str(request.body["reasoning_effort"])
                return name
        return None

    async def send(self, request: Request) -> Reply:
        """Send a request. An error in the body of a 200 is a failure too."""
        response = await self._fetch_json(f"{self._model.url}/chat/completions", request.body)
        choice = response["choices"][0]
        if choice.get("error") or choice.get("finish_reason") in _BROKEN_ENDINGS:
            raise failure_in(200, choice.get("error") or f"it stopped for {choice['finish_reason']}", {})
        thinking = request.body.get("chat_template_kwargs", {}).get("enable_thinking", True)
        # With no parser for reasoning, a grammar binds from the first token, and the model cannot think.
        opened = self._template_opens_thought.get(thinking, False) and "constrained" not in request.applied
        return _read_reply(response, opened)

    def may_be_unclosed_thought(self, reply: Reply) -> bool:
        """Whether a reply was cut short with no tag in it, under a template that might have opened a thought."""
        template_is_unknown = not self._template_opens_thought
        cut_without_reasoning = reply.stop_reason == "length" and reply.reasoning_kind == "none"
        return template_is_unknown and self._may_think and cut_without_reasoning

    async def close(self) -> None:
        await self._session.close()

    async def _inspect_template(self, served: Json) -> None:
        """Learn from the server's own prompts whether they open a thought, and whether the model is gpt-oss."""
        for thinking in (False, True):
            if prompt := await self._render_prompt(thinking):
                self._template_opens_thought[thinking] = opens_reasoning(prompt)
                self._is_gpt_oss = self._dialect == "vllm" and "Valid channels: analysis" in prompt
        if self._dialect == "vllm" and "gpt-oss" in f"{served['id']} {served.get('root')}".lower():
            self._is_gpt_oss = True

    def _thinking_controls(self, budget: int | None, refused: Set[str]) -> Json:
        """The fields that hold a model to a thinking budget: the budget itself if possible, and else an effort."""
        if budget is None or not self._may_think:
            return {}
        # gpt-oss has no budget, and cannot do without thinking.
        if self._dialect in _BUDGET_FIELDS and not self._is_gpt_oss:
            return {_BUDGET_FIELDS[self._dialect]: budget, "chat_template_kwargs": {"enable_thinking": budget > 0}}
        least = _EFFORTS.index(effort_for(budget)) if budget or self._is_gpt_oss else 0
        efforts = [effort for effort in _EFFORTS[least:] if effort not in refused]
        return {"reasoning_effort": efforts[0]} if efforts else {}

    def _room_for_thinking(self, budget: int | None, controls: Json) -> int:
        """The tokens to add to a reply's cap for its thinking, under these `_thinking_controls`."""
        if self._is_gpt_oss:
            return room_for(controls.get("reasoning_effort"), budget)
        if not self._may_think:
            return 0
        if budget is not None and _BUDGET_FIELDS.get(self._dialect) in controls:
            return budget + _TOKENS_FOR_TAGS
        return max(budget or 0, _LEAST_ROOM)

    def _grammar_fields(self, options: Options) -> Json:
        """The fields that hold a reply to the options' choices or rules, if this server can do that."""
        if self._dialect == "vllm" and (grammar := grammar_for(options)):
            return {"structured_outputs": {"grammar": grammar}}
        # llama-server crashes when a thinking budget forces a tag that the grammar forbids.
        if self._dialect == "llamacpp" and not self._may_think and (grammar := grammar_for(options)):
            return {"grammar": grammar}
        return {}

    async def _render_prompt(self, thinking: bool) -> str:
        """What the chat template makes of a short conversation."""
        chat = {
            "model": self._model.model,
            "messages": [{"role": "user", "content": "Hello."}],
            "chat_template_kwargs": {"enable_thinking": thinking},
        }
        if self._dialect == "llamacpp":
            return str((await self._fetch_if_offered(f"{self._root}/apply-template", chat)).get("prompt", ""))
        tokenised = await self._fetch_if_offered(f"{self._root}/tokenize", chat)
        tokens = {"model": self._model.model, "tokens": tokenised.get("tokens")}
        return str((await self._fetch_if_offered(f"{self._root}/detokenize", tokens)).get("prompt", ""))

    async def _fetch_if_offered(self, url: str, body: Json | None = None) -> Json:
        """Call a route that not every server has, and return nothing if this one lacks it."""
        try:
            return await self._fetch_json(url, body)
        except Failure as failure:
            if failure.status == 401 or (failure.kind == "transient" and failure.status != 501):
                raise
            return {}

    async def _fetch_json(self, url: str, body: Json | None) -> Json:
        """POST a body, or GET if there is none, and return the reply's JSON. Raises `Failure` for any error."""
        try:
            async with self._session.request("POST" if body else "GET", url, json=body, allow_redirects=False) as reply:
                data = bytearray()
                async for chunk in reply.content.iter_any():
                    data += chunk
                    if len(data) > _MAX_BYTES:
                        raise Failure("request", f"the reply is over the limit of {_MAX_BYTES:,} bytes")
        except (aiohttp.ClientError, OSError) as error:
            raise unreachable(error) from None
        content: Any = data.decode(errors="replace")
        with suppress(ValueError):
            content = json.loads(content)
        if reply.status < 300 and not isinstance(content, dict) and body is None:
            return {}
        if reply.status >= 300 or not isinstance(content, dict) or content.get("error"):
            raise failure_in(reply.status, content, reply.headers)
        return content


def _without(fields: Json, refused: Set[str]) -> Json:
    return {name: value for name, value in fields.items() if name not in refused}


def _defuse(text: str) -> str:
    """Break up control tokens with a zero-width space, so that a message cannot end a turn or open one."""
    return _MARKER.sub("\\g<0>\u200b", text) if "<" in text or "[" in text else text


def _tokens_written(usage: Json) -> tuple[int | None, int | None]:
    """All output tokens, and those that were thinking. Some hosts, such as xAI, count those only in the total."""
    output_tokens = usage.get("completion_tokens")
    thinking_tokens = (usage.get("completion_tokens_details") or {}).get("reasoning_tokens")
    if output_tokens is None or usage.get("prompt_tokens") is None:
        return output_tokens, thinking_tokens
    left_out = (usage.get("total_tokens") or 0) - usage["prompt_tokens"] - output_tokens
    if left_out > 0:
        return output_tokens + left_out, thinking_tokens or left_out
    return output_tokens, thinking_tokens


def _read_reply(response: Json, opened: bool) -> Reply:
    """Read the body of a Chat Completions reply. `opened` says that the prompt ended inside a thought."""
    choice = response["choices"][0]
    message = choice["message"]
    parts = [piece for piece in pieces(message, "answer") if piece.path != ("refusal",)]
    content = text_of(parts)
    in_fields = _reasoning_in_fields(parts)
    # A server that has parsed the reply gives the field, even if it is empty.
    parsed = in_fields or any(message.get(name) is not None for name in ("reasoning", "reasoning_content"))
    inline = split_reasoning(Completion(content), opened and not parsed)
    # llama.cpp can give the same thinking in both places.
    reasoning = _join_distinct([in_fields, inline.reasoning])

    usage = response.get("usage") or {}
    prompt_details = usage.get("prompt_tokens_details") or {}
    output_tokens, thinking_tokens = _tokens_written(usage)
    finish_reason = choice.get("finish_reason")
    cause = ""
    if finish_reason == "content_filter":
        cause = finish_reason
    elif finish_reason not in _STOPS:
        cause = f"it stopped for {finish_reason or 'no reason'}"
    return Reply(
        text=(inline.text or message.get("refusal") or "").strip(),
        reasoning=reasoning,
        reasoning_kind=_reasoning_kind(message, reasoning, thinking_tokens),
        stop_reason="refusal" if message.get("refusal") else _STOPS.get(finish_reason, "failure"),
        cause=cause,
        opened=CLOSE in content and OPEN not in content,
        input_tokens=usage.get("prompt_tokens"),
        cached_input_tokens=prompt_details.get("cached_tokens") or 0,
        stored_input_tokens=prompt_details.get("cache_write_tokens") or 0,
        output_tokens=output_tokens,
        thinking_tokens=thinking_tokens or None,
        applied={"served": response.get("model")},
    )


def _reasoning_in_fields(parts: Iterable[Piece]) -> str:
    """The reasoning in a message's own fields. OpenRouter gives the same in two of them, and it counts once."""
    by_field = itertools.groupby(parts, lambda piece: piece.path[:1])
    return _join_distinct("".join(texts_of_part([*group], "thinking")).strip() for _, group in by_field)


def _join_distinct(texts: Iterable[str]) -> str:
    return "\n".join(dict.fromkeys(filter(None, texts)))


def _reasoning_kind(message: Json, reasoning: str, thinking_tokens: int | None) -> ReasoningKind:
    """Say whether a message's reasoning is the model's own words, a summary, hidden or absent."""
    details = message.get("reasoning_details") or ()
    labels = " ".join(f"{detail.get('type')} {detail.get('format')}" for detail in details)
    if reasoning:
        return "summary" if _SUMMARISED.search(labels) else "raw"
    return "hidden" if thinking_tokens or "encrypted" in labels else "none"
