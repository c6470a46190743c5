"""Tells failed episodes that belong in the record from an outage, which stops the run and is played again."""

from collections.abc import Sequence

from environments.runner.episodes import Played
from protocols.errors import RunError
from protocols.records import Episode

__all__ = ["require_no_outage", "require_some_success", "split_settled"]

# A smaller batch may fail whole by chance, and would do so again at every resume.
_FAILURES_TO_GIVE_UP = 8
_FAILURES_IN_A_ROW = 64


def split_settled(
    in_turn: Sequence[Played], unplayed: int, has_record: bool, remote: bool
) -> tuple[list[Played], list[Played]]:
    """Split the next episodes of the evaluation into those to record now, and the failures at their end.

    Failures wait until something after them works, so that an outage is played again when the run is resumed. A few
    at the very end of the run's `unplayed` cases have nothing to wait for, and are recorded.
    """
    settled: list[Played] = []
    failures: list[Played] = []
    for played in in_turn:
        failures.append(played)
        # Until something has worked, a failure that lasts is more likely a mistake in the settings.
        is_final = played.permanent and (has_record or settled)
        if played.episode.outcome != "failed" or is_final:
            settled += failures
            failures = []
        elif len(failures) == _FAILURES_IN_A_ROW:
            break
    at_end = len(settled) + len(failures) == unplayed
    too_many = _FAILURES_TO_GIVE_UP if remote else _FAILURES_IN_A_ROW
    if at_end and (has_record or settled) and len(failures) < too_many:
        return settled + failures, []
    return settled, failures


def require_no_outage(failures: Sequence[Played], unplayed: int) -> None:
    """Stop the run if the failures that wait are too many in a row, or are all that it has left."""
    if failures and (len(failures) == unplayed or len(failures) >= _FAILURES_IN_A_ROW):
        cause = str(failures[0].episode.error).rstrip(".")
        raise RunError(f"{len(failures)} episodes in a row failed: {cause}. Mend that, and run the command again.")


def require_some_success(batch: Sequence[Episode], is_whole_run: bool) -> None:
    """Stop the run if every episode of a batch failed, unless the batch is small enough to do so by chance."""
    is_telling = is_whole_run or len(batch) >= _FAILURES_TO_GIVE_UP
    if is_telling and all(episode.outcome == "failed" for episode in batch):
        raise RunError(f"All {len(batch)} episodes of a batch failed. The first said: {batch[0].error}")
