"""Which column is the target, which are inputs, and what the others are for."""

import functools
import numbers
from collections.abc import Callable, Collection, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from gradfit.core.errors import InputError
from gradfit.inputs.frames import Frame, own_name
from gradfit.tables import Table
from gradfit.tables.labels_of_values import word_for
from gradfit.terms.arrays import copy_note
from gradfit.terms.formula import Formula, Named, columns_in
from gradfit.terms.leaving_out import copies_in_table, reasons_to_leave_out
from gradfit.terms.options import DataOptions, spelt
from gradfit.terms.readers import columns_of

if TYPE_CHECKING:
    from gradfit.terms.parsing import FormulaReader


class Roles(NamedTuple):
    """Names of columns in `table`.

    Attributes:
        inputs: Each with whether it is a category. Those that are `absorbed` come last.
        categorical: The columns that the user declared to be categories.
        levels: The levels that the user listed.
        side: The column of the trials, and of each side column of the cost's.
    """

    table: Table
    target: Named
    inputs: list[tuple[str, bool]]
    absorbed: list[str]
    categorical: set[str]
    levels: dict[str, tuple[str, ...]]
    weight: str | None
    shift: Named | None
    side: dict[str, str]
    clusters: list[str]
    formula: Formula | None
    notes: list[str]


def assign_roles(frame: Frame, y: Any, options: DataOptions, side_columns: Sequence[str]) -> Roles:
    weight, shift_name, trials = (
        None if given is None else frame.attach(given, option)
        for option, given in (options.weight, options.shift, ("trials", options.trials))
    )
    side = {"trials": trials} if trials else {}
    side |= {name: frame.find(name) for name in side_columns if name not in side}
    clusters = [_cluster(frame, given) for given in options.cluster]
    reader = None
    if options.formula is not None:
        from gradfit.terms.parsing import FormulaReader

        reader = FormulaReader(options.formula, frame.find)
    absorbed = [*(reader.absorbed if reader else ()), *map(frame.find, options.absorb)]
    absorbed = list(dict.fromkeys(absorbed))
    others = [name for name in (weight, shift_name, *side.values(), *clusters, *absorbed) if name]
    target, notes = _target(frame, y, reader, others)
    targets = list(columns_in(target.expression))

    def find(name: Any) -> str:
        return name if isinstance(name, str) and name in targets else frame.find(name)

    levels = {find(name): tuple(map(word_for, own)) for name, own in options.levels.items()}
    categorical = {*map(find, options.categorical), *levels}
    if reader and reader.has_classes and target.is_column:
        categorical.add(target.name)
    chooses = reader.has_dot if reader else options.features is None
    features = list(map(frame.find, options.features or ()))
    if chooses:
        features = [name for name in frame.names if name not in (*targets, *others)]

    # Until the table is read, only some columns are known to be categories.
    formula = reader.formula(features) if reader else None
    uses = formula.inputs if formula else [(name, False) for name in features]
    shift = _shift(shift_name, formula)
    amounts = [*targets, *(columns_in(shift.expression) if shift else ()), *side.values()]
    amounts += [name for name, is_category in (*uses, (weight, False)) if name and not is_category]
    labels = {*clusters, *absorbed, *(name for name, _ in uses)} - set(amounts)
    table = frame.table([*amounts, *labels], categorical | labels, options.missing_values, levels)
    if not table.count:
        raise InputError("There are no rows to fit: the data is empty.")
    if reader:
        used = {name for name, _ in uses}.difference(columns_in(shift.expression) if shift else ())
        features = [name for name in features if name in used]
    if chooses and features:
        named = {name for name, _ in reader.formula(()).inputs} if reader else set()
        reasons = functools.partial(
            reasons_to_leave_out, table, categorical | named, weight, options
        )
        features, twin = _choose(frame, table, features, target, reasons, notes)
        if twin and _are_read_alike(table, twin, target.name) and target.name not in categorical:
            target = Named.column(twin)
    columns = columns_of(table)
    texts = categorical | {name for name, column in columns.items() if column.kind == "text"}
    categories = texts | {name for name, column in columns.items() if column.kind == "flag"}
    formula = reader.formula(features, categories, texts) if reader else None
    uses = formula.inputs if formula else [(name, name in categories) for name in features]
    inputs = [(name, kind) for name, kind in uses if not kind or name not in absorbed]
    inputs += [(name, True) for name in absorbed]
    _refuse_clashes(target, inputs, (weight, shift_name, trials))
    return Roles(
        table,
        target,
        inputs,
        absorbed,
        categorical,
        levels,
        weight,
        shift,
        side,
        clusters,
        formula,
        notes,
    )


def _cluster(frame: Frame, given: Any) -> str:
    if isinstance(given, numbers.Integral):
        return frame.find(given)
    return frame.attach(given, own_name(given) or "cluster", "cluster", "cluster2")


def _target(
    frame: Frame, y: Any, reader: "FormulaReader | None", taken: Collection[str]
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


def _shift(column: str | None, formula: Formula | None) -> Named | None:
    if column and formula and formula.offset:
        raise InputError("The formula has an offset(), so give no other offset or exposure.")
    return Named.column(column) if column else formula.offset if formula else None


def _choose(
    frame: Frame,
    table: Table,
    features: list[str],
    target: Named,
    find_reasons: Callable[[list[str]], dict[str, str]],
    notes: list[str],
) -> tuple[list[str], str | None]:
    """The features that are not left out, and the one that is a loose target's own column."""
    several = len(features) > 1 and target.is_column
    copies = copies_in_table(table, features, target.name) if several else []
    twin, before = None, len(notes)
    if copies and frame.named and target.name in frame.vectors:
        own = own_name(frame.vectors[target.name])
        twin = own if own in copies else copies[0]
        note = (
            f"Left out {twin!r}: it equals y in every row, so it is taken for the target. "
            "To keep it as an input, name it in features=."
        )
        notes += [note] * (twin != own)
    rest = [name for name in features if name != twin]
    reasons = find_reasons(rest)
    notes += [f"Left out {name!r}: {why}." for name, why in reasons.items()]
    rest = [name for name in rest if name not in reasons]
    if not rest:
        raise InputError(
            f"No column is left to fit on. {' '.join(notes[before : before + 6])} "
            f"Name the columns to use with {spelt(frame.from_file, 'features')}."
        )
    notes += [copy_note(name) for name in copies if name in rest and len(rest) > 1]
    return rest, twin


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


def _are_read_alike(table: Table, *names: str) -> bool:
    columns = columns_of(table)
    chosen = [columns[name] for name in names]
    return len({(c.kind, c.levels if c.ordered else frozenset(c.levels)) for c in chosen}) == 1
