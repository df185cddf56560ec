"""Labelled rows under an encoding that was learnt from others."""

from typing import Any

import attrs

from gradfit.core.errors import InputError
from gradfit.terms.census import Questions, Screen
from gradfit.terms.dataset import Dataset
from gradfit.terms.encoding import Shift
from gradfit.terms.faults import about_missing
from gradfit.terms.learning import class_reader, dropped_note
from gradfit.terms.matching import Match
from gradfit.terms.options import DataOptions
from gradfit.terms.readers import columns_of
from gradfit.terms.roles import number_reader
from gradfit.terms.sources import BlockMaker, source_of


def labelled_rows(fitted: Dataset, x: Any, y: Any, options: DataOptions) -> Dataset:
    """See `prepare_like`."""
    encoding, codes = fitted.encoding, fitted.encoding.missing_values
    match = Match(encoding, x)
    frame = match.frame
    target = match.require(fitted.target_name) if y is None else frame.attach(y, "y", "target")
    kind, shift = match.shift(options)
    option, given = options.weight
    weight: str | None
    if given is not None:
        weight, counted = frame.attach(given, option), option == "counts"
    else:
        column = fitted.weight_name if fitted.weight_name in encoding.layout else None
        weight, counted = match.find(column), fitted.counted
    table, encoder = match.bind([target, weight, shift], [target] * bool(fitted.classes))

    y_reader = class_reader(columns_of(table)[target], fitted.classes, encoding)
    weigher, shifter = (number_reader(table, name, codes) for name in (weight, shift))
    pairs = zip(encoder.inputs, encoder.readers, strict=True)
    required = [y_reader, weigher, shifter, *(r for column, r in pairs if column.fill is None)]
    screen = Screen(weigher, tuple(reader for reader in required if reader and reader.gaps))
    missing = options.missing or (fitted.plan and fitted.plan.options.missing)
    census = Questions(
        screen=screen,
        refusal=None if missing in ("drop", "impute") else about_missing(frame.from_file),
        exposure=shifter if kind == "exposure" else None,
        checked=[reader for reader in (y_reader, *encoder.readers) if reader.levelled],
    ).ask(table)
    if not census.live:
        raise InputError("There are no rows to score: none is complete and has weight.")
    screen = screen if census.dropped else Screen(weigher)
    return attrs.evolve(
        fitted,
        source=source_of(table, BlockMaker(encoder, y_reader, screen, shifter, kind == "exposure")),
        encoding=attrs.evolve(encoding, shift=Shift(kind, shift) if shift else None),
        target_name=target,
        weight_name=weight or option,
        offset_name=shift or kind,
        counted=counted and weight is not None,
        rows_used=table.count - census.dropped,
        rows_dropped=census.dropped,
        notes=(dropped_note(census, table.count),) if census.dropped else (),
        locate=table.locate,
        plan=None,
    )
