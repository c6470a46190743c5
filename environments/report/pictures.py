"""Turns a figure into a picture that a page can hold."""

import base64
import io

import matplotlib
from matplotlib.figure import Figure

from environments.report.page import Plot

__all__ = ["COLOURS", "as_plot"]

COLOURS = ("#0072b2", "#d55e00", "#8a8a8a")


def as_plot(picture: Figure, description: str) -> Plot:
    """The same figure gives the same bytes."""
    svg = io.BytesIO()
    with matplotlib.rc_context({"svg.hashsalt": "sottovoce"}):
        picture.savefig(svg, format="svg", metadata={"Date": None})
    return Plot("data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode(), description)
