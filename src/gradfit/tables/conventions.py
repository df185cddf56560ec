"""The two ways to read a number or a date, and the evidence for each."""

from collections.abc import Mapping
from typing import NamedTuple, Self

from gradfit.tables.cells import Example, Tally
from gradfit.tables.options import ReadOptions
from gradfit.tables.spellings import CellType


class _Conventions(NamedTuple):
    """The two ways to read numbers, or dates, and the option that picks one."""

    option: str
    choices: tuple[str, str]
    meanings: tuple[str, str]


CONVENTIONS: dict[CellType, _Conventions] = {
    "number": _Conventions("--decimal", (".", ","), ("a decimal point", "a decimal comma")),
    "date": _Conventions("--date-order", ("dmy", "mdy"), ("the day first", "the month first")),
}


def given_convention(options: ReadOptions, cell_type: CellType) -> str | None:
    return options.decimal if cell_type == "number" else options.date_order


def proofs(tally: Tally) -> dict[int, Example]:
    """For each convention, a cell that the other cannot read."""
    return {way: tally.examples[way] for way in (0, 1) if way in tally.examples}


class Hints(NamedTuple):
    """Evidence for choosing a convention when a column's own cells are ambiguous.

    Attributes:
        shown: The conventions that other columns prove.
        changed: Those in `shown` that differ from the same column's entry in `expected`.
        decimal: The mark that is usual in this kind of file.
        expected: Each column's convention in related data, such as the training file.
        all_expected: The set of all conventions in `expected`.
    """

    shown: set[str]
    changed: set[str]
    decimal: str | None
    expected: Mapping[str, str]
    all_expected: set[str]

    @classmethod
    def of(cls, shown: Mapping[str, str], expected: Mapping[str, str], decimal: str | None) -> Self:
        """From the convention that each column proves, and the one that it had in related data."""
        changed = {way for name, way in shown.items() if expected.get(name) != way}
        return cls(set(shown.values()), changed, decimal, expected, set(expected.values()))

    def likely(self, name: str, cell_type: CellType) -> str | None:
        """The convention that the hints agree on, if they do."""
        ways, own = set(CONVENTIONS[cell_type].choices), self.expected.get(name)
        if self.shown & ways:
            ways &= {own, *self.changed} if own in ways else self.shown
        else:
            ways &= {self.decimal, *([own] if own in ways else self.all_expected)}
            if "," in self.shown - self.all_expected:  # another locale, where the day comes first
                ways -= {"mdy"}
        return min(ways) if len(ways) == 1 else None
