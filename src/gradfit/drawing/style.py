"""One look for every picture, applied without touching the user's matplotlib settings."""

import contextlib
import functools
import math
import textwrap
import threading
import unicodedata
import warnings
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from gradfit.core.problem import Problem
from gradfit.core.values import Array

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from gradfit.fitting.fit import Fit

# Okabe and Ito's palette, which survives every common kind of colour blindness.
COLORS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
MARKERS = ("o", "^", "s", "D", "v", "P", "X", "*")
GREY = "#595959"
SIZE = (8.0, 5.0)
# matplotlib's own arithmetic overflows well before a float does.
LARGEST_DRAWN = 1e100

# Tried in order for each character that matplotlib's own font lacks.
FALLBACK_FONTS = (
    "Noto Sans CJK SC",
    "Noto Sans CJK JP",
    "Noto Sans SC",
    "Source Han Sans SC",
    "PingFang SC",
    "Hiragino Sans GB",
    "Microsoft YaHei",
    "SimHei",
    "WenQuanYi Micro Hei",
    "WenQuanYi Zen Hei",
    "Droid Sans Fallback",
    "Malgun Gothic",
    "Arial Unicode MS",
)
_SUPERSCRIPTS = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")
# matplotlib's settings are global, so fits in different threads take turns to draw.
_turn = threading.RLock()


@functools.cache
def _settings() -> dict[str, Any]:
    from matplotlib import font_manager, rcsetup

    installed = set(font_manager.get_font_names())
    return {
        "font.family": ["DejaVu Sans", *(name for name in FALLBACK_FONTS if name in installed)],
        "font.size": 12,
        "text.parse_math": False,
        "axes.prop_cycle": rcsetup.cycler(color=COLORS),
        "axes.spines.top": False,
        "axes.spines.right": False,
        "axes.edgecolor": GREY,
        "axes.labelsize": 13,
        "axes.grid": True,
        "axes.axisbelow": True,
        "axes.formatter.limits": (-4, 6),
        "axes.formatter.offset_threshold": 6,
        "grid.color": "#E8E8E8",
        "lines.linewidth": 2.2,
        "legend.fontsize": 11,
        "legend.framealpha": 0.92,
        "legend.edgecolor": "#DDDDDD",
        "xtick.labelsize": 11,
        "ytick.labelsize": 11,
        "figure.constrained_layout.use": True,
        "figure.constrained_layout.h_pad": 0.1,
        "figure.constrained_layout.w_pad": 0.1,
        "savefig.dpi": 150,
        "svg.hashsalt": "gradfit",
    }


@contextlib.contextmanager
def styled() -> Iterator[None]:
    """Draw inside this block. The user's own settings come back when it ends."""
    import matplotlib.style

    with (
        _turn,
        matplotlib.style.context(["default", _settings()]),
        np.errstate(all="ignore"),
        warnings.catch_warnings(),
    ):
        warnings.filterwarnings("ignore", "Glyph .* missing from")  # the picture shows as much
        yield


def new_figure(size: tuple[float, float] = SIZE) -> "Figure":
    """A figure that pyplot does not track, so there is nothing to close."""
    from gradfit.drawing.figure import StyledFigure

    return StyledFigure(figsize=size)


def as_label(name: object, width: int = 48) -> str:
    """A user's text on one line, shortened in the middle if it would crowd out the picture."""
    text = "".join(" " if unicodedata.category(c) in ("Cc", "Cs") else c for c in str(name))
    if sum(unicodedata.east_asian_width(c) in "WF" for c in text) > len(text) / 2:
        width = width * 3 // 5
    return text if len(text) <= width else f"{text[: width * 2 // 3]}…{text[-(width // 3) :]}"


def head(axes: "Axes", title: str, *remarks: str) -> None:
    """A title and, in smaller type beneath it, any remarks that are not empty."""
    inches = axes.get_position().width * axes.figure.bbox.width / axes.figure.dpi
    lines = textwrap.wrap(" · ".join(filter(None, remarks)), int(inches * 14.5))
    title = textwrap.fill(as_label(title, 160), int(inches * 10))
    axes.set_title(title, loc="left", fontsize=15, pad=10 + 13 * len(lines), y=1)
    axes.yaxis.get_offset_text().set(x=-0.01, ha="right")  # a factor such as 1e9 makes way
    axes.annotate(
        "\n".join(lines),
        (0, 1),
        (0, 6),
        xycoords="axes fraction",
        textcoords="offset points",
        va="bottom",
        color=GREY,
        fontsize=10,
    )


def target_label(problem: Problem) -> str:
    """What the fitted values are: the target, or the probability of its last class."""
    if problem.cost.traits.target == "number":
        return as_label(problem.target_name)
    return f"P({as_label(problem.target_name, 24)} = {as_label((problem.classes or [1])[-1], 24)})"


def ending(result: "Fit") -> str:
    """How the fit ended, as a remark for `head`."""
    return f"{result.status} after {result.iterations:,} iteration{'s' * (result.iterations != 1)}"


def add_legend(axes: "Axes", **options: Any) -> None:
    """A legend of all that was given a label, even one that starts with an underscore."""
    labelled = [
        artist
        for artist in axes.get_children()
        if artist in (*axes.lines, *axes.collections)
        and not str(artist.get_label()).startswith(("_child", "_nolegend_"))
    ]
    if not labelled:
        return
    legend = axes.legend(labelled, ["label"] * len(labelled), **options)
    for text, handle, artist in zip(
        legend.get_texts(), legend.legend_handles, labelled, strict=True
    ):
        text.set_text(as_label(artist.get_label()))
        if handle is not None and hasattr(handle, "set_sizes"):
            handle.set_sizes([40])
            handle.set_alpha(1)


def use_log_scale(axes: "Axes", which: Literal["x", "y"], from_zero: bool = False) -> None:
    """A log scale labelled without maths text. `from_zero` makes it linear from 0 to 1."""
    from matplotlib import ticker

    scale, axis = (axes.set_xscale, axes.xaxis) if which == "x" else (axes.set_yscale, axes.yaxis)
    if from_zero:
        scale("symlog", linthresh=1, linscale=0.4)
    else:
        scale("log")

    def minor_tick(value: float, _: int) -> str:
        low, high = sorted(axis.get_view_interval())
        if from_zero or high > 400 * low:
            return ""
        return _log_tick(value) if high < 3 * low or f"{value:.0e}"[0] in "25" else ""

    axis.set_major_formatter(ticker.FuncFormatter(lambda value, _: _log_tick(value)))
    axis.set_minor_formatter(ticker.FuncFormatter(minor_tick))


def _log_tick(value: float) -> str:
    if value == 0 or 1e-3 <= abs(value) < 1e5:
        return f"{value:,g}"
    digits, power = f"{value:.3e}".split("e")
    factor = "" if float(digits) == 1 else f"{float(digits):g}×"
    return f"{factor}10{str(int(power)).translate(_SUPERSCRIPTS)}"


def drawable(values: Any) -> Array:
    """The values, with NaN (which is not drawn) for any that a diverged fit blew up."""
    values = np.asarray(values, dtype=np.float64)
    return np.where(np.abs(values) < LARGEST_DRAWN, values, np.nan)


def padded(values: Any, margin: float = 0.05) -> tuple[float, float]:
    """Limits that hold the drawable values with room to spare, and are never equal."""
    values = drawable(values)
    if np.isnan(values).all():
        return -1.0, 1.0
    low, high = float(np.nanmin(values)), float(np.nanmax(values))
    flat = math.isclose(low, high, rel_tol=1e-12)
    room = (abs(high) or 1.0) / 2 if flat else margin * (high - low)
    return low - room, high + room
