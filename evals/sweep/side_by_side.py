"""Shows what two cells said on the same cases."""

import itertools
from collections.abc import Iterator

from environments.report.page import Cell as TableCell
from environments.report.page import Section, Table, plain
from evals.sweep.differences import Contrast
from evals.sweep.folder import SweepFolder
from protocols.records import Episode
from protocols.run_folder import RunFolder

__all__ = ["side_by_side"]

_MOST_SHOWN = 5
# One cell's episodes are held in memory, so only so many are compared.
_MOST_COMPARED = 2000
_CAPTION = "The first cases of the evaluation that both cells played, and on which they differ, after any middleware."


def side_by_side(folder: SweepFolder, contrast: Contrast) -> Section:
    """Tabulate the first episodes in which two cells said different things. A pair has one id and one case."""
    baseline_episodes = {episode.id: episode for episode in _first_evaluated(folder.run_of(contrast.against))}
    lines = []
    for episode in _first_evaluated(folder.run_of(contrast.cell)):
        baseline = baseline_episodes.get(episode.id)
        if baseline is None or baseline.case != episode.case:
            continue
        left = _transcript_cell(baseline)
        right = _transcript_cell(episode)
        if left.text != right.text:
            lines.append([TableCell(plain(episode.id), link=contrast.cell.report_link), left, right])
        if len(lines) == _MOST_SHOWN:
            break
    option = contrast.option
    head = ["case", f"{option}: {contrast.against.values[option]}", f"{option}: {contrast.cell.values[option]}"]
    return Section(f"{contrast.cell.study}: side by side", [_CAPTION], table=Table(head, lines) if lines else None)


def _first_evaluated(run: RunFolder) -> Iterator[Episode]:
    evaluation = (episode for episode in run.episodes() if not episode.round)
    return itertools.islice(evaluation, _MOST_COMPARED)


def _transcript_cell(episode: Episode) -> TableCell:
    """Show all that was said in an episode, after any middleware, and its outcome if it was not scored."""
    text = " \N{BROKEN BAR} ".join(turn.heard if turn.verdicts else turn.sent.whole for turn in episode.turns)
    return TableCell(plain(text), "" if episode.outcome == "scored" else episode.outcome)
