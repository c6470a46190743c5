"""Makes records of a log's entries, and joins each request to its reply."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace

from cachetools import LRUCache

from evals.audit.logs.batches import split_calls
from evals.audit.logs.entries import Entry
from evals.audit.logs.files import read_entries
from evals.audit.logs.inspect_logs import archive_records, inspect_records, is_inspect_log
from evals.audit.logs.joining import CALL_KEYS, StreamJoiner
from evals.audit.logs.json_data import line_of
from evals.audit.logs.parts import read_into
from evals.audit.logs.record import Record
from evals.audit.logs.texts import Text
from evals.audit.logs.transcripts import Transcript
from evals.audit.logs.unpacking import Unpacker
from gates.text.files import Source
from protocols.errors import InputError
from protocols.wire.pieces import MODEL_PARTS, Part, Reading, key_kinds, plain_name
from protocols.wire.transcripts import layout_of

__all__ = ["Record", "records"]

# These bound memory: the messages that are joined into one prompt, and the requests that wait for a reply.
_MOST_JOINED = 200
_MOST_UNANSWERED = 10_000


def records(source: Source, fields: Mapping[str, Part]) -> Iterator[Record]:
    """Yield all the records of a log that can be read. After them, raise InputError if it was not read in full.

    `fields` gives the parts of fields that the user has named.
    """
    problems: dict[int, str] = {}
    try:
        if source.path and source.path.suffix.lower() == ".eval":
            yield from archive_records(source.path, source.name)
        else:
            yield from _join_replies(_read_records(source, fields, problems))
    except RecursionError:
        raise InputError(f"{source.name} has an entry that is nested too deeply. Mend it.") from None
    if problems:
        line = min(problems)
        message = f"{source.name}, line {line}: {problems[line]}"
        if len(problems) > 1:
            message += f" {len(problems) - 1:,} more of its lines have such a fault."
        raise InputError(message)


def _read_records(source: Source, fields: Mapping[str, Part], problems: dict[int, str]) -> Iterator[Record]:
    """Read each entry as a line of an agent's transcript, a log of Inspect, or calls. Note faults in `problems`."""
    reading = Reading(searched=True, fields=fields)
    transcript = Transcript()

    def is_known_column(column: str) -> bool:
        name_before_index = re.split(r"\.\d|\[\d", column.removeprefix("attributes."))[0]
        kinds = key_kinds(name_before_index) - {"wrapper", "arguments", "signature"}
        return bool(kinds) or plain_name(column) in ("role", *fields)

    for entry in StreamJoiner(problems).join(read_entries(source, is_known_column)):
        try:
            layout = layout_of(entry.content)
            if layout is not None:
                yield from transcript.add_line(entry, layout)
            elif is_inspect_log(entry.content):
                yield from inspect_records(entry)
            else:
                yield from _call_records(entry, reading, problems)
        except RecursionError:
            problems[entry.line] = "it is nested too deeply. Mend that line."
    yield from transcript.close()


def _call_records(entry: Entry, reading: Reading, problems: dict[int, str]) -> Iterator[Record]:
    """Yield a record for each call in an entry. The plain text before the entry goes with the first."""
    plain_texts = [Text("other", entry.text, entry.text_line)] if entry.text.strip() else []
    content = Unpacker(entry.line, problems).unpack(entry.content)
    for nodes in split_calls(content):
        call = nodes[-1]
        record = Record(line_of(call, entry.line), texts=plain_texts)
        plain_texts = []
        for node in nodes:
            read_into(record, node, reading)
        if isinstance(call, dict):
            record.is_message = "role" in map(plain_name, call)
            call_ids = filter(None, map(call.get, CALL_KEYS))
            record.call_id = str(next(call_ids, ""))
        record.texts = _without_copies(record.texts)
        yield record


def _without_copies(texts: list[Text]) -> list[Text]:
    """Keep each text once. A tool that has the call in its own fields often has a copy among its attributes."""
    model_texts = {text.text for text in texts if text.part in MODEL_PARTS}
    # The order is that of each text's last copy, on which the fingerprints in baselines rest.
    first_copies = {(text.part, text.text): text for text in reversed(texts)}
    return [text for text in reversed(first_copies.values()) if text.part != "other" or text.text not in model_texts]


def _join_replies(unjoined: Iterator[Record]) -> Iterator[Record]:
    """Make one record of a request and the reply that follows it. A reply further on gets its request's prompt."""
    previous = None
    prompts_by_call: LRUCache[str, list[Text]] = LRUCache(_MOST_UNANSWERED)
    try:
        for record in unjoined:
            follows_its_request = previous and previous.call_id == record.call_id
            if record.call_id and record.awaits_reply:
                prompts_by_call[record.call_id] = record.prompt_texts
            elif record.call_id and not record.prompt_texts and not follows_its_request:
                record.prompt_texts = prompts_by_call.pop(record.call_id, [])
                record.repeats_prompt = bool(record.prompt_texts)
            if previous and _continues(previous, record):
                record = _merge(previous, record)
            elif previous:
                yield previous
            previous = record
    except InputError:
        if previous:
            yield previous
        raise
    if previous:
        yield previous


def _continues(first: Record, second: Record) -> bool:
    """Whether `second` is the reply to `first`, or the next message of a conversation that has had no reply yet."""
    may_be_same_call = first.call_id == second.call_id or not (first.call_id and second.call_id)
    is_reply = first.awaits_reply and second.replies and not second.prompt_texts and may_be_same_call
    is_next_message = (
        first.is_message and second.is_message and not first.replies and len(first.prompt_texts) < _MOST_JOINED
    )
    return (is_reply or is_next_message) and first.values is None


def _merge(first: Record, second: Record) -> Record:
    """Make one record of two. Its line is that of the reply, if there is one."""
    return replace(
        second,
        line=second.line if second.replies else first.line,
        prompt_texts=first.prompt_texts + second.prompt_texts,
        texts=first.texts + second.texts,
        context=first.context + second.context,
        hides_thinking=first.hides_thinking or second.hides_thinking,
    )
