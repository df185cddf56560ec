"""Results as text, HTML, JSON and data frames. Any plugin may use its ways to write them."""

import html
import math
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import attrs
import numpy as np

from gradfit.core.errors import did_you_mean

__all__ = ["aligned", "first_few", "number", "visible"]

# A header and the rows under it.
Cells = tuple[list[str], list[list[str]]]

# A longer table prints only its two ends.
MAX_PRINTED_ROWS = 100
_HEADERS = {"standard_error": "std. error", "p_value": "p-value", "aic": "AIC", "bic": "BIC"}


class Printable:
    """What prints as a heading, tables and notes. Subclasses provide `sections`."""

    __slots__ = ()

    def sections(self) -> tuple[str, list[Cells], Sequence[str]]:
        """The heading, the tables, whose headers may be empty, and the notes."""
        raise NotImplementedError

    def __repr__(self) -> str:
        heading, tables, notes = self.sections()
        bodies = [aligned([header, *rows] if header else rows) for header, rows in tables]
        parts = [[visible(heading)], *bodies, [visible(note) for note in notes]]
        return "\n\n".join("\n".join(lines) for lines in parts if any(lines))

    def _repr_html_(self) -> str:
        def tagged(tag: str, texts: Sequence[str]) -> str:
            return "".join(f"<{tag}>{html.escape(visible(text))}</{tag}>" for text in texts)

        def table(header: list[str], rows: list[list[str]]) -> str:
            body = "".join(f"<tr>{tagged('th', r[:1])}{tagged('td', r[1:])}</tr>" for r in rows)
            head = f"<thead><tr>{tagged('th', header)}</tr></thead>" if header else ""
            return f"<table>{head}<tbody>{body}</tbody></table>"

        heading, tables, notes = self.sections()
        parts = [tagged("p", [heading]), *(table(*cells) for cells in tables), tagged("p", notes)]
        # The classes keep notebooks from reading a "$" in a name as mathematics.
        return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'


@attrs.frozen(eq=False, repr=False)
class ResultTable(Printable):
    """Named rows of numbers. `table[name]` is one row, and each column is an attribute.

    Attributes:
        columns: Each column's values, in the order of `names`. NaN stands for no value.
        overall: Other attributes, which describe the whole table and hide columns of their name.
    """

    heading: str
    names: Sequence[Any]
    columns: Mapping[str, Any]
    notes: Sequence[str] = ()
    overall: Mapping[str, Any] = attrs.Factory(dict)

    @classmethod
    def of_row(
        cls, heading: str, name: Any, values: Mapping[str, Any], notes: Sequence[str] = ()
    ) -> "ResultTable":
        """A table of one row, whose attributes are single numbers."""
        return cls(heading, [name], {key: [value] for key, value in values.items()}, notes, values)

    def __getattr__(self, name: str) -> Any:
        if not name.startswith("_") and name not in self.__slots__:
            if name in self.overall:
                return self.overall[name]
            if name in self.columns:
                return np.asarray(self.columns[name])
        raise AttributeError(f"The table has no column {name!r}.")

    def __getitem__(self, name: Any) -> "ResultTable":
        if name not in self.names:
            hint = did_you_mean(str(name), map(str, self.names))
            raise KeyError(f"The table has no row {name!r}.{hint}")
        at = list(self.names).index(name)
        values = {key: float(column[at]) for key, column in self.columns.items()}
        return self.of_row(self.heading, name, values, self.notes)

    def __iter__(self) -> Iterator[Any]:
        return iter(self.names)

    def __len__(self) -> int:
        return len(self.names)

    def to_frame(self) -> Any:
        """As a pandas frame."""
        import pandas

        return pandas.DataFrame(dict(self.columns), index=self.names)

    def table(self, rows: slice = slice(None)) -> Cells:
        """The header and the rows, as text. Names are not escaped."""
        header = ["", *[_HEADERS.get(key, key.replace("_", " ")) for key in self.columns]]
        columns = [
            map(p_value if key == "p_value" else number, column[rows])
            for key, column in self.columns.items()
        ]
        return header, list(map(list, zip(map(str, self.names[rows]), *columns, strict=True)))

    def sections(self) -> tuple[str, list[Cells], Sequence[str]]:
        if len(self) <= MAX_PRINTED_ROWS:
            return self.heading, [self.table()], self.notes
        (header, first), (_, last) = self.table(slice(5)), self.table(slice(-5, None))
        rows, note = two_ends(first, last, len(self))
        return self.heading, [(header, rows)], [note, *self.notes]


def two_ends(
    first: list[list[str]], last: list[list[str]], count: int
) -> tuple[list[list[str]], str]:
    """The rows that stand for a table too long to print, and the note that says so."""
    note = f"There are {count:,} rows, and to_frame() has them all."
    return [*first, ["..."] * len(first[0]), *last], note


def number(value: float | None, digits: int = 6) -> str:
    """To so many significant digits, and empty if there is no value."""
    return "" if value is None or value != value else f"{value + 0.0:.{digits}g}"


def p_value(value: float | None) -> str:
    return "<1e-300" if value == 0 else number(value, 3)


def first_few(words: Iterable[object], most: int = 12, total: int = 0) -> str:
    """Such as "a, b and 3 more". With their `total`, only the first words need be given."""
    every = list(words)
    more = (total or len(every)) - most
    return ", ".join(map(str, every[:most])) + f" and {more:,} more" * (more > 0)


def as_json_data(value: Any, digits: int = 17) -> Any:
    """Plain lists and dicts. JSON has no NaN or infinity, so they become None."""
    if isinstance(value, dict):
        return {key: as_json_data(part, digits) for key, part in value.items()}
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, list | tuple):
        return [as_json_data(part, digits) for part in value]
    if isinstance(value, float):
        return float(f"{value:.{digits}g}") if math.isfinite(value) else None
    return value


def render_page(package: str, **values: Any) -> str:
    """A package's `page.html`, filled in with values that are escaped."""
    import jinja2

    pages = jinja2.Environment(
        loader=jinja2.PackageLoader(package, "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return pages.get_template("page.html").render(values)


def visible(text: str) -> str:
    """Control characters in a name could move the cursor or reorder the line."""
    if text.isprintable():
        return text
    hidden = ("Cc", "Cf", "Cs", "Zl", "Zp")
    return "".join(ascii(c)[1:-1] if unicodedata.category(c) in hidden else c for c in text)


def aligned(rows: Sequence[Sequence[str]]) -> list[str]:
    """The first column to the left, and the others to the right."""
    columns = []
    for at, column in enumerate(zip(*rows, strict=True)):
        cells = list(map(visible, column))
        widths = list(map(len if "".join(cells).isascii() else _width_on_screen, cells))
        pad, widest = str.rjust if at else str.ljust, max(widths)
        columns.append([pad(c, widest + len(c) - w) for c, w in zip(cells, widths, strict=True)])
    return ["  ".join(line).rstrip() for line in zip(*columns, strict=True)]


def _width_on_screen(text: str) -> int:
    """Latin letters and signs take one cell each, but others may take two, or none."""
    if max(text, default="") < "\u0300":
        return len(text)
    from rich.cells import cell_len

    return cell_len(text)
