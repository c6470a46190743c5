"""Saves a report's plots as files, each beside the numbers that it draws."""

import io
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from environments.options import PlotFormat
from environments.report.page import Report
from protocols.run_folder import write_atomically

__all__ = ["save_plots"]

_DOTS_PER_INCH = 200
_LONGEST_NAME = 60
# Publishers ask for TrueType, and refuse the Type 3 fonts that are the default.
_TRUETYPE = 42


def save_plots(report: Report, folder: Path, formats: Sequence[PlotFormat]) -> None:
    """Write each plot to `folder`/plots in these formats, with its numbers as CSV. It is named for its section."""
    plots = [(section.title, section.plot) for section in report.sections if section.plot]
    if not formats or not plots:
        return
    import matplotlib
    import pandas as pd

    from protocols.files.sheets import csv_bytes

    plot_folder = folder / "plots"
    plot_folder.mkdir(mode=0o700, exist_ok=True)
    uses_of_name = Counter[str]()
    for title, plot in plots:
        name = "-".join(re.findall(r"\w+", title.lower()))[:_LONGEST_NAME] or "plot"
        uses_of_name[name] += 1
        if uses_of_name[name] > 1:
            name += f".{uses_of_name[name]}"  # No title gives a dot, so this name is free.
        write_atomically(plot_folder / f"{name}.csv", csv_bytes(pd.DataFrame(list(plot.data))))
        for file_format in formats:
            picture = io.BytesIO()
            with matplotlib.rc_context({"pdf.fonttype": _TRUETYPE}):
                plot.picture.savefig(picture, format=file_format, dpi=_DOTS_PER_INCH)
            write_atomically(plot_folder / f"{name}.{file_format}", picture.getvalue())
