"""Writes a run as a log of Inspect's, which is a zip archive of JSON files."""

import io
import json
import zipfile
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, datetime
from typing import Any, TypeAlias

from environments.report.rows import findings, label_of
from evals.pii_leak.outputs import output_rows
from protocols.records import Episode, Message, Metric, find_metric
from protocols.run_folder import RunFolder
from protocols.seeds import derive_seed

__all__ = ["inspect_log"]

_Json: TypeAlias = dict[str, Any]

_LOG_VERSION = 2
_IN_A_SUMMARY = ("id", "epoch", "input", "target", "scores")
_ROLES = ("system", "user", "assistant")


def inspect_log(folder: RunFolder) -> bytes:
    """Each episode is a sample, and the summary's figures are the log's results."""
    metrics, summaries = folder.summary(), []
    when = datetime.fromtimestamp(folder.path.stat().st_mtime, UTC).isoformat()
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for episode in folder.episodes():
            archive.writestr(f"samples/{episode.id}_epoch_1.json", json.dumps(sample := _sample(episode, when)))
            brief = {"error": episode.error, "completed": True, "metadata": {"round": episode.round}}
            summaries.append({name: sample[name] for name in _IN_A_SUMMARY} | brief)
        start = {"version": _LOG_VERSION, "eval": _spec(folder, summaries, when), "plan": {"name": "plan", "steps": []}}
        header = start | {
            "status": "cancelled" if _stopped(metrics) else "success",
            "results": {
                "total_samples": len(summaries),
                "completed_samples": int(find_metric(metrics, "episodes", outcome="scored").value or 0),
                "scores": [*_results(metrics)],
            },
            "stats": {"started_at": when, "completed_at": when, "model_usage": _usage(folder)},
        }
        for name, content in {"_journal/start": start, "summaries": summaries, "header": header}.items():
            archive.writestr(f"{name}.json", json.dumps(content))
    return buffer.getvalue()


def _stopped(metrics: Sequence[Metric]) -> bool:
    return any(row.value for row in metrics if row.name == "unplayed_episodes")


def _spec(folder: RunFolder, samples: Sequence[_Json], when: str) -> _Json:
    manifest = folder.manifest()
    identity = f"{derive_seed(manifest.model_dump_json(), when):x}"
    return dict.fromkeys(("eval_id", "run_id", "task_id"), identity) | {
        "created": when,
        "task": manifest.command,
        "task_version": manifest.version,
        "task_args": manifest.config,
        "task_args_passed": manifest.config,
        "dataset": {"samples": len(samples), "sample_ids": [each["id"] for each in samples], "shuffled": False},
        "model": ", ".join(dict.fromkeys(each.model for each in folder.accounts())) or "none/none",
        "config": {"epochs": 1},
        "packages": manifest.libraries,
        # Otherwise the viewer renders what a model wrote as Markdown, with its links and pictures.
        "viewer": {"trust_content": False},
    }


def _results(metrics: Sequence[Metric]) -> Iterator[_Json]:
    """A metric's rows are told apart by their keys. One that could not be measured is left out."""
    named = defaultdict[str, dict[str, _Json]](dict)
    for row in (each for each in findings(metrics) if each.value is not None):
        label = ", ".join(f"{key}={value}" for key, value in row.by.items()) or "all"
        named[row.name][label] = {"name": label, "value": row.value, "metadata": row.model_dump(exclude_none=True)}
    return ({"name": name, "scorer": name, "metrics": rows} for name, rows in named.items())


def _usage(folder: RunFolder) -> Mapping[str, Mapping[str, int]]:
    usage = defaultdict[str, dict[str, int]](lambda: defaultdict(int))
    for each in folder.accounts():
        usage[each.model]["input_tokens"] += each.input_tokens
        usage[each.model]["output_tokens"] += each.output_tokens
        usage[each.model]["total_tokens"] += each.input_tokens + each.output_tokens
    return usage


def _sample(episode: Episode, when: str) -> _Json:
    case: Any = episode.case
    told = [Message.model_validate(each) for each in case["messages"]] if any(output_rows(episode)) else []
    messages = [{"role": each.speaker if each.speaker in _ROLES else "user", "content": each.text} for each in told]
    messages += [_said(turn.sent) for turn in episode.turns]
    asked = told[-1:] or [turn.sent for turn in episode.turns if turn.sent.speaker == "asker"]
    sample = {
        "id": episode.id,
        "epoch": 1,
        "input": next((each.text for each in asked), ", ".join(f"{name}: {each}" for name, each in case.items())),
        "target": "",
        "messages": [each | {"id": f"message-{place}"} for place, each in enumerate(messages)],
        "scores": {name: {"value": score} for name, score in (episode.scores | _leak_scores(episode)).items()},
        "metadata": episode.model_dump(mode="json", include={"round", "outcome", "case", "details"}),
        "events": [
            {"event": "info", "uuid": f"turn-{place}", "timestamp": when, "working_start": 0.0}
            | {"source": turn.sent.speaker, "data": turn.model_dump(mode="json", exclude_defaults=True)}
            for place, turn in enumerate(episode.turns)
        ],
    }
    lost = {"message": f"{episode.outcome}: {episode.error}", "traceback": "", "traceback_ansi": ""}
    return sample if episode.outcome == "scored" else sample | {"error": lost}


def _said(message: Message) -> _Json:
    """Inspect has one role for all that models say, so the speaker goes in the metadata."""
    parts = {"text": message.text, "reasoning": message.reasoning}
    if message.speaker == "reasoning":
        parts = {"reasoning": message.whole}
    content = [{"type": kind, kind: parts[kind]} for kind in ("reasoning", "text") if parts.get(kind)]
    role = "user" if message.speaker == "asker" else "assistant"
    return {"role": role, "content": content, "metadata": {"speaker": message.speaker}}


def _leak_scores(episode: Episode) -> dict[str, float]:
    """The PII battery scores outputs, of which an episode has one for each budget."""
    scores = {}
    for row in (each for each in output_rows(episode) if each.leaks is not None):
        by = {key: value for key, value in (("budget", row.budget), ("gate", row.gate)) if value is not None}
        scores[label_of("leaks", by)] = float(bool(row.leaks))
    return scores
