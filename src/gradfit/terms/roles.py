"""Which column is the target, which are inputs, and which are left out."""

import numbers
import re
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

from gradfit.core.errors import InputError
from gradfit.inputs.frames import Frame, own_name
from gradfit.tables import Column, Table
from gradfit.tables.labels_of_values import MANY_LEVELS, nearly_unique
from gradfit.terms.census import Questions, Screen
from gradfit.terms.copies import copies_in_table, copy_note
from gradfit.terms.encoding import Input
from gradfit.terms.options import DataOptions, spelt
from gradfit.terms.preparing import require_width
from gradfit.terms.readers import Reader, columns_of, input_reader, raw_reader

_WORDS = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|[^\W_]+")
_ID_WORDS = {"id", "uuid", "guid"}
_ID_HEADER = re.compile(
    r"unnamed: \d+(\.\d+)?|row[ _.]?(names?|number|no\.?)|#|序号|编号|(account|case|client|customer"
    r"|employee|item|member|order|passenger|patient|person|product|record|row|sample|student"
    r"|subject|transaction|user)id"
)
_WORDS_IN_A_SENTENCE = 6


class Roles(NamedTuple):
    """Names of columns in `table`."""

    table: Table
    target: str
    weight: str | None
    shift: str | None
    features: tuple[str, ...]
    categorical: frozenset[str]
    notes: tuple[str, ...]
    side: dict[str, str]

    @property
    def columns(self) -> list[Column]:
        """Those that have a role."""
        known, names = (
            columns_of(self.table),
            (self.target, *self.features, self.weight, self.shift),
        )
        return [known[name] for name in names if name is not None]


def assign_roles(frame: Frame, y: Any, options: DataOptions, side_columns: Sequence[str]) -> Roles:
    weight, shift = (
        None if given is None else frame.attach(given, option)
        for option, given in (options.weight, options.shift)
    )
    side = {name: frame.find(name) for name in side_columns}
    for key, given in zip(("cluster", "cluster2"), options.cluster, strict=False):
        by_position = isinstance(given, numbers.Integral)
        side[key] = (
            frame.find(given) if by_position else frame.attach(given, own_name(given) or key)
        )
    if options.trials is not None:
        side["trials"] = frame.attach(options.trials, "trials")
    target, notes = _target(frame, y, (weight, shift, *side.values()))
    categorical = frozenset(
        target if isinstance(name, str) and name == target else frame.find(name)
        for name in options.categorical
    )
    if options.features is None:
        features = [
            name for name in frame.names if name not in (target, weight, shift, *side.values())
        ]
    else:
        features = list(map(frame.find, options.features))
    _refuse_clashes(target, features, (weight, shift))
    if not frame.named:
        require_width(len(features))
    used = [name for name in (*features, target, weight, shift, *side.values()) if name is not None]
    table = frame.table(used, categorical, options.missing_values)
    if not table.count:
        raise InputError("There are no rows to fit: the data is empty.")
    if options.features is None and features:
        copies = copies_in_table(table, features, target) if len(features) > 1 else []
        copied = []
        if copies and frame.named and target in frame.vectors:
            twin = own_name(y) if own_name(y) in copies else None
            if twin is None:
                twin = copies[0]
                copied.append(
                    f"Left out {twin!r}: it equals y in every row, so it is taken for the target. "
                    "To keep it as an input, name it in features=."
                )
            features.remove(twin)
            target = twin if _are_read_alike(table, twin, target) else target
        reasons = _reasons_to_leave_out(table, features, categorical, weight, options)
        left_out = [f"Left out {name!r}: {why}." for name, why in reasons.items()]
        if len(reasons) == len(features):
            raise InputError(
                f"No column is left to fit on. {' '.join([*copied, *left_out[:5]])} "
                f"Name the columns to use with {spelt(frame.from_file, 'features')}."
            )
        notes += [*copied, *left_out]
        features = [name for name in features if name not in reasons]
        notes += [copy_note(name) for name in copies if name in features and len(features) > 1]
    return Roles(table, target, weight, shift, tuple(features), categorical, tuple(notes), side)


def number_reader(table: Table, name: str | None, codes: tuple[str, ...]) -> Reader | None:
    """The reader of a weight or an offset, if there is one."""
    return None if name is None else input_reader(columns_of(table)[name], Input(name), codes)


def _target(frame: Frame, y: Any, taken: Collection[str | None]) -> tuple[str, list[str]]:
    if isinstance(y, str | numbers.Real):
        return frame.find(y), []
    if y is not None:
        return frame.attach(y, own_name(y) or "y", "y", "target"), []
    free = [name for name in frame.names if name not in taken]
    if not frame.from_file or not free:
        raise InputError("There is no target: give y as a vector, or as a column's name.")
    note = f"The target is taken to be the last column, {free[-1]!r}; --target names another."
    return free[-1], [note] * (free[-1] != "y")


def _refuse_clashes(target: str, features: Sequence[str], others: Collection[str | None]) -> None:
    if target in features or target in others:
        role = "a feature" if target in features else "the weight or the offset"
        raise InputError(f"{target!r} is the target, so it cannot also be {role}.")
    if len(set(features)) < len(features):
        twice = next(name for name in features if features.count(name) > 1)
        raise InputError(f"{twice!r} is named twice among the features.")


def _are_read_alike(table: Table, *names: str) -> bool:
    columns = columns_of(table)
    return len({(columns[name].kind, frozenset(columns[name].levels)) for name in names}) == 1


def _reasons_to_leave_out(
    table: Table,
    names: Sequence[str],
    categorical: Collection[str],
    weight: str | None,
    options: DataOptions,
) -> dict[str, str]:
    by_name = columns_of(table)
    columns = [by_name[name] for name in names if name not in categorical]
    rows = table.count
    gaps = {column.name: column.missing for column in columns}
    levels = {column.name: len(column.levels) for column in columns}
    if weight or options.missing_values:
        # The table's own counts include rows of zero weight, and miss the user's codes.
        codes = options.missing_values
        readers = [raw_reader(c, codes) for c in columns if not c.fault or c.levels]
        weigher = number_reader(table, weight, codes)
        census = Questions(
            screen=Screen(weigher, (weigher,) if weigher else ()),
            watched=[reader for reader in readers if reader.gaps],
            tallied=[reader for reader in readers if reader.levelled],
        ).ask(table)
        if not (rows := census.live):
            return {}
        gaps = {name: count * rows // table.count for name, count in gaps.items()}
        gaps |= {reader.name: census.gaps[reader.name] for reader in readers}
        levels |= {reader.name: len(census.weights(reader)) for reader in readers}
    reasons = {c.name: _reason(c, rows, gaps[c.name], levels[c.name], options) for c in columns}
    return {name: why for name, why in reasons.items() if why}


def _reason(column: Column, rows: int, gaps: int, levels: int, options: DataOptions) -> str | None:
    is_text = column.kind == "text"
    if gaps == rows and options.missing is not None:
        return "it is empty"
    # Where missing values are refused, a column of numbers with gaps must not vanish instead.
    if gaps > rows / 2 and (is_text or options.missing in ("drop", "impute")):
        return f"it is mostly empty ({gaps:,} of {rows:,} rows)"
    if column.kind == "number" and column.unnamed:
        return "it has no header, so it is taken for row numbers"
    if column.kind == "number" and _looks_like_id(column.name):
        return "its header marks it as an id"
    if not is_text:
        return None
    # A short table of counts has one row for each group.
    grouped = options.counts is not None and levels <= MANY_LEVELS
    if column.free_text or (nearly_unique(levels, rows - gaps) and not grouped):
        return "its text is nearly unique to each row"
    words = sum(len(level.split()) for level in column.levels)
    if levels > MANY_LEVELS and words >= _WORDS_IN_A_SENTENCE * len(column.levels):
        return "it is free text"
    return None


def _looks_like_id(name: str) -> bool:
    words = [word.lower() for word in _WORDS.findall(name)]
    return bool(_ID_WORDS & {*words[:1], *words[-1:]} or _ID_HEADER.fullmatch(name.lower()))
