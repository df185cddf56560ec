"""The style and parts that pictures share. Any plugin may use them.

Importing this does not load matplotlib.
"""

from gradfit.drawing.cost_slice import CostSlice, coefficient_numbers, has_diverged
from gradfit.drawing.history import DASHES, draw_costs
from gradfit.drawing.labels import (
    as_label,
    as_labels,
    coefficient_scale,
    ending,
    settings,
    target_label,
)
from gradfit.drawing.paths import draw_contours, draw_curve, draw_path, draw_star
from gradfit.drawing.picture import Picture, new_figure, plot, usual_pictures
from gradfit.drawing.style import (
    COLORS,
    GREY,
    MARKERS,
    Axes,
    Figure,
    add_legend,
    drawable,
    head,
    padded,
    styled,
    use_log_scale,
)
from gradfit.drawing.sweep import SweepPicture, SweepRun, draw_errors
from gradfit.drawing.windows import NO_WINDOW, open_window, wait_for_windows
from gradfit.files import check_writable

__all__ = [
    "COLORS",
    "DASHES",
    "GREY",
    "MARKERS",
    "NO_WINDOW",
    "Axes",
    "CostSlice",
    "Figure",
    "Picture",
    "SweepPicture",
    "SweepRun",
    "add_legend",
    "as_label",
    "as_labels",
    "check_writable",
    "coefficient_numbers",
    "coefficient_scale",
    "draw_contours",
    "draw_costs",
    "draw_curve",
    "draw_errors",
    "draw_path",
    "draw_star",
    "drawable",
    "ending",
    "has_diverged",
    "head",
    "new_figure",
    "open_window",
    "padded",
    "plot",
    "settings",
    "styled",
    "target_label",
    "use_log_scale",
    "usual_pictures",
    "wait_for_windows",
]
