"""Where observers put their files."""

import os
from pathlib import Path

import attrs

from gradfit.core.errors import InputError
from gradfit.files import refuse_overwrite, refuse_repeat


@attrs.define
class Output:
    """The folder for one fit's files, and whether pictures also open in a window.

    Attributes:
        confined: Whether paths that lead out of the folder are refused, as they are for specs.
        files: What has been written. A plugin appends each file once it is complete.
        claimed: The plugin that will write a file, by the fit's problem and the file's path.
        run: In a sweep, the settings of the run that the folder is for.
    """

    folder: Path = attrs.field(default=Path(), converter=Path)
    show: bool = False
    confined: bool = False
    files: list[Path] = attrs.Factory(list)
    claimed: dict[tuple[object, Path], object] = attrs.Factory(dict)
    inputs: list[Path] = attrs.Factory(list)  # files being read, which no plugin may overwrite
    reserved: list[Path] = attrs.Factory(list)  # files that the caller will write afterwards
    run: str = ""

    def path(self, name: str | os.PathLike[str]) -> Path:
        """Where to write `name`. Its folder is made if it does not exist."""
        path = self.folder / name
        if self.confined and self.folder.resolve() not in path.resolve().parents:
            raise InputError(f"{os.fspath(name)!r} is outside the output folder.")
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
        except (FileExistsError, NotADirectoryError):
            raise InputError(f"Cannot write {path}: {path.parent} is not a folder.") from None
        except OSError as error:
            raise InputError(f"Cannot write {path}: {error.strerror}.") from None
        refuse_overwrite(path, self.inputs)
        refuse_repeat(path, self.reserved)
        return path
