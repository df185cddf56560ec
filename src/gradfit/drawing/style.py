"""One look for every picture, applied without touching the user's matplotlib settings."""

import contextlib
import functools
import math
import textwrap
import threading
import warnings
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from gradfit.core.values import Array
from gradfit.drawing.labels import as_label

if TYPE_CHECKING:
    from matplotlib.axes import Axes as Axes
    from matplotlib.figure import Figure as Figure
else:  # so that a picture can name them in its signatures, and not load matplotlib to do so
    Axes = Figure = Any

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
_drawing_lock = threading.RLock()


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
        _drawing_lock,
        matplotlib.style.context(["default", _settings()]),
        np.errstate(all="ignore"),
        warnings.catch_warnings(),
    ):
        warnings.filterwarnings("ignore", "Glyph .* missing from")  # it is drawn as a box
        yield


def head(axes: Axes, title: str, *remarks: str, second_line: str = "") -> None:
    """A title and, in smaller type beneath it, any remarks that are not empty."""
    inches = axes.get_position().width * axes.figure.bbox.width / axes.figure.dpi
    lines = textwrap.wrap(" · ".join(filter(None, remarks)), max(int(inches * 14.5), 10))
    parts = (as_label(part, 160) for part in (title, second_line) if part)
    size = 15 if inches > 5.5 else 13
    title = "\n".join(textwrap.fill(part, max(int(inches * 150 / size), 10)) for part in parts)
    axes.set_title(title, loc="left", fontsize=size, pad=10 + 13 * len(lines), y=1)
    axes.yaxis.get_offset_text().set(x=-0.01, ha="right")  # keep a factor like 1e9 off the title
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


def add_legend(axes: Axes, **options: Any) -> None:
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


def use_log_scale(axes: Axes, which: Literal["x", "y"], from_zero: bool = False) -> None:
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
