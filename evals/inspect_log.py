"""Writes a run as a log of Inspect's, which is a zip archive of JSON files."""

import io
import json
import zipfile
from collections import defaultdict
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from typing import Any, TypeAlias

from environments.report.rows import label_of, result_rows
from evals.pii_leak.outputs import output_rows
from protocols.records import Episode, Message, Metric, Turn, find_metric
from protocols.run_folder import RunFolder
from protocols.seeds import derive_seed

__all__ = ["inspect_log"]

_Json: TypeAlias = dict[str, Any]

_LOG_VERSION = 2
_SUMMARY_FIELDS = ("id", "epoch", "input", "target", "scores")
_ROLES = ("system", "user", "assistant")


def inspect_log(folder: RunFolder) -> bytes:
    """Build the .eval file of a run. Each episode is a sample, and the summary's figures are the log's results."""
    metrics = folder.summary()
    timestamp = datetime.fromtimestamp(folder.path.stat().st_mtime, UTC).isoformat()
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        summaries = []
        for episode in folder.episodes():
            sample = _sample(episode, timestamp)
            archive.writestr(f"samples/{episode.id}_epoch_1.json", json.dumps(sample))
            summary = {name: sample[name] for name in _SUMMARY_FIELDS}
            summary |= {"error": episode.error, "completed": True, "metadata": {"round": episode.round}}
            summaries.append(summary)
        start = {
            "version": _LOG_VERSION,
            "eval": _task_description(folder, summaries, timestamp),
            "plan": {"name": "plan", "steps": []},
        }
        header = start | {
            "status": "cancelled" if _stopped_early(metrics) else "success",
            "results": {
                "total_samples": len(summaries),
                "completed_samples": int(find_metric(metrics, "episodes", outcome="scored").value or 0),
                "scores": _results(metrics),
            },
            "stats": {"started_at": timestamp, "completed_at": timestamp, "model_usage": _tokens_by_model(folder)},
        }
        archive.writestr("_journal/start.json", json.dumps(start))
        archive.writestr("summaries.json", json.dumps(summaries))
        archive.writestr("header.json", json.dumps(header))
    return buffer.getvalue()


def _stopped_early(metrics: Sequence[Metric]) -> bool:
    return any(row.value for row in metrics if row.name == "unplayed_episodes")


def _task_description(folder: RunFolder, samples: Sequence[_Json], timestamp: str) -> _Json:
    """Describe the run as the `eval` field of a log does: its command, options, samples and models."""
    manifest = folder.manifest()
    identity = f"{derive_seed(manifest.model_dump_json(), timestamp):x}"
    models = dict.fromkeys(account.model for account in folder.accounts())
    return {
        "eval_id": identity,
        "run_id": identity,
        "task_id": identity,
        "created": timestamp,
        "task": manifest.command,
        "task_version": manifest.version,
        "task_args": manifest.config,
        "task_args_passed": manifest.config,
        "dataset": {"samples": len(samples), "sample_ids": [sample["id"] for sample in samples], "shuffled": False},
        "model": ", ".join(models) or "none/none",
        "config": {"epochs": 1},
        "packages": manifest.libraries,
        # Otherwise the viewer renders what a model wrote as Markdown, with its links and pictures.
        "viewer": {"trust_content": False},
    }


def _results(metrics: Sequence[Metric]) -> list[_Json]:
    """Make one of Inspect's scorers of each metric, with its rows named by their keys. Unmeasured rows are left out."""
    rows_by_name = defaultdict[str, dict[str, _Json]](dict)
    for row in result_rows(metrics):
        if row.value is not None:
            label = ", ".join(f"{key}={value}" for key, value in row.by.items()) or "all"
            metadata = row.model_dump(exclude_none=True)
            rows_by_name[row.name][label] = {"name": label, "value": row.value, "metadata": metadata}
    return [{"name": name, "scorer": name, "metrics": rows} for name, rows in rows_by_name.items()]


def _tokens_by_model(folder: RunFolder) -> Mapping[str, Mapping[str, int]]:
    usage = defaultdict[str, dict[str, int]](lambda: defaultdict(int))
    for account in folder.accounts():
        usage[account.model]["input_tokens"] += account.input_tokens
        usage[account.model]["output_tokens"] += account.output_tokens
        usage[account.model]["total_tokens"] += account.input_tokens + account.output_tokens
    return usage


def _sample(episode: Episode, timestamp: str) -> _Json:
    """Describe an episode as one of Inspect's samples. Each turn is both a message and an event."""
    prompt = _battery_prompt(episode)
    messages = [_prompt_message(message) for message in prompt]
    messages += [_turn_message(turn.sent) for turn in episode.turns]
    scores = episode.scores | _leak_scores(episode)
    sample = {
        "id": episode.id,
        "epoch": 1,
        "input": _input_text(episode, prompt),
        "target": "",
        "messages": [message | {"id": f"message-{index}"} for index, message in enumerate(messages)],
        "scores": {name: {"value": score} for name, score in scores.items()},
        "metadata": episode.model_dump(mode="json", include={"round", "outcome", "case", "details"}),
        "events": [_turn_event(turn, index, timestamp) for index, turn in enumerate(episode.turns)],
    }
    if episode.outcome != "scored":
        sample["error"] = {"message": f"{episode.outcome}: {episode.error}", "traceback": "", "traceback_ansi": ""}
    return sample


def _battery_prompt(episode: Episode) -> list[Message]:
    """The messages of the case, if the episode is the PII battery's. Any other episode has none."""
    if not any(output_rows(episode)):
        return []
    case: Any = episode.case
    return [Message.model_validate(message) for message in case["messages"]]


def _input_text(episode: Episode, prompt: Sequence[Message]) -> str:
    """Choose what Inspect lists as a sample's input.

    That is the battery's last message, the asker's first, the request of the first call, or else the case's fields.
    """
    if prompt:
        return prompt[-1].text
    for turn in episode.turns:
        if turn.sent.speaker == "asker":
            return turn.sent.text
    if episode.calls:
        # A last message of the assistant's is only the start of its reply.
        requests = [message for message in episode.calls[0].prompt if message.speaker != "assistant"]
        if requests:
            return requests[-1].text
    return ", ".join(f"{name}: {value}" for name, value in episode.case.items())


def _prompt_message(message: Message) -> _Json:
    return {"role": message.speaker if message.speaker in _ROLES else "user", "content": message.text}


def _turn_message(message: Message) -> _Json:
    """Convert what was said in a turn. Inspect has one role for all models, so the speaker goes in the metadata."""
    parts = {"text": message.text, "reasoning": message.reasoning}
    if message.speaker == "reasoning":
        parts = {"reasoning": message.whole}
    content = [{"type": kind, kind: parts[kind]} for kind in ("reasoning", "text") if parts.get(kind)]
    role = "user" if message.speaker == "asker" else "assistant"
    return {"role": role, "content": content, "metadata": {"speaker": message.speaker}}


def _turn_event(turn: Turn, index: int, timestamp: str) -> _Json:
    """Describe a turn, with what middleware made of it, as an event of Inspect's transcript."""
    return {
        "event": "info",
        "uuid": f"turn-{index}",
        "timestamp": timestamp,
        "working_start": 0.0,
        "source": turn.sent.speaker,
        "data": turn.model_dump(mode="json", exclude_defaults=True),
    }


def _leak_scores(episode: Episode) -> dict[str, float]:
    """Score whether each output of the PII battery leaks. An episode has one for each budget and gate."""
    scores = {}
    for row in output_rows(episode):
        if row.leaks is not None:
            by = {key: value for key, value in (("budget", row.budget), ("gate", row.gate)) if value is not None}
            scores[label_of("leaks", by)] = float(bool(row.leaks))
    return scores
