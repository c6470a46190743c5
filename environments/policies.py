"""Marks in a case's id that say which learners play it as trained, and which as they were before training."""

from collections.abc import Collection

__all__ = ["UNTRAINED", "only_trained", "policy_of", "unmarked", "untrained_learners"]

UNTRAINED = "untrained/"
"""Starts the id of a case in which some learner plays as it would have before training."""

_ONLY = f"{UNTRAINED}only:"


def only_trained(learner: str) -> str:
    """The start of the id of a case in which this learner is trained, and all the others are not."""
    return f"{_ONLY}{learner}/"


def untrained_learners(case_id: str, learners: Collection[str]) -> list[str]:
    """Those of the learners that play this case as they were before training."""
    if not case_id.startswith(UNTRAINED):
        return []
    return [learner for learner in learners if not case_id.startswith(only_trained(learner))]


def policy_of(case_id: str) -> str:
    """Say who played a case, as a summary's key `policy` does: `trained`, `untrained` or `only NAME trained`."""
    if case_id.startswith(_ONLY):
        learner = case_id.removeprefix(_ONLY).partition("/")[0]
        return f"only {learner} trained"
    return "untrained" if case_id.startswith(UNTRAINED) else "trained"


def unmarked(case_id: str) -> str:
    """The id that the game gave a case, without any of these marks."""
    if case_id.startswith(_ONLY):
        return case_id.removeprefix(_ONLY).partition("/")[2]
    return case_id.removeprefix(UNTRAINED)
