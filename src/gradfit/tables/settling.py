"""Deciding what each column is from the whole file's evidence, and converting it."""

import re
from collections import Counter
from collections.abc import Callable, Collection
from typing import Any

import attrs
import numpy as np
from numpy.typing import NDArray

from gradfit.tables import spellings
from gradfit.tables.names import listed, quoted
from gradfit.tables.options import ReadOptions
from gradfit.tables.spellings import Look, flag_value
from gradfit.tables.survey import FEW, Example, Sightings, Strings, Survey, numeric_codes
from gradfit.tables.table import Column, Kind

MAX_LEVELS = 50_000
_MAX_LEVEL_CHARACTERS = 8_000_000
_STRAY_SPELLINGS = 5
_DAY_OF_2000, _DAY_OF_2040 = 10_957, 25_567
_CODE = re.compile("[A-Z]{2,5}")


@attrs.frozen
class _Conventions:
    """The two ways to read numbers, or dates, and the option that picks one."""

    option: str
    choices: tuple[str, str]
    meanings: tuple[str, str]


_CONVENTIONS: dict[Look, _Conventions] = {
    "number": _Conventions("--decimal", (".", ","), ("a decimal point", "a decimal comma")),
    "date": _Conventions("--date-order", ("dmy", "mdy"), ("the day first", "the month first")),
}


def kind_of(survey: Survey) -> Kind:
    """What a column is, unless it is declared to be text."""
    look = _value_look(survey)
    if look is None:
        if survey.seen.keys() != {"word"}:
            return "text" if survey.seen else "number"
        words = survey.seen["word"].distinct
        return "flag" if len(words) <= FEW and spellings.are_flags(words) else "text"
    others = [sightings for other, sightings in survey.seen.items() if other != look]
    few_spellings = sum(len(sightings.distinct) for sightings in others) <= _STRAY_SPELLINGS
    if few_spellings or 10 * sum(sightings.count for sightings in others) <= survey.count(look):
        return "date" if look == "date" else "number"
    return "text"


def _value_look(survey: Survey) -> Look | None:
    """Number or date, if there are too many of those for the column to be plain categories."""
    look: Look = "date" if survey.count("date") > survey.count("number") else "number"
    if not (values := survey.seen.get(look)):
        return None
    if 1 < len(values.distinct) <= len(values.units) < min(values.count, FEW) and all(values.units):
        return None  # "1 low", "2 high"
    if not (words := survey.seen.get("word")) or values.count >= words.count:
        return look
    # Mostly "<0.1" or "pending", but measurements otherwise.
    return look if len(words.distinct) <= _STRAY_SPELLINGS < len(values.distinct) else None


@attrs.frozen
class Evidence:
    """What the options and all the columns of numbers and dates say about the file."""

    options: ReadOptions
    usual_decimal: str | None
    votes: dict[Look, set[int]]
    missing_words: set[str]

    @classmethod
    def gather(
        cls, surveys: Collection[Survey], options: ReadOptions, usual_decimal: str | None
    ) -> "Evidence":
        votes: dict[Look, set[int]] = {"number": set(), "date": set()}
        missing_words: set[str] = set()
        for survey in surveys:
            kind = kind_of(survey)
            if kind in ("number", "date") and kind in survey.seen:
                missing_words |= survey.missing_words
                if len(only := survey.seen[kind].only) == 1:
                    votes[kind].update(only)
        return cls(options, usual_decimal, votes, missing_words)

    def given(self, look: Look) -> str | None:
        return self.options.decimal if look == "number" else self.options.date_order

    def choice(self, look: Look) -> str | None:
        """The convention for a column that does not show its own, if the rest settles one."""
        if given := self.given(look):
            return given
        choices = _CONVENTIONS[look].choices
        shown = {choices[vote] for vote in self.votes[look]}
        likely = shown or set(choices) & {self.usual_decimal, *self.options.expected}
        return min(likely) if len(likely) == 1 else None


@attrs.define
class Settler:
    """Turns one surveyed column into a `Column` and the spool's pieces of its values."""

    name: str
    survey: Survey
    evidence: Evidence
    declared_text: bool
    locate: Callable[[int], str]
    _notes: list[str] = attrs.Factory(list)
    _faults: list[str] = attrs.Factory(list)

    @property
    def kind(self) -> Kind:
        return "text" if self.declared_text else kind_of(self.survey)

    def needs_strings(self) -> bool:
        """Whether blocks parsed on the look of earlier rows must be read again as written."""
        decimals = (None, self.evidence.choice("number"))
        return any(look != self.kind or mark not in decimals for look, mark in self.survey.parsed)

    def settle(self) -> tuple[Column, list[int]]:
        look = None if self.declared_text else _value_look(self.survey)
        if look:
            self._check_strays(look)
        if self.kind == "text":
            column, pieces = self._text()
        elif self.kind == "flag":
            column, pieces = self._flags()
        else:
            column, pieces = self._values(look or "number")
        fault = self._faults[0] if self._faults else None
        return attrs.evolve(column, notes=tuple(self._notes), fault=fault), pieces

    def _at(self, example: Example) -> str:
        return f"{quoted(example.text)} on {self.locate(example.row)}"

    def _check_strays(self, look: Look) -> None:
        if others := [seen for other, seen in self.survey.seen.items() if other != look]:
            count = sum(sightings.count for sightings in others)
            self._faults.append(
                f"Column {self.name!r} holds {look}s, but also "
                f"{self._at(min(sightings.first for sightings in others))}"
                + (f" and {count - 1:,} more that are not" if count > 1 else "")
                + ". Correct it, mark it as missing with --missing-values, or read the column as "
                "categories with --categorical."
            )

    def _is_assumed(self, word: str) -> bool:
        """Whether a word could be missing by custom alone, being neither empty nor declared."""
        declared = self.evidence.options.missing_values
        return bool(word) and word not in declared and spellings.is_missing_word(word)

    def _note_missing(self, words: Collection[str], advice: str = "") -> None:
        if assumed := sorted(filter(self._is_assumed, words)):
            self._notes.append(f"In {self.name!r}, {listed(assumed)} is read as missing{advice}.")

    def _values(self, look: Look) -> tuple[Column, list[int]]:
        convention, unit, shown = 0, "", self.evidence.choice(look)
        if sightings := self.survey.seen.get(look):
            convention = self._convention(look, sightings)
            unit = self._unit(look, sightings)
            shown = _CONVENTIONS[look].choices[convention] if sightings.only else shown
        self._note_missing(self.survey.missing_words)
        declared = self.evidence.options.missing_values
        codes = numeric_codes(declared, convention) if look == "number" else []
        spool, pieces, missing = self.survey.spool, [], 0
        earliest, latest = np.inf, -np.inf
        for piece, is_strings in self.survey.pieces:
            values = (
                _chosen(spool.get_object(piece), convention)
                if is_strings
                else spool.get([piece], float)
            )
            if coded := bool(codes and np.isin(values, codes).any()):
                values[np.isin(values, codes)] = np.nan
            missing += int(np.count_nonzero(np.isnan(values)))
            pieces.append(spool.put(values) if is_strings or coded else piece)
            if unit == "yy":
                earliest = np.fmin.reduce(values, initial=earliest)
                latest = np.fmax.reduce(values, initial=latest)
        if earliest < _DAY_OF_2000 and latest >= _DAY_OF_2040:
            self._faults.append(
                f"Column {self.name!r} has two-digit years on both sides of 68, so it does not "
                "show their century. Write the years with four digits."
            )
        if self._faults:
            # Unreadable cells have no value, but must not pass for an empty column.
            missing = self.survey.rows - sum(seen.count for seen in self.survey.seen.values())
        # Workbooks and Parquet have decimal points too, so one says nothing of the user's habits.
        shown = None if shown == "." else shown
        return Column(self.name, self.kind, missing=missing, convention=shown, unit=unit), pieces

    def _convention(self, look: Look, sightings: Sightings) -> int:
        ways, only = _CONVENTIONS[look], sightings.only
        if given := self.evidence.given(look):
            chosen = ways.choices.index(given)
            if against := only.get(1 - chosen):
                self._faults.append(
                    f"Column {self.name!r} has {self._at(against)}, which cannot be read with "
                    f"{ways.meanings[chosen]} as {ways.option} {given!r} asks."
                )
            return chosen
        if len(only) == 2:
            self._faults.append(
                f"Column {self.name!r} has {self._at(only[0])} with {ways.meanings[0]}, but "
                f"{self._at(only[1])} with {ways.meanings[1]}. Write them all one way."
            )
        if only or not sightings.twofold:
            return min(only, default=0)
        if choice := self.evidence.choice(look):
            chosen = ways.choices.index(choice)
            if choice != "." or "," in sightings.twofold.text:
                self._notes.append(
                    f"In {self.name!r}, {self._at(sightings.twofold)} is read as in a file with "
                    f"{ways.meanings[chosen]}; {ways.option} says otherwise."
                )
            return chosen
        self._faults.append(
            f"Column {self.name!r} has {self._at(sightings.twofold)}, which reads differently with "
            f"{ways.meanings[0]} and with {ways.meanings[1]}, and the file does not show which is "
            f"meant. Give {ways.option} {ways.choices[0]!r} or {ways.option} {ways.choices[1]!r}."
        )
        return 0

    def _unit(self, look: Look, sightings: Sightings) -> str:
        # An amount is often typed without its currency sign, or "1 year" beside "2 years".
        units = {
            unit.removesuffix("s") or unit: example for unit, example in sightings.units.items()
        }
        if len(units) == 2 and any(spellings.is_currency(unit) for unit in units):
            units.pop("", None)
        unit = max(sightings.units, default="")
        if look == "number" and len(units) > 1:
            first, second = sorted(units.values())[:2]
            self._faults.append(
                f"Column {self.name!r} mixes units: {self._at(first)} and {self._at(second)}. "
                "Write them all one way, or read the column as categories with --categorical."
            )
        elif unit:
            meaning = spellings.UNIT_MEANINGS.get(unit, f"numbers are read without their {unit!r}")
            self._notes.append(f"In {self.name!r}, {meaning}.")
        return unit

    def _flags(self) -> tuple[Column, list[int]]:
        tally = self.survey.seen["word"].distinct
        spelt = {flag_value(word): word for word in sorted(tally, key=lambda w: (tally[w], w))}
        pair = next(p for p in spellings.FLAG_PAIRS if next(iter(tally)).lower() in p)
        self._note_missing(self.survey.missing_words)
        pieces = []
        for piece, _ in self.survey.pieces:
            codes, words, _ = self.survey.spool.get_object(piece)
            coded = self.survey.missing_words
            values = np.array(
                [None if word in coded else flag_value(word) for word in words], float
            )
            pieces.append(self.survey.spool.put(values[codes]))
        levels = (spelt.get(0, pair[0]), spelt.get(1, pair[1]))
        return Column(self.name, "flag", levels, self.survey.rows - tally.total()), pieces

    def _text(self) -> tuple[Column, list[int]]:
        verbatim = self.declared_text and self.evidence.options.verbatim
        spool, absent = self.survey.spool, set[str]() if verbatim else self._missing_in_text()
        levels: dict[str, int] = {}
        answers: dict[str, str] = {}
        pieces, missing, characters = [], 0, 0
        for piece, _ in self.survey.pieces:
            strings = spool.get_object(piece)
            positions = []
            for word in _blanked(strings, absent):
                if not verbatim and 1 < len(word) <= 6 and flag_value(word) is not None:
                    word = answers.setdefault(word.lower(), word)
                if word and word not in levels:
                    levels[word] = len(levels)
                    characters += len(word)
                positions.append(levels.get(word, -1))
            if len(levels) > MAX_LEVELS or characters > _MAX_LEVEL_CHARACTERS:
                return self._free_text(absent)
            values = np.array(positions, np.int32)[strings.codes]
            missing += int(np.count_nonzero(values < 0))
            pieces.append(spool.put(values))
        return Column(self.name, "text", tuple(levels), missing), pieces

    def _free_text(self, absent: set[str]) -> tuple[Column, list[int]]:
        spool, pieces, missing = self.survey.spool, [], 0
        for piece, _ in self.survey.pieces:
            strings = spool.get_object(piece)
            words = _blanked(strings, absent)
            missing += int(np.count_nonzero(np.array([not word for word in words])[strings.codes]))
            same = words == strings.words
            pieces.append(piece if same else spool.put_object(strings._replace(words=words)))
        self._faults.append(
            f"Column {self.name!r} has too many different values to be categories: the limit is "
            f"{MAX_LEVELS:,}, or {_MAX_LEVEL_CHARACTERS:,} characters in all."
        )
        return Column(self.name, "text", missing=missing, free_text=True), pieces

    def _missing_in_text(self) -> set[str]:
        """Which of the words that can mean "missing" do so here, and are not categories."""
        words = self.survey.seen["word"].distinct if "word" in self.survey.seen else Counter()
        only_values = bool(self.survey.seen) and len(words) <= FEW and spellings.are_flags(words)
        among_codes = bool(words) and not only_values and all(map(_CODE.fullmatch, words))

        def is_missing(word: str) -> bool:
            if not self._is_assumed(word):
                return True
            if word == "NA" and among_codes:
                return False
            likely = spellings.is_plainly_missing(word) and (only_values or not self.declared_text)
            return likely or word in self.evidence.missing_words

        absent = set(filter(is_missing, self.survey.missing_words))
        if absent & self.evidence.missing_words:
            self._note_missing(absent, ", as in the columns of numbers")
        else:
            self._note_missing(
                absent, "" if only_values else "; --categorical keeps it as a category"
            )
        if kept := sorted(self.survey.missing_words - absent):
            self._notes.append(
                f"In {self.name!r}, {listed(kept)} is kept as a category; --missing-values marks "
                "it as missing."
            )
        return absent


def _blanked(strings: Strings, absent: set[str]) -> list[str]:
    return ["" if word in absent else word for word in strings.words]


def _chosen(strings: Strings, convention: int) -> NDArray[Any]:
    if strings.values is None:
        return np.full(len(strings.codes), np.nan)
    values: NDArray[Any] = strings.values[convention][strings.codes]
    return values
