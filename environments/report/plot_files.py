"""Saves a report's plots as files, each beside the numbers that it draws."""

import io
import re
from collections.abc import Sequence
from pathlib import Path

from environments.options import PlotFormat
from environments.report.page import Report
from protocols.run_folder import write_atomically

__all__ = ["save_plots"]

_DOTS_PER_INCH = 200


def save_plots(report: Report, folder: Path, formats: Sequence[PlotFormat]) -> None:
    """A file is named for its plot's section."""
    if not (plots := {section.title: section.plot for section in report.sections if section.plot} if formats else {}):
        return
    import matplotlib
    import pandas as pd

    from protocols.files.sheets import csv_bytes

    (folder := folder / "plots").mkdir(mode=0o700, exist_ok=True)
    for title, plot in plots.items():
        name = "-".join(re.findall(r"\w+", title.lower()))[:60] or "plot"
        write_atomically(folder / f"{name}.csv", csv_bytes(pd.DataFrame([*plot.data])))
        for kind in formats:
            # Publishers ask for TrueType, and refuse the Type 3 fonts that are the default.
            with matplotlib.rc_context({"pdf.fonttype": 42}):
                plot.picture.savefig(picture := io.BytesIO(), format=kind, dpi=_DOTS_PER_INCH)
            write_atomically(folder / f"{name}.{kind}", picture.getvalue())
