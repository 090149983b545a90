"""Figures as inline SVG."""

import io
import threading
from collections.abc import Callable
from functools import wraps
from typing import Any, Concatenate, ParamSpec

import matplotlib
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from tiltcert.core.text import plain

GOOD, PLAIN, FAINT, ACCENT, INK = "#11795b", "#6b7785", "#b9c2cc", "#b8560f", "#1d2733"

Arguments = ParamSpec("Arguments")
_STYLE: Any = {
    "svg.fonttype": "none",
    "text.parse_math": False,  # a unit or a name with $ in it stays text
    "font.size": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": PLAIN,
    "legend.frameon": False,
    "legend.fontsize": 9,
}
_one_at_a_time = threading.Lock()  # matplotlib's settings are global


def plot(draw: Callable[Concatenate[Axes, Arguments], None]) -> Callable[Arguments, Markup]:
    """Turns a function that draws on axes into one that returns the figure."""

    @wraps(draw)
    def svg(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Markup:
        with _one_at_a_time, matplotlib.rc_context(_STYLE):
            figure = Figure(figsize=(4.8, 3.6))
            axes = figure.add_axes((0.15, 0.14, 0.82, 0.72))
            draw(axes, *args, **kwargs)
            axes.set(xlabel=plain(axes.get_xlabel())[:55], ylabel=plain(axes.get_ylabel())[:40])
            figure.legend(loc="upper left", bbox_to_anchor=(0.12, 1.01), ncols=2, columnspacing=1.2, handlelength=1.6)
            figure.savefig(
                text := io.StringIO(),
                format="svg",
                metadata=dict.fromkeys(("Date", "Creator", "Format", "Type")),
            )
        document = text.getvalue()
        return Markup(document[document.index("<svg") :])  # matplotlib has escaped the text in it

    return svg
