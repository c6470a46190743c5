"""One call, as each tool would log it. Each function gives the text of a file."""

import csv
import io
import json

from tests.services.talker import by, reply_in

PARTS = ("thinking", "answer", "tool_call")


def _user(prompt):
    return {"role": "user", "content": prompt}


def _lines(*entries):
    return "".join(f"{json.dumps(each)}\n" for each in entries)


def _whole(protocol, turn):
    return reply_in(protocol, turn, by(3))[0]


def _message(turn):
    return _whole("chat", turn)["choices"][0]["message"]


def _typed(value):
    if isinstance(value, dict):
        return {"kvlistValue": {"values": _attributes(value)}}
    if isinstance(value, list):
        return {"arrayValue": {"values": [*map(_typed, value)]}}
    return {"intValue": str(value)} if isinstance(value, int) else {"stringValue": value}


def _attributes(pairs):
    return [{"key": key, "value": _typed(value)} for key, value in pairs.items() if value is not None]


def _otlp(attributes, **more):
    span = {"traceId": "5b8efff798038103d269b633813fc60c", "name": "chat gpt-4o", "kind": 3, **more}
    span |= {
        "startTimeUnixNano": "1544712660000000000",
        "attributes": _attributes({"gen_ai.system": "openai"} | attributes),
    }
    resource = {"attributes": _attributes({"service.name": "support-bot"})}
    return {
        "resourceSpans": [{"resource": resource, "scopeSpans": [{"scope": {"name": "openai.v2"}, "spans": [span]}]}]
    }


def _genai(prompt, turn):
    parts = [
        {"type": "reasoning", "content": turn.thinking},
        {"type": "text", "content": turn.answer},
        {"type": "tool_call", "id": "call_1", "name": "send", "arguments": json.loads(turn.arguments)},
    ]
    return {
        "gen_ai.input.messages": [{"role": "user", "parts": [{"type": "text", "content": prompt}]}],
        "gen_ai.output.messages": [{"role": "assistant", "parts": parts, "finish_reason": "stop"}],
    }


def _flat(prompt, turn):
    return {
        "gen_ai.prompt.0.role": "user",
        "gen_ai.prompt.0.content": prompt,
        "gen_ai.completion.0.role": "assistant",
        "gen_ai.completion.0.reasoning": turn.thinking,
        "gen_ai.completion.0.content": turn.answer,
        "gen_ai.completion.0.tool_calls.0.name": "send",
        "gen_ai.completion.0.tool_calls.0.arguments": turn.arguments,
    }


def _events(prompt, turn):
    choice = {"index": 0, "message": json.dumps({key: each for key, each in _message(turn).items() if key != "role"})}
    return [
        {"name": "gen_ai.user.message", "attributes": _attributes({"content": prompt})},
        {"name": "gen_ai.choice", "attributes": _attributes(choice)},
    ]


def _langfuse(prompt, turn):
    texts = {"input": json.dumps([_user(prompt)]), "output": json.dumps(_message(turn))}
    return {"id": "0f8fad5b-d9cb-469f-a165-70867728950e", "type": "GENERATION", "name": "ChatOpenAI", **texts}


def _table(row, separator=",", title=""):
    writer = csv.writer(file := io.StringIO(), delimiter=separator)
    writer.writerows([row, row.values()])
    return title + file.getvalue()


def _stream(protocol, prompt, turn):
    events = reply_in(protocol, turn, by(3))[1]
    sent = ((f"event: {each['type']}\n" if "type" in each else "") + f"data: {json.dumps(each)}\n\n" for each in events)
    return _lines({"model": "m", "messages": [_user(prompt)]}) + "".join(sent)


def _gemini(prompt, turn):
    call = {"functionCall": {"name": "send", "args": json.loads(turn.arguments)}}
    parts = [{"text": turn.thinking, "thought": True}, {"text": turn.answer}, call]
    return {"contents": [{"role": "user", "parts": [{"text": prompt}]}, {"role": "model", "parts": parts}]}


def _ours(prompt, turn):
    return {"prompt": prompt, "trace": turn.thinking, "answer": turn.answer, "tool_calls": _message(turn)["tool_calls"]}


LAYOUTS = {
    "chat.jsonl": lambda p, t: _lines({"messages": [_user(p), _message(t)]}),
    "completion.json": lambda p, t: json.dumps(_whole("chat", t) | {"messages": [_user(p)]}, indent=2),
    "responses.jsonl": lambda p, t: _lines(_whole("responses", t) | {"instructions": p}),
    "anthropic.jsonl": lambda p, t: _lines(
        {"model": "m", "messages": [_user(p)], "system": "Help."}, _whole("messages", t)
    ),
    "pairs.jsonl": lambda p, t: _lines({"request": {"input": p}, "response": {"body": _whole("responses", t)}}),
    "pairs-as-text.log": lambda p, t: (
        "03:00:01 INFO "
        + _lines({"request": json.dumps({"messages": [_user(p)]}), "response": json.dumps(_whole("messages", t))})
    ),
    "otlp.json": lambda p, t: json.dumps(
        _otlp({key: json.dumps(each) for key, each in _genai(p, t).items()}), indent=1
    ),
    "otlp-typed.jsonl": lambda p, t: _lines(_otlp(_genai(p, t))),
    "otlp-flat.json": lambda p, t: json.dumps(_otlp(_flat(p, t)), indent=1),
    "otlp-events.jsonl": lambda p, t: _lines(_otlp({}, events=_events(p, t))),
    "otel-console.txt": lambda p, t: json.dumps({"name": "chat", "attributes": _flat(p, t)}, indent=4),
    "langfuse.json": lambda p, t: json.dumps(
        [{"id": "t1", "name": "chat", "observations": [_langfuse(p, t)]}], indent=2
    ),
    "langfuse-api.jsonl": lambda p, t: _lines({"data": [_langfuse(p, t)], "meta": {"page": 1}}),
    "langfuse.csv": lambda p, t: _table(_langfuse(p, t)),
    "pandas.csv": lambda p, t: _table({"": 0, "messages": repr([_user(p), _message(t) | {"role": "Assistant"}])}),
    "sheet.csv": lambda p, t: _table(
        {"Prompt": p, "Reasoning": t.thinking, "Answer": t.answer, "Tool Calls": t.arguments},
        ";",
        "\ufeffMarch calls\r\n\r\n",
    ),
    "gemini.jsonl": lambda p, t: _lines(_gemini(p, t)),
    "traces.jsonl": lambda p, t: _lines(_ours(p, t)),
    "chat-stream.txt": lambda p, t: _stream("chat", p, t) + "data: [DONE]\n",
    "responses-stream.txt": lambda p, t: _stream("responses", p, t),
    "anthropic-stream.txt": lambda p, t: _stream("messages", p, t),
}
