"""The hook of a plugin that reads a file format."""

from typing import IO, Any

from gradfit.core.markers import hookspec


class ReaderHooks:
    @hookspec
    def read_file(self, file: IO[bytes], start: bytes, name: str, options: Any) -> Any:
        """A `gradfit.tables.Source` of the file's columns, or None if it is in another format."""
