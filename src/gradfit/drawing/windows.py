"""Pictures on the screen. This alone uses pyplot, and only when a window is asked for."""

import contextlib
import sys
import threading
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from gradfit.drawing.style import Figure, styled

NO_WINDOW = "No window could open: there is no display, or matplotlib has no window toolkit."
_LABEL = "gradfit: "

T = TypeVar("T")


def open_window(title: str, size: tuple[float, float], fill: Callable[[Figure], T]) -> T | None:
    """Show a figure in a new window, and give what `fill` returns. None where none can open."""
    if threading.current_thread() is not threading.main_thread():
        return None  # window toolkits crash when used from any other
    from matplotlib import pyplot

    from gradfit.drawing.figure import StyledFigure

    with contextlib.ExitStack() as unless_shown, styled():
        try:
            figure = pyplot.figure(figsize=size, FigureClass=StyledFigure)
        except ImportError:  # the chosen backend has no display or no toolkit
            return None
        unless_shown.callback(pyplot.close, figure)
        if not figure.canvas.required_interactive_framework or not figure.canvas.manager:
            return None
        figure.set_label(_LABEL + title)
        figure.canvas.manager.set_window_title(_LABEL + title)
        filled = fill(figure)
        unless_shown.pop_all()
    figure.show()
    figure.canvas.flush_events()
    return filled


def show_in_notebook(path: Path) -> bool:
    """Show a picture's file under the running cell, and say whether there is a notebook."""
    ipython = sys.modules.get("IPython")
    if not ipython or not hasattr(ipython.get_ipython(), "kernel"):
        return False
    kind = ipython.display.SVG if path.suffix.lower() == ".svg" else ipython.display.Image
    ipython.display.display(kind(filename=str(path)))
    return True


def wait_for_windows() -> None:
    """Return once the user has closed the pictures' windows, or at once if none is open."""
    pyplot = sys.modules.get("matplotlib.pyplot")
    if pyplot and any(label.startswith(_LABEL) for label in pyplot.get_figlabels()):
        pyplot.show(block=True)
