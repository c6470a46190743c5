"""Shows what two cells said on the same cases."""

import itertools

from environments.report.page import Cell, Section, Table, plain
from evals.sweep.differences import Contrast
from evals.sweep.folder import SweepFolder
from evals.sweep.maps import report_of
from protocols.records import Episode

__all__ = ["side_by_side"]

_SHOWN, _LOOKED_AT = 5, 2000
_CAPTION = "The first cases of the evaluation that both cells played, and on which they differ, after any middleware."


def side_by_side(folder: SweepFolder, contrast: Contrast) -> Section:
    """Episodes are paired if they have the same id and the same case."""
    cells = (contrast.against, contrast.cell)
    first, second = (
        itertools.islice((each for each in folder.run_of(cell).episodes() if not each.round), _LOOKED_AT)
        for cell in cells
    )
    theirs = {each.id: each for each in first}
    pairs = ((theirs[each.id], each) for each in second if each.id in theirs and theirs[each.id].case == each.case)
    differing = (pair for pair in pairs if _said(pair[0]).text != _said(pair[1]).text)
    body = [
        [Cell(plain(pair[0].id), link=report_of(contrast.cell)), *map(_said, pair)]
        for pair in itertools.islice(differing, _SHOWN)
    ]
    head = ["case", *(f"{contrast.option}: {cell.values[contrast.option]}" for cell in cells)]
    return Section(f"{contrast.cell.study}: side by side", [_CAPTION], table=Table(head, body) if body else None)


def _said(episode: Episode) -> Cell:
    text = " \N{BROKEN BAR} ".join(turn.heard if turn.verdicts else turn.sent.whole for turn in episode.turns)
    return Cell(plain(text), "" if episode.outcome == "scored" else episode.outcome)
