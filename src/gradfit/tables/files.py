"""Finding and unpacking a file, and choosing its reader by its content and not its name."""

import contextlib
import functools
import importlib
import io
import re
import stat
import sys
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import IO
from urllib.parse import unquote

from gradfit import registry
from gradfit.core.errors import InputError
from gradfit.core.plugin import Plugin
from gradfit.tables.delimited import read_delimited
from gradfit.tables.names import listed
from gradfit.tables.options import ReadOptions
from gradfit.tables.source import Source
from gradfit.tables.storage import temporary_space

# A packed file may unpack to this many bytes or, if that is more, to so many times its size.
MAX_UNPACKED_BYTES = 100_000_000
MAX_UNPACKED_RATIO = 100
STANDARD_INPUT = Path("-")
_START_BYTES = 4096
_COMPRESSIONS = {rb"\x1f\x8b": "gzip", rb"BZh\d1AY": "bz2", rb"\xfd7zXZ": "lzma"}
_NO_TABLE = re.compile(
    r"(?i)(^|/)(\.|__MACOSX/|readme|licen[cs]e(\.txt)?$)|(/|\.pdf|\.md|\.names)$"
)
_BINARY = re.compile(rb"[\x00-\x08\x0e-\x19]")


def part_files(path: Path) -> list[tuple[Path, dict[str, str]]]:
    """A file, or each file of a Parquet folder with the values that its `key=value` path gives."""
    if path == STANDARD_INPUT or not path.is_dir():
        return [(path, {})]
    if any((path / log).is_dir() for log in ("_delta_log", ".hoodie")):
        raise InputError(
            "It is a Delta Lake or Hudi table, whose folder also keeps replaced and deleted rows. "
            "Export the table to Parquet."
        )
    parts = []
    for file in path.rglob("*"):
        steps = file.relative_to(path).parts
        if file.is_file() and not any(s.startswith((".", "_")) and "=" not in s for s in steps):
            with file.open("rb") as stream:
                if stream.read(4) != b"PAR1":
                    raise InputError(f"It is a folder, and {file.name} in it is not Parquet.")
            pairs = (map(unquote, step.split("=", 1)) for step in steps[:-1] if "=" in step)
            parts.append((file, {k: v.replace("__HIVE_DEFAULT_PARTITION__", "") for k, v in pairs}))
    if not parts:
        raise InputError("It is a folder with no Parquet files.")
    # part.2 comes before part.10.
    return sorted(parts, key=lambda part: re.sub(r"\d+", lambda n: n[0].zfill(20), str(part[0])))


@contextlib.contextmanager
def open_source(path: Path, options: ReadOptions, plugins: Sequence[object]) -> Iterator[Source]:
    with contextlib.ExitStack() as stack:
        if path == STANDARD_INPUT:
            file = _saved_input(sys.stdin.buffer)
        elif stat.S_ISREG(path.stat().st_mode):
            file = stack.enter_context(path.open("rb"))
        else:
            raise InputError("It is a stream. Save it, or pipe it in and give - as the file.")
        yield _read(_unpacked(file, stack), path.name, options, plugins)


@functools.lru_cache(maxsize=1)
def _saved_input(stream: IO[bytes]) -> IO[bytes]:
    """Standard input comes only once, and a file may have to be read again."""
    return _copy(stream, sys.maxsize)


def _copy(stream: IO[bytes], limit: int) -> IO[bytes]:
    with contextlib.ExitStack() as unless_done:
        copy = unless_done.enter_context(tempfile.TemporaryFile())
        while data := stream.read(1 << 20):
            if copy.tell() + len(data) > limit:
                raise InputError(
                    f"It unpacks to more than {limit:,} bytes, the limit for a file of its size. "
                    "Unpack it first."
                )
            with temporary_space():
                copy.write(data)
        unless_done.pop_all()
    return copy


def _start(file: IO[bytes]) -> bytes:
    file.seek(0)
    start = file.read(_START_BYTES)
    file.seek(0)
    return start


def _unpacked(file: IO[bytes], stack: contextlib.ExitStack) -> IO[bytes]:
    limit = max(MAX_UNPACKED_BYTES, MAX_UNPACKED_RATIO * file.seek(0, io.SEEK_END))
    start = _start(file)
    module = next((name for magic, name in _COMPRESSIONS.items() if re.match(magic, start)), None)
    if not (module or start.startswith(b"PK\x03\x04")):
        return file
    try:
        packed = importlib.import_module(module).open(file) if module else _zipped_table(file)
        if packed is None:
            return file
        with packed:
            return stack.enter_context(_copy(packed, limit))
    except InputError:
        raise
    except Exception as error:  # Each format has its own errors for a damaged file.
        raise InputError(f"It is compressed, but cannot be unpacked: {error}") from None


def _zipped_table(file: IO[bytes]) -> IO[bytes] | None:
    """An archive's one table. None for a workbook, which is an archive too."""
    import zipfile

    if not zipfile.is_zipfile(file):
        return None
    archive = zipfile.ZipFile(file)
    if {"[Content_Types].xml", "mimetype"} & set(archive.namelist()):
        return None
    names = [name for name in archive.namelist() if not _NO_TABLE.search(name)]
    if len(names) != 1:
        raise InputError(
            f"An archive must hold one table, and it holds {listed(archive.namelist())}. "
            "Unpack it first."
        )
    return archive.open(names[0])


def _read(file: IO[bytes], name: str, options: ReadOptions, plugins: Sequence[object]) -> Source:
    """Other packages' readers come last, so that they only get files that would be refused."""
    start = _start(file)

    def first(readers: Iterable[object]) -> Source | None:
        for reader in map(Plugin, readers):
            file.seek(0)
            source = reader.call("read_file", file=file, start=start, name=name, options=options)
            if isinstance(source, Source) and isinstance(source.batches, Iterable):
                return source
            if source is not None:
                raise InputError(
                    f"{reader.name}.read_file must return a Source with a list of batches, or None."
                )
        return None

    if source := first([registry.create(options.reader)] if options.reader else plugins):
        return source
    if options.reader:
        raise InputError(f"The plugin {options.reader!r} does not read it.")
    try:
        if _BINARY.search(start) and (source := first(_readers(built_in=True))):
            return source
        if options.sheet is not None:
            raise InputError("It is not a workbook, so --sheet does not apply.")
        if start[257:262] == b"ustar" or start.startswith(b"\x28\xb5\x2f\xfd"):
            raise InputError("It is a tar or Zstandard archive. Unpack it first.")
        if re.match(rb'\s*(\[\s*)?\{\s*"|\s*<(\?xml|!doctype|html)', start, re.IGNORECASE):
            raise InputError("It holds JSON, XML or a web page. Save the table as CSV.")
        file.seek(0)
        return read_delimited(file, options)
    except InputError:
        if source := first(_readers(built_in=False)):
            return source
        raise


def _readers(built_in: bool) -> Iterator[object]:
    """Readers are known by their names, so that no other plugin is imported."""
    for entry in registry.installed():
        if entry.name.endswith("_reader") and (registry.package_of(entry) == "gradfit") == built_in:
            # A broken plugin must not hide why a file was refused. --reader names its fault.
            with contextlib.suppress(InputError):
                yield registry.create(entry.name)
