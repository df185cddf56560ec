"""Labelled rows under an encoding that was learnt from others."""

from typing import Any

import attrs

from gradfit.core.errors import InputError
from gradfit.tables.labels_of_values import word_for
from gradfit.terms.counting import RowCounter
from gradfit.terms.dataset import Dataset
from gradfit.terms.faults import about_missing
from gradfit.terms.formula import Named, columns_in
from gradfit.terms.matching import Match
from gradfit.terms.options import DataOptions
from gradfit.terms.readers import (
    AnyReader,
    class_reader,
    column_readers,
    columns_of,
    number_reader,
)
from gradfit.terms.schema import Shift
from gradfit.terms.sources import source_of


def labelled_rows(fitted: Dataset, x: Any, y: Any, options: DataOptions) -> Dataset:
    """See `prepare_like`."""
    encoding, codes = fitted.encoding, fitted.encoding.missing_values
    match = Match(encoding, x)
    if y is None:
        own = encoding.formula and encoding.formula.target
        target = match.renamed(own or Named.column(fitted.target_name))
    else:
        target = Named.column(match.frame.attach(y, "y", "target"))
    weight, counted, side = _weights(match, fitted, options)
    labelled = bool(fitted.classes) and target.is_column
    table, encoder = match.bind(
        options,
        [*columns_in(target.expression), *filter(None, [weight]), *side.values()],
        {target.name: [*map(word_for, fitted.classes or ())]} if labelled else None,
    )
    columns = columns_of(table)

    def number(name: str) -> AnyReader:
        return number_reader(columns, Named.column(name), codes)

    y_reader: AnyReader
    if target.is_column:
        y_reader = class_reader(columns[target.name], fitted.classes, codes, encoding.merges_case)
    else:
        y_reader = number_reader(columns, target, codes)
    weights = tuple(map(number, filter(None, [weight, side.get("trials")])))
    side_readers = {key: number(name) for key, name in side.items()}
    needed = column_readers(
        y_reader, *weights, encoder.shift, *side_readers.values(), *encoder.readers
    )
    required = tuple(reader for reader in needed if reader.gaps and reader.fill is None)
    encoder = attrs.evolve(
        encoder, target=y_reader, weights=weights, required=required, side=side_readers
    )
    drops = options.drops_rows if options.missing else fitted.drops_rows
    levelled = [reader for reader in encoder.readers if reader.levelled]
    counts = RowCounter(
        encoder=encoder,
        refusal=None if drops else about_missing(match.frame.from_file),
        checked=[y_reader, *levelled, *encoder.computed, *filter(None, [encoder.shift])],
        target=y_reader,
    ).count(table)
    if not counts.live:
        raise InputError("There are no rows to score: none is complete and has weight.")
    # A few new shares may all happen to be 0 or 1.
    whole = not counts.fractions and (fitted.successes or not fitted.trials or max(counts.few) > 1)
    encoder = attrs.evolve(
        encoder, required=required * bool(counts.dropped), successes="trials" in side and whole
    )
    shift = Shift(
        "exposure" if encoder.exposure else "offset", getattr(encoder.shift, "name", None)
    )
    return attrs.evolve(
        fitted,
        source=source_of(table, encoder),
        encoding=attrs.evolve(encoding, shift=shift if shift.column else None),
        target_name=target.name,
        weight_name=weight or options.weight[0],
        offset_name=shift.column or shift.kind,
        counted=counted and weight is not None,
        trials="trials" in side,
        clusters=(),
        side_columns=side,
        rows_used=table.count - counts.dropped,
        rows_dropped=counts.dropped,
        notes=(counts.dropped_note(table.count),) if counts.dropped else (),
        locate=table.locate,
        relearn=None,
    )


def _weights(
    match: Match, fitted: Dataset, options: DataOptions
) -> tuple[str | None, bool, dict[str, str]]:
    """The column of weights, whether they are counts, and the side columns."""

    def found(name: str | None) -> str | None:
        return match.find(name if name in fitted.encoding.layout else None)

    side = {key: match.require(c) for key, c in fitted.side_columns.items() if key != "trials"}
    own_trials = fitted.side_columns.get("trials")
    (option, given), trials = options.weight, options.trials
    # The fit took its counts for trials, or had no weight but the trials.
    only_trials = fitted.weight_name == own_trials
    if only_trials and option == "counts" and trials is None and not fitted.successes:
        given, trials = None, given
    if column := found(own_trials) if trials is None else match.frame.attach(trials, "trials"):
        side["trials"] = column
    elif fitted.successes:
        raise InputError("The model was fitted on successes, so give these rows' trials=.")
    if given is not None:
        return match.frame.attach(given, option), option == "counts", side
    return None if only_trials else found(fitted.weight_name), fitted.counted, side
