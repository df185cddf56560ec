"""Inferring each column's type from its profile, and converting its cells to that type."""

import itertools
import re
from collections.abc import Callable, Collection, Mapping
from typing import Any, NamedTuple

import attrs
import numpy as np
from numpy.typing import NDArray

from gradfit.tables import spellings
from gradfit.tables.cells import CHARACTERS_PER_LEVEL, FEW, Cells, Example, Profile, Tally
from gradfit.tables.conventions import CONVENTIONS, Hints, given_convention, proofs
from gradfit.tables.kinds import is_padded, kind_of, value_type
from gradfit.tables.names import listed, matching_columns, quoted
from gradfit.tables.options import ReadOptions
from gradfit.tables.spellings import FLAGS, ZONED, CellType, are_flags, flag_value
from gradfit.tables.table import Column, Kind

_CODE = re.compile("[A-Z]{2,5}")
_MONTH = re.compile(r"(?:0?[1-9]|1[0-2])\.(?:19|20)\d\d")
_PACKED_DATE = re.compile(r"(?:19|20)\d\d(?:0[1-9]|1[0-2])(?:0[1-9]|[12]\d|3[01])(?:\.0)?")


@attrs.frozen(eq=False)
class ColumnType:
    """A column, and how to turn any part of it into the column's values.

    Attributes:
        meanings: The value of each word of a flag or of text. For free text, the missing words.
        needs_words: Whether a part stored as parsed values must be read again as text.
    """

    column: Column
    convention: int = 0
    meanings: Mapping[str, Any] = attrs.Factory(dict)
    needs_words: bool = False

    def convert(self, cells: Cells) -> NDArray[Any]:
        column, (values, words, readings) = self.column, cells
        if words is None and column.kind != "text":
            return values
        if words is None:  # a part that is all missing
            values, texts = np.zeros(len(values), np.intp), [""]
        elif column.kind in ("number", "date"):
            gaps = np.full(len(words), np.nan)
            return (gaps if readings is None else readings[self.convention]).take(values)
        else:
            texts = words.to_pylist()
        if column.free_text:
            return np.array([*map(self.meanings.get, texts, texts)], object).take(values)
        absent, dtype = (-1, np.int32) if column.kind == "text" else (np.nan, np.float64)
        table = np.fromiter(map(self.meanings.get, texts, itertools.repeat(absent)), dtype)
        size = int(values.max(initial=0)) + 1
        in_order = column.kind == "text" and np.array_equal(table[:size], np.arange(size))
        return values if in_order and values.itemsize <= 4 else table[values]


def declared_text(options: ReadOptions, names: Collection[str]) -> set[str]:
    """The columns that the user says are categories."""
    wanted = (*options.text, *options.kept_words)
    return {match for name in wanted for match in matching_columns(name, names)}


def infer_types(
    profiles: Mapping[str, Profile],
    options: ReadOptions,
    locate: Callable[[int], str] = "row {}".format,
    usual_decimal: str | None = ".",
) -> dict[str, ColumnType]:
    """The type of each column. Other columns resolve ambiguities such as the decimal mark."""
    declared = declared_text(options, profiles)
    declared |= {name for name, profile in profiles.items() if profile.orders}
    kinds = {n: "text" if n in declared else kind_of(p, options) for n, p in profiles.items()}
    shown: dict[str, str] = {}
    missing_words: set[str] = set()
    for name, profile in profiles.items():
        if (kind := kinds[name]) in ("number", "date") and kind in profile.tallies:
            missing_words.update(profile.missing_words)
            tally = profile.tallies[kind]
            if len(only := proofs(tally)) == 1 and not _are_months(tally):
                shown[name] = CONVENTIONS[kind].choices[min(only)]
    # `expected` records a decimal point as None. It matters only if other columns had commas.
    point = "." if "," in options.expected.values() else None
    expected = _by_column({name: way or point for name, way in options.expected.items()}, profiles)
    hints = Hints.of(shown, expected, usual_decimal)
    kept = _by_column(options.kept_words, profiles)
    dates = (profile.tallies["date"] for profile in profiles.values() if "date" in profile.tallies)
    dotted_mdy = any("dotted 1" in tally.examples for tally in dates)
    table = _Context(options, locate, hints, missing_words, declared, kept, dotted_mdy)
    return {name: _Inference(name, kinds[name], p, table).run() for name, p in profiles.items()}


def _are_months(tally: Tally) -> bool:
    """Whether numbers are all like 01.2024. With one whole part, they may be rates like 1.2024."""
    months = {word.partition(".")[0] for word in tally.spellings}
    varied = len(months) > 2 or any(month.startswith("0") for month in months)
    return varied and all(map(_MONTH.fullmatch, tally.spellings))


def _by_column(given: Mapping[str, Any], names: Collection[str]) -> dict[str, Any]:
    return {n: value for key, value in given.items() if value for n in matching_columns(key, names)}


class _Context(NamedTuple):
    """What the options and the table's columns of numbers and dates say about every column."""

    options: ReadOptions
    locate: Callable[[int], str]
    hints: Hints
    missing_words: set[str]
    declared: set[str]
    kept_words: Mapping[str, tuple[str, ...]]
    dotted_mdy: bool  # whether any date with points has the month first


@attrs.define
class _Inference:
    """Works out one column of a known kind, with its notes and faults."""

    name: str
    kind: Kind
    profile: Profile
    table: _Context
    _notes: list[str] = attrs.Factory(list)
    _faults: list[str] = attrs.Factory(list)
    _convention: int = 0
    _guessed: str | None = None
    _meanings: dict[str, Any] = attrs.Factory(dict)

    def run(self) -> ColumnType:
        profile = self.profile
        if profile.fault:
            self._faults.append(f"{self.name!r} holds {profile.fault}.")
        if self.name not in self.table.declared:
            self._check_cell_types()
        fields = {"text": self._text, "flag": self._flags}.get(self.kind, self._values)()
        needs_words = bool(profile.parsed - {self.kind} or profile.assumed - {self._convention})
        if needs_words := needs_words and not profile.fault:
            found = " and ".join(sorted({self.kind, *profile.parsed}))
            self._faults.append(f"{self.name!r} holds {found} values in different parts.")
        fault = self._faults[0] if self._faults else None
        column = Column(self.name, self.kind, notes=tuple(self._notes), fault=fault, **fields)
        return ColumnType(column, self._convention, self._meanings, needs_words)

    def _at(self, example: Example) -> str:
        return f"{quoted(example.text)} on {self.table.locate(example.row)}"

    def _fault(self, text: str) -> None:
        self._faults.append(f"Column {self.name!r} {text}")

    def _note(self, text: str) -> None:
        self._notes.append(f"In {self.name!r}, {text}.")

    def _check_cell_types(self) -> None:
        tallies = self.profile.tallies
        if is_padded(self.profile, self.table.options) and self.kind == "text":
            example = self._at(tallies["number"].examples["padded"])
            self._notes.append(f"{self.name!r} holds codes such as {example}, not amounts.")
        elif len(tallies) > 1 and (cell_type := value_type(self.profile)):
            others = [tally for other, tally in tallies.items() if other != cell_type]
            count, first = sum(t.count for t in others), min(t.examples["any"] for t in others)
            self._fault(
                f"holds {cell_type}s, but also {self._at(first)}"
                + (f" and {count - 1:,} more that are not" if count > 1 else "")
                + ". Correct it, mark it as missing with --missing-values, or read the column as "
                "categories with --categorical."
            )

    def _is_customary(self, word: str) -> bool:
        """Whether a word is a conventional missing marker, such as NA: not empty or declared."""
        declared = self.table.options.missing_values
        return bool(word) and word not in declared and spellings.is_missing_word(word)

    def _note_missing(self, words: Collection[str], advice: str = "") -> None:
        if assumed := sorted(filter(self._is_customary, words)):
            self._note(f"{listed(assumed)} is read as missing{advice}")

    def _note_packed_dates(self, tally: Tally) -> None:
        firsts = [*tally.spellings, *(example.text for example in tally.examples.values())]
        if firsts and all(map(_PACKED_DATE.fullmatch, firsts)):
            self._note(
                f"{firsts[0].removesuffix('.0')} is read as a plain number, with a leap at the end "
                "of each month; if it is a date, write it as year-month-day"
            )

    def _check_numbers(self, tally: Tally) -> None:
        """Refuse numbers that are likely to mean something else."""
        if _are_months(tally) and not self.table.options.decimal:
            self._fault(
                f"has {self._at(tally.examples['any'])}, which looks like a month and a year. "
                "Give --decimal '.' if it is a number, or else write it as 2024-01."
            )
        dashes = sorted(filter(self._is_customary, self.profile.missing_words.keys() & {*"-–—"}))
        if dashes and "bracketed" in tally.examples:
            self._fault(
                f"has {self._at(tally.examples['bracketed'])}, as accounts do, so {dashes[0]!r} "
                "may mean 0. Write 0 there, or mark it as missing with --missing-values."
            )

    def _values(self) -> dict[str, Any]:
        cell_type: CellType = "date" if self.kind == "date" else "number"
        tally = self.profile.tallies.get(cell_type) or Tally()
        self._convention = self._choose_convention(cell_type, tally)
        unit = self._unit(cell_type, tally)
        self._note_missing(self.profile.missing_words)
        self._note_packed_dates(tally)
        self._check_numbers(tally)
        shown = given_convention(self.table.options, cell_type)
        shown = shown or self.table.hints.likely(self.name, cell_type)
        if proofs(tally):
            shown = CONVENTIONS[cell_type].choices[self._convention]
        return {
            "missing": self.profile.missing_words.total() + self.profile.coded[self._convention],
            # Workbooks and Parquet always have decimal points, so a point is no evidence of locale.
            "convention": None if shown == "." else shown,
            "guessed": self._guessed,
            "unit": unit,
            "zoned": ZONED in tally.units and cell_type == "date",
        }

    def _choose_convention(self, cell_type: CellType, tally: Tally) -> int:
        (option, choices, meanings), only = CONVENTIONS[cell_type], proofs(tally)
        if given := given_convention(self.table.options, cell_type):
            chosen = choices.index(given)
            if against := only.get(1 - chosen):
                self._fault(
                    f"has {self._at(against)}, which cannot be read with {meanings[chosen]} as "
                    f"{option} {given!r} asks."
                )
            return chosen
        if len(only) == 2:
            self._fault(
                f"has {self._at(only[0])} with {meanings[0]}, but {self._at(only[1])} with "
                f"{meanings[1]}. Write them all one way."
            )
        elif cell_type == "number" and 1 in only:
            hints, few = self.table.hints, len(tally.spellings) <= FEW
            if "." in hints.shown or (few and hints.decimal == "."):
                self._note(
                    f"{self._at(only[1])} is read with a decimal comma, though "
                    f"{'other columns' if '.' in hints.shown else 'such files usually'} have "
                    "points; --categorical reads it as a list of codes"
                )
        if only or not (ambiguous := tally.examples.get("ambiguous")):
            return min(only, default=0)
        if usual := self.table.hints.likely(self.name, cell_type):
            if usual != self.table.hints.decimal or "," in ambiguous.text:
                self._note(
                    f"{self._at(ambiguous)} is read as in a file with "
                    f"{meanings[choices.index(usual)]}; {option} says otherwise"
                )
            self._guessed = None if self.table.options.expected else usual
            return choices.index(usual)
        self._fault(
            f"has {self._at(ambiguous)}, which reads differently with {meanings[0]} and with "
            f"{meanings[1]}, and the file does not show which is meant. Give {option} "
            f"{choices[0]!r} or {option} {choices[1]!r}."
        )
        return 0

    def _unit(self, cell_type: CellType, tally: Tally) -> str:
        if cell_type == "date":
            self._check_dates(tally)
        # An amount is often typed without its currency sign, or "1 year" beside "2 years".
        units = {unit.removesuffix("s") or unit: example for unit, example in tally.units.items()}
        if len(units) == 2 and any(map(spellings.is_currency, units)):
            units.pop("", None)
        unit = max(tally.units.keys() - {ZONED}, default="")
        if cell_type == "number" and len(units) > 1:
            first, second = sorted(units.values())[:2]
            self._fault(
                f"mixes units: {self._at(first)} and {self._at(second)}. Write them all one way, "
                "or read the column as categories with --categorical."
            )
        elif unit:
            self._note(
                spellings.UNIT_MEANINGS.get(unit, f"numbers are read without their {unit!r}")
            )
        return unit

    def _check_dates(self, tally: Tally) -> None:
        dotted, given = tally.examples.get("dotted ambiguous"), self.table.options.date_order
        if dotted and self._convention and not (given or self.table.dotted_mdy):
            self._fault(
                f"has {self._at(dotted)}. Dates with points usually have the day first, but "
                "others here or in the fit have the month first. Give --date-order if all have "
                "the same order, or else write them as year-month-day."
            )
        if ZONED in tally.units and len(tally.units) > 1:
            plain = min(example for unit, example in tally.units.items() if unit != ZONED)
            self._fault(
                f"has {self._at(tally.units[ZONED])} with a time zone, but {self._at(plain)} "
                "without one. Write them all one way."
            )
        if "yy" in tally.units and {"before 2000", "from 2040"} <= tally.examples.keys():
            self._fault(
                "has two-digit years on both sides of 68, so it does not show their century. "
                "Write the years with four digits."
            )

    def _flags(self) -> dict[str, Any]:
        counts = self.profile.tallies["word"].spellings
        commonest = {flag_value(w): w for w in sorted(counts, key=lambda w: (counts[w], w))}
        pair = next(p for p in spellings.FLAG_PAIRS if next(iter(counts)).lower() in p)
        self._note_missing(self.profile.missing_words)
        self._meanings = {word: flag_value(word) for word in counts}
        return {
            "levels": (commonest.get(0, pair[0]), commonest.get(1, pair[1])),
            "missing": self.profile.missing_words.total(),
            "labels": self.profile.labels,
        }

    def _text(self) -> dict[str, Any]:
        profile = self.profile
        as_typed = self.name in self.table.declared and self.table.options.verbatim
        absent = {""} if as_typed else self._missing_in_text()
        missing = sum(profile.missing_words[word] for word in absent)
        if profile.levels is None:
            self._fault(
                "has too many different values to be categories: the limit is "
                f"{profile.most_levels:,}, or {profile.most_levels * CHARACTERS_PER_LEVEL:,} "
                "characters in all."
            )
            self._meanings = dict.fromkeys(absent, "")
            return {"missing": missing, "free_text": True}
        order = profile.order()
        ordered = dict.fromkeys(order) | profile.levels
        words = [word for word in ordered if word in profile.levels and word not in absent]
        # Yes and yes are one level, as they are in a flag.
        answers = [] if as_typed else [w for w in words if w.lower() in FLAGS and len(w) > 1]
        firsts = {word.lower(): word for word in reversed(answers)}
        repeats = {word: firsts[word.lower()] for word in answers if firsts[word.lower()] != word}
        levels = tuple(itertools.filterfalse(repeats.__contains__, words))
        self._meanings = dict(zip(levels, itertools.count()))
        self._meanings |= {word: self._meanings[first] for word, first in repeats.items()}
        return {
            "levels": levels,
            "missing": missing,
            "labels": profile.labels,
            "ordered": bool(order),
            "stored_levels": bool(profile.orders),
            "missing_words": frozenset(filter(self._is_customary, absent)),
        }

    def _missing_in_text(self) -> set[str]:
        """Which of the words that can mean "missing" do so here, and are not categories."""
        profile, table = self.profile, self.table
        words = profile.tallies.get("word", Tally()).spellings
        only_values = bool(profile.tallies) and len(words) <= FEW and are_flags(words)
        among_codes = bool(words) and not only_values and all(map(_CODE.fullmatch, words))
        is_label = any(matching_columns(name, [self.name]) for name in table.options.labels)

        def is_missing(word: str) -> bool:
            if not self._is_customary(word):
                return True
            if (word == "NA" and among_codes) or any(word in each for each in profile.orders):
                return False
            plain = spellings.is_plainly_missing(word)
            likely = plain and (only_values or is_label or self.name not in table.declared)
            return likely or word in table.missing_words

        listed_levels = set(table.kept_words.get(self.name, ())) - {""}
        candidates = profile.missing_words.keys() - listed_levels
        absent = set(filter(is_missing, candidates))
        if (absent - {""}) & table.missing_words:
            self._note_missing(absent, ", as in the columns of numbers")
        else:
            self._note_missing(absent, "" if only_values else "; --levels keeps it as a category")
        if kept := sorted(candidates - absent):
            self._note(
                f"{listed(kept)} is kept as a category; --missing-values marks it as missing"
            )
        return absent
