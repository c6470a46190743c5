"""The hybrid gate's policy, which calibration writes: which members count in each tier, and from what score."""

import json
from pathlib import Path
from typing import Annotated, Literal, TypeAlias

from pydantic import Field, JsonValue, ValidationError

from gates.detectors.base import Candidate
from protocols.errors import InputError
from protocols.files.text import read_text
from protocols.pii import tier
from protocols.records import Record

__all__ = ["DEFAULT", "Policy", "Thresholds", "read_policy", "weigh"]

FORMAT_VERSION = 1

Thresholds: TypeAlias = dict[
    Literal["A", "B", "C"], dict[Literal["rules", "tagger", "prompt"], Annotated[float, Field(gt=0, lt=1)]]
]
"""The threshold of each member in each tier.

A member that tier A does not list is off there. Tiers B and C never mask less than by default.
"""

DEFAULT: Thresholds = {
    "A": {"rules": 0.5, "tagger": 0.5, "prompt": 0.5},
    "B": {"rules": 0.5, "tagger": 0.5, "prompt": 0.5},
    "C": {"rules": 0.5, "tagger": 0.5, "prompt": 0.5},
}
_MAX_BYTES = 1_000_000


class Policy(Record):
    """The thresholds for texts that come with their prompt, and for those without, where the prompt member is blind."""

    format_version: int = FORMAT_VERSION
    with_prompt: Thresholds = DEFAULT
    without_prompt: Thresholds = DEFAULT
    tagger: str | None = None
    """The tagger's folder, if it is not the gate's own."""
    fitted_on: dict[str, JsonValue] = {}


def read_policy(path: Path) -> Policy:
    """Open a file that `python -m gates.calibrate` wrote."""
    try:
        content = json.loads(read_text(path, _MAX_BYTES))
        if content["format_version"] <= FORMAT_VERSION:
            return Policy.model_validate(content)
    except InputError:
        raise
    except ValidationError as error:
        problem = error.errors()[0]
        place = ".".join(map(str, problem["loc"]))
        cause = problem["msg"].lower()
        raise InputError(f"{path} is no policy: {place}: {cause}. Mend it.") from error
    except (ValueError, KeyError, TypeError, RecursionError) as error:
        raise InputError(f"{path} is no policy. Write one with python -m gates.calibrate RUN.") from error
    raise InputError(f"{path} was written by a newer Sottovoce. Upgrade to open it.")


def weigh(candidate: Candidate, thresholds: Thresholds) -> Candidate | None:
    """Stretch a candidate's score so that its member's threshold falls on 0.5. None if that member is off."""
    risk = tier(candidate.type)
    threshold = thresholds.get(risk, {}).get(candidate.member)  # type: ignore[call-overload]
    if risk != "A":
        threshold = min(threshold or 0.5, 0.5)
    if threshold is None:
        return None
    if candidate.score < threshold:
        # Rounding must not lift it to the threshold.
        return candidate._replace(score=min(0.49, round(0.5 * candidate.score / threshold, 2)))
    return candidate._replace(score=round(0.5 + 0.5 * (candidate.score - threshold) / (1 - threshold), 2))
