"""Pictures on the screen. This alone uses pyplot, and only when a window is asked for."""

import sys
import threading
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from gradfit.drawing.style import SIZE, styled

if TYPE_CHECKING:
    from matplotlib.figure import Figure

NO_WINDOW = "No window could open: there is no display, or matplotlib has no window toolkit."

_open: list["Figure"] = []


def open_window(title: str, size: tuple[float, float] = SIZE) -> "Figure | None":
    """An empty figure in a new window, or None where no window can open."""
    if threading.current_thread() is not threading.main_thread():
        return None  # window toolkits crash when used from any other
    from matplotlib import pyplot

    from gradfit.drawing.figure import StyledFigure

    try:
        with styled():
            figure = pyplot.figure(figsize=size, FigureClass=StyledFigure)
    except ImportError:  # the chosen backend has no display or no toolkit
        return None
    if not figure.canvas.required_interactive_framework or not figure.canvas.manager:
        pyplot.close(figure)
        return None
    figure.canvas.manager.set_window_title(f"gradfit: {title}")
    figure.canvas.mpl_connect("close_event", lambda _: _forget(figure))
    _open.append(figure)
    return figure


def show(title: str, size: tuple[float, float], fill: Callable[["Figure"], None]) -> bool:
    """Fill a new window without waiting for it to close, and say whether one could open."""
    figure = open_window(title, size)
    if figure is None:
        return False
    try:
        with styled():
            fill(figure)
    except BaseException:
        close_window(figure)
        raise
    figure.show()
    figure.canvas.flush_events()
    return True


def show_in_notebook(path: Path) -> bool:
    """Show a picture's file under the running cell, and say whether there is a notebook."""
    ipython = sys.modules.get("IPython")
    if not ipython or not hasattr(ipython.get_ipython(), "kernel"):
        return False
    kind = ipython.display.SVG if path.suffix.lower() == ".svg" else ipython.display.Image
    ipython.display.display(kind(filename=str(path)))
    return True


def _forget(figure: "Figure") -> None:
    if figure in _open:
        _open.remove(figure)


def close_window(figure: "Figure") -> None:
    """Close a window from `open_window`, if the user has not already."""
    from matplotlib import pyplot

    if figure in _open:
        _open.remove(figure)
        pyplot.close(figure)


def wait_for_windows() -> None:
    """Return once the user has closed the pictures' windows, or at once if none is open."""
    if _open:
        from matplotlib import pyplot

        pyplot.show(block=True)
