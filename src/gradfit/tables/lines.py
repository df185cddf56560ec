"""A text file's bytes as whole lines of UTF-8, whatever its encoding and line endings."""

import codecs
import io
import re
from typing import IO

import numpy as np

from gradfit.core.errors import InputError

MAX_LINE = 1_000_000
_ENCODING_SAMPLE = 4_000_000
_ENCODINGS = ("utf-8", "utf-16", "utf-16-le", "utf-16-be", "gb18030", "cp1252")
# Most binary files are valid UTF-16, but text has none of these characters.
_CONTROL = re.compile(r"[\x01-\x08\x0e-\x19]|\x00[^\x00]")


def detect_encoding(file: IO[bytes]) -> str:
    sample = file.read(_ENCODING_SAMPLE)
    file.seek(0)
    wide = b"\0" in sample[:4096]
    try:
        if not wide:
            if not sample.isascii():
                codecs.utf_8_decode(sample, "strict", len(sample) < _ENCODING_SAMPLE)
            return "utf-8"
    except UnicodeDecodeError:
        # Digits would swamp the detector, so give it only the distinct non-ASCII words.
        words = dict.fromkeys(re.findall(rb"[@-~\x80-\xff]+", sample))
        sample = b" ".join(word for word in words if not word.isascii())
    import chardet

    encoding: str | None = chardet.detect(sample, include_encodings=_ENCODINGS)["encoding"]
    if encoding is None or (
        "16" in encoding and _CONTROL.search(sample.decode(encoding, "ignore"))
    ):
        raise InputError("It is not text or a known format. If it is text, give its --encoding.")
    return encoding


def count_lines(data: bytes) -> int:
    return int(np.count_nonzero(np.frombuffer(data, np.uint8) == ord("\n")))


class Lines:
    """Reads a file from its start. Every line that it gives ends in LF or CRLF."""

    def __init__(self, file: IO[bytes], encoding: str) -> None:
        self._file, self._encoding, self.size = file, encoding, file.seek(0, io.SEEK_END)
        self._decoder = codecs.getincrementaldecoder(encoding)()
        self._is_utf8 = codecs.lookup(encoding).name == "utf-8"
        self._rest, self._count = b"", 0
        file.seek(0)

    @property
    def done(self) -> float:
        return self._file.tell() / self.size

    def read(self, size: int) -> bytes:
        """The next whole lines, about `size` bytes in all. Empty at the end of the file."""
        while True:
            # A read that ends with a line is passed on without being copied.
            start = self._file.tell()
            self._file.seek(min(start + size, self.size))
            stop = self._file.tell() + len(self._file.readline(min(size, MAX_LINE)))
            self._file.seek(start)
            raw = self._file.read(stop - start)
            ended = self._file.tell() >= self.size
            data = self._rest + self._as_utf8(raw, ended)
            # A last CR may be the first half of a CRLF.
            cut = len(data) if ended else data.rfind(b"\n") + 1 or data.rfind(b"\r", 0, -1) + 1
            data, self._rest = data[:cut], data[cut:]
            if len(self._rest) > MAX_LINE:
                check_length(self._rest, self._count + count_lines(data))
            if data or ended:
                break
        data = data if self._count else data.removeprefix(codecs.BOM_UTF8)
        data = data.replace(b"\0", b"") if b"\0" in data else data
        if ended and (data := data.removesuffix(b"\x1a")) and not data.endswith(b"\n"):
            data += b"\n"
        if b"\r" in data:
            codes = np.frombuffer(data + b" ", np.uint8)
            if (codes[np.flatnonzero(codes == ord("\r")) + 1] != ord("\n")).any():
                data = re.sub(rb"\r(?!\n)", b"\n", data)
        self._count += count_lines(data)
        return data

    def _as_utf8(self, raw: bytes, ended: bool) -> bytes:
        if self._is_utf8 and raw.isascii() and not self._decoder.getstate()[0]:
            return raw
        try:
            return self._decoder.decode(raw, ended).encode()
        except UnicodeError as error:
            line = self._count + raw.count(b"\n", 0, getattr(error, "start", 0)) + 1
            raise InputError(
                f"Line {line} is not {self._encoding} text. "
                "Name the right encoding with --encoding, such as cp1252."
            ) from None


def check_length(line: bytes, lines_before: int) -> None:
    if len(line) > MAX_LINE:
        raise InputError(f"Line {lines_before + 1} is longer than {MAX_LINE:,} bytes.")
