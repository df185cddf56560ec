"""Writing a file so that it is either whole or untouched."""

import contextlib
import os
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path

from gradfit.core.errors import InputError


def check_writable(path: str | os.PathLike[str]) -> None:
    """Refuse now, before a long fit, a file that could not be written after it."""
    path = Path(path).absolute()
    with _naming_failure(path):
        folder = next(parent for parent in path.parents if parent.exists())
        if path.is_dir():
            raise OSError("it is a folder")
        if not folder.is_dir():
            raise OSError(f"{folder} is not a folder")
        if not os.access(folder, os.W_OK | os.X_OK):
            raise OSError(f"{folder} is read-only")


def refuse_overwrite(path: Path, inputs: Sequence[Path]) -> None:
    """Refuse to replace an input, or a file in an input folder, by any path or link."""
    real = Path(os.path.realpath(path))
    if Path("-") in inputs and real.is_file() and os.path.samefile(real, 0):
        raise InputError(f"Writing {path} would overwrite the file on standard input.")
    for given in filter(os.path.exists, inputs):
        if os.path.exists(real) and any(os.path.samefile(p, given) for p in [real, *real.parents]):
            raise InputError(f"Writing {path} would overwrite the input {given}.")


def refuse_repeat(path: Path, outputs: Sequence[Path]) -> None:
    if os.path.realpath(path) in map(os.path.realpath, outputs):
        raise InputError(f"{path} is named for two outputs; each needs a file of its own.")


def write_whole(path: str | os.PathLike[str], content: str | bytes) -> None:
    with atomic_write(path) as draft:
        draft.write_bytes(content.encode(errors="replace") if isinstance(content, str) else content)


@contextlib.contextmanager
def atomic_write(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Give a temporary path, with the same suffix, that replaces `path` if the block succeeds.

    Parent folders are made. A failure to write is raised as an `InputError`.
    """
    with _naming_failure(path):
        if Path(path).is_char_device() or Path(path).is_fifo():
            yield Path(path)  # Renaming would put a plain file in the stream's place.
            return
        final = Path(os.path.realpath(path))
        final.parent.mkdir(parents=True, exist_ok=True)
        draft = final.parent / f".{os.urandom(6).hex()}.partial{Path(path).suffix}"
        try:
            draft.touch(exist_ok=False)
            if final.is_file():
                shutil.copymode(final, draft)
            yield draft
            with draft.open("rb+") as written:
                os.fsync(written.fileno())
            draft.replace(final)
        finally:
            draft.unlink(missing_ok=True)


@contextlib.contextmanager
def _naming_failure(path: str | os.PathLike[str]) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"Cannot write {os.fspath(path)}: {error.strerror or error}.") from None
