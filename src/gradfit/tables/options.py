"""What a user can say about a file, where its content does not settle it."""

import io
from collections.abc import Iterable, Mapping
from typing import Any, Literal

import attrs

from gradfit.core.errors import InputError

# Such an option is set by gradfit itself, and has no flag or spec key.
_INTERNAL = {"kind": "internal"}
_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}


def _separator(given: str | None) -> str | None:
    return _SEPARATOR_NAMES.get(given, given) if isinstance(given, str) else given


def _words(given: Any) -> tuple[str, ...]:
    several = isinstance(given, Iterable) and not isinstance(given, str)
    return tuple(str(word).strip() for word in (given if several else [given]) if word is not None)


@attrs.frozen(kw_only=True)
class ReadOptions:
    """How to read a file. Whatever is left out is worked out from its content.

    Attributes:
        separator: One character, or "tab", or "space" for any run of spaces and tabs.
        decimal: The decimal mark, "." or ",".
        date_order: "dmy" or "mdy", for dates such as 01/02/2024.
        encoding: The name of a Python codec.
        header: Whether the first row holds the column names.
        skip_rows: How many lines to pass over at the top.
        sheet: A workbook's sheet, by name or by number from 1.
        missing_values: More codes for a missing cell. A number matches however it is spelt.
        text: Columns to keep as text, whatever they look like. Absent names are ignored.
        labels: Those of `text` in which a word such as NA is still read as missing.
        totals: Whether to keep or skip rows that look like totals.
        reader: The name of the plugin that is to read the file.
        kept_words: For each column's name, words that are never read as missing, such as NA.
        verbatim: For rows to predict. Totals and rows of empty cells stay, `text` columns stay
            as typed, and digits with leading zeros are numbers.
        expected: For each column that held numbers or dates in related data, their decimal mark
            or date order, which is used if this shows none.
    """

    separator: str | None = attrs.field(default=None, converter=_separator)
    decimal: str | None = None
    date_order: str | None = None
    encoding: str | None = None
    header: bool | None = None
    skip_rows: int = 0
    sheet: str | int | None = None
    missing_values: tuple[str, ...] = attrs.field(default=(), converter=_words)
    totals: Literal["keep", "skip"] | None = None
    reader: str | None = None
    text: tuple[str, ...] = attrs.field(default=(), converter=_words, metadata=_INTERNAL)
    labels: tuple[str, ...] = attrs.field(default=(), converter=_words, metadata=_INTERNAL)
    kept_words: Mapping[str, tuple[str, ...]] = attrs.field(factory=dict, metadata=_INTERNAL)
    verbatim: bool = attrs.field(default=False, metadata=_INTERNAL)
    expected: Mapping[str, str | None] = attrs.field(factory=dict, metadata=_INTERNAL)

    def __attrs_post_init__(self) -> None:
        checks = {
            "separator": (_can_separate(self.separator), "one punctuation mark, tab or space"),
            "decimal": (self.decimal in (None, ".", ","), "'.' or ','"),
            "date_order": (self.date_order in (None, "dmy", "mdy"), "dmy or mdy"),
            "encoding": (_is_encoding(self.encoding), "a text encoding, such as utf-8 or cp1251"),
            "header": (isinstance(self.header, bool | None), "true or false"),
            "skip_rows": (type(self.skip_rows) is int and self.skip_rows >= 0, "0 or more lines"),
            "sheet": (self.sheet is None or type(self.sheet) in (str, int), "a name or a number"),
            "totals": (self.totals in (None, "keep", "skip"), "keep or skip"),
            "reader": (isinstance(self.reader, str | None), "a plugin's name"),
        }
        for name, (valid, wanted) in checks.items():
            if not valid:
                option = "--" + name.replace("_", "-")
                raise InputError(f"{option} must be {wanted}, not {getattr(self, name)!r}.")


def _can_separate(mark: object) -> bool:
    if not isinstance(mark, str):
        return mark is None
    return len(mark) == 1 and mark.isascii() and not mark.isalnum() and mark not in '"\r\n\0'


def _is_encoding(name: str | None) -> bool:
    try:
        io.TextIOWrapper(io.BytesIO(), "utf-8" if name is None else name)
    except (LookupError, TypeError, ValueError):
        return False
    return True
