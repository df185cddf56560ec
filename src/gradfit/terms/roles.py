"""Which column is the target, which are inputs, and what the others are for."""

import numbers
from collections.abc import Collection, Iterator, Sequence
from typing import TYPE_CHECKING, Any

import attrs

from gradfit.core.errors import InputError
from gradfit.inputs.frames import Frame, own_name
from gradfit.tables import Table
from gradfit.tables.labels_of_values import word_for
from gradfit.terms.arrays import copy_note
from gradfit.terms.coercion import columns_of
from gradfit.terms.exclusions import copies_in_table, reasons_to_leave_out
from gradfit.terms.formula import Named, columns_in
from gradfit.terms.options import DataOptions, spelt

if TYPE_CHECKING:
    from gradfit.terms.parsing import FormulaReader


class Roles:
    """Names of columns in `table`.

    Attributes:
        inputs: Each with whether it is a category. Those that are `absorbed` come last.
        categorical: The columns that the user declared to be categories.
        levels: The levels that the user listed.
        side: The trials, and each side column of the cost's.
    """

    def __init__(self, frame: Frame, y: Any, options: DataOptions, side: Sequence[str]) -> None:
        self.options, self.from_file = options, frame.from_file
        self.weight, shift, trials = (
            None if given is None else frame.attach(given, option)
            for option, given in (options.weight, options.shift, ("trials", options.trials))
        )
        self.clusters = [_cluster(frame, given) for given in options.cluster]
        self.complete = list(map(frame.find, options.complete))
        reader = None
        if options.formula is not None:
            from gradfit.terms.parsing import FormulaReader

            reader = FormulaReader(options.formula, frame.find)
        self.side = {"trials": Named.column(trials)} if trials else {}
        if reader and reader.trials:
            if trials:
                raise InputError("The formula's cbind() gives the trials, so give no others.")
            self.side["trials"] = reader.trials
            self.options = attrs.evolve(options, trials=reader.trials.name)
        self.side |= {n: Named.column(frame.find(n)) for n in side if n not in self.side}
        absorbed = [*(reader.absorbed if reader else ()), *map(frame.find, options.absorb)]
        self.absorbed = list(dict.fromkeys(absorbed))
        taken = {self.weight, shift, *self._side_columns, *self.clusters, *absorbed}
        self.target, self.notes = _target(frame, y, reader, taken)
        targets = list(columns_in(self.target.expression))

        by_name = [*targets * (not isinstance(y, numbers.Real)), self.weight, shift, trials]
        for name in filter(frame.repeated.__contains__, by_name):
            raise InputError(f"More than one column is headed {name!r}. Rename or drop one.")

        def find(name: Any) -> str:
            return name if isinstance(name, str) and name in targets else frame.find(name)

        self.levels = {find(c): tuple(map(word_for, own)) for c, own in options.levels.items()}
        self.categorical = {*map(find, options.categorical), *self.levels}
        if reader and reader.has_classes and self.target.is_column:
            self.categorical.add(self.target.name)
        features = list(map(frame.find, options.features or ()))
        if chooses := reader.has_dot if reader else options.features is None:
            features = [name for name in frame.names if name not in taken and name not in targets]
        features = self._read(frame, reader, features, shift)
        if chooses and features:
            asked = {name for name, _ in reader.formula(()).inputs} if reader else set()
            features = self._choose(frame, features, asked | self.categorical)

        texts = self.categorical | {c.name for c in self.table.columns if c.kind == "text"}
        categories = texts | {c.name for c in self.table.columns if c.kind == "flag"}
        self.formula = reader.formula(features, categories, texts) if reader else None
        uses = self.formula.inputs if self.formula else [(c, c in categories) for c in features]
        self.inputs = [(name, kind) for name, kind in uses if not kind or name not in absorbed]
        self.inputs += [(name, True) for name in self.absorbed]
        if reader and reader.has_date:
            _check_dates(self.table, {*targets, *(name for name, _ in uses)})
        _refuse_clashes(self.target, self.inputs, (self.weight, shift, trials))

    @property
    def _side_columns(self) -> Iterator[str]:
        return columns_in(*(named.expression for named in self.side.values()))

    def _read(
        self, frame: Frame, reader: "FormulaReader | None", features: list[str], shift: str | None
    ) -> list[str]:
        """Make the `table`, and return those features that any formula keeps."""
        # Until the table is read, only some columns are known to be categories.
        formula = reader.formula(features) if reader else None
        uses = formula.inputs if formula else [(name, False) for name in features]
        if shift and formula and formula.offset:
            raise InputError("The formula has an offset(), so give no other offset or exposure.")
        self.shift = Named.column(shift) if shift else formula.offset if formula else None
        shifts = list(columns_in(self.shift.expression)) if self.shift else []
        amounts = [*columns_in(self.target.expression), *shifts, *self._side_columns]
        amounts += [
            name for name, is_category in (*uses, (self.weight, False)) if name and not is_category
        ]
        used = {name for name, _ in uses}
        labels = {*self.clusters, *self.absorbed, *self.complete, *used} - set(amounts)
        codes = self.options.missing_values
        names, labels = [*amounts, *labels], labels - self.categorical
        self.table = frame.table(names, self.categorical, codes, self.levels, labels)
        if not self.table.count:
            raise InputError("There are no rows to fit: the data is empty.")
        return [name for name in features if not reader or (name in used and name not in shifts)]

    def _choose(self, frame: Frame, features: list[str], asked: set[str]) -> list[str]:
        """The features not left out. If y is a vector equal to a column, that is the target."""
        table, target, notes = self.table, self.target.name, list[str]()
        several = len(features) > 1 and self.target.is_column
        copies, twin = copies_in_table(table, features, target) if several else [], None
        if copies and frame.named and target in frame.vectors:
            own = own_name(frame.vectors[target])
            twin = own if own in copies else copies[0]
            note = (
                f"Left out {twin!r}: it equals y in every row, so it is taken for the target. "
                "To keep it as an input, name it in features=."
            )
            notes += [note] * (twin != own)
            if _are_read_alike(table, twin, target) and target not in self.categorical:
                self.target = Named.column(twin)
        rest = [name for name in features if name != twin]
        reasons = reasons_to_leave_out(table, asked, self.weight, self.options, rest)
        notes += [f"Left out {name!r}: {why}." for name, why in reasons.items()]
        if not (rest := [name for name in rest if name not in reasons]):
            raise InputError(
                f"No column is left to fit on. {' '.join(notes[:6])} "
                f"Name the columns to use with {spelt(frame.from_file, 'features')}."
            )
        self.notes += notes + [copy_note(name) for name in copies if name in rest and len(rest) > 1]
        return rest


def _cluster(frame: Frame, given: Any) -> str:
    if isinstance(given, numbers.Integral):
        return frame.find(given)
    return frame.attach(given, own_name(given) or "cluster", "cluster", "cluster2")


def _target(
    frame: Frame, y: Any, reader: "FormulaReader | None", taken: Collection[str | None]
) -> tuple[Named, list[str]]:
    if reader and reader.target:
        if y is not None:
            given = "--target" if frame.from_file else "y"
            raise InputError(f"The formula names the target, so leave {given} out.")
        return reader.target, []
    if isinstance(y, str | numbers.Real):
        return Named.column(frame.find(y)), []
    if y is not None:
        return Named.column(frame.attach(y, own_name(y) or "y", "y", "target")), []
    free = [name for name in frame.names if name not in taken]
    if reader:
        raise InputError("There is no target: write it before the formula's ~.")
    if not frame.from_file or not free:
        raise InputError("There is no target: give y as a vector, or as a column's name.")
    note = f"The target is taken to be the last column, {free[-1]!r}; --target names another."
    return Named.column(free[-1]), [note] * (free[-1] != "y")


def _refuse_clashes(
    target: Named, inputs: Sequence[tuple[str, bool]], others: Collection[str | None]
) -> None:
    names = [name for name, _ in inputs]
    if target.is_column and target.name in (*names, *others):
        role = "a feature" if target.name in names else "the weight, the trials or the offset"
        raise InputError(f"{target.name!r} is the target, so it cannot also be {role}.")
    if len(set(inputs)) < len(inputs):
        twice = next(name for name in names if names.count(name) > 1)
        raise InputError(f"{twice!r} is named twice among the features.")


def _check_dates(table: Table, names: Collection[str]) -> None:
    """A date in a formula is midnight with no zone, so only like columns can be set against it."""
    dates = [column for column in table.columns if column.kind == "date" and column.name in names]
    if not dates:
        raise InputError(
            "The formula has a date, but none of its columns holds dates. If it is arithmetic, put "
            "spaces in it."
        )
    for column in (column for column in dates if column.zoned):
        raise InputError(
            f"The formula's date has no time zone, but {column.name!r} has one. Remove the zone, "
            "keeping the local times."
        )


def _are_read_alike(table: Table, *names: str) -> bool:
    columns = columns_of(table)
    chosen = [columns[name] for name in names]
    return len({(c.kind, c.levels if c.ordered else frozenset(c.levels)) for c in chosen}) == 1
