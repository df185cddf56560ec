"""Writing pictures and pages."""

import io
import os
from pathlib import Path
from typing import TYPE_CHECKING

from gradfit.core.errors import InputError
from gradfit.files import atomic_write

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def check_writable(path: str | os.PathLike[str]) -> None:
    """Refuse now, before a long fit, a file that could not be written after it."""
    path = Path(path).absolute()
    try:
        folder = next(parent for parent in path.parents if parent.exists())
        if path.is_dir():
            fault = "it is a folder"
        elif not folder.is_dir():
            fault = f"{folder} is not a folder"
        elif not os.access(folder, os.W_OK | os.X_OK):
            fault = f"{folder} is read-only"
        else:
            return
    except OSError as error:
        fault = str(error.strerror)
    raise InputError(f"Cannot write {path}: {fault}.")


def write_whole(path: str | os.PathLike[str], content: bytes) -> None:
    with atomic_write(path) as draft:
        draft.write_bytes(content)


def render(figure: "Figure", suffix: str = ".png") -> bytes:
    """The bytes of a PNG or SVG file. The same figure always gives the same bytes."""
    buffer, kind = io.BytesIO(), suffix.lower().lstrip(".")
    figure.savefig(buffer, format=kind, metadata={"Date": None} if kind == "svg" else None)
    return buffer.getvalue()
