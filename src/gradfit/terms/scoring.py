"""Preparing labelled rows for scoring, with the encoding learnt from the training rows."""

from typing import Any

import attrs

from gradfit.core.errors import InputError
from gradfit.tables.labels_of_values import word_for
from gradfit.terms.arrays import is_sparse
from gradfit.terms.coercion import (
    check_percentages,
    columns_of,
    input_reader,
    number_reader,
    raw_reader,
)
from gradfit.terms.dataset import Dataset
from gradfit.terms.encoding import Encoding, Input, Shift
from gradfit.terms.formula import Named, columns_in
from gradfit.terms.matching import Match
from gradfit.terms.options import DataOptions
from gradfit.terms.readers import AnyReader
from gradfit.terms.row_errors import about_missing
from gradfit.terms.sources import source_of
from gradfit.terms.statistics import RowCounter


def prepare_like(fitted: Dataset, x: Any, y: Any = None, **data_options: Any) -> Dataset:
    """The target, weights and offset default to the columns that `fitted` took them from."""
    options = DataOptions(**data_options)
    encoding = _with_options(fitted.encoding, options)
    codes, units = encoding.missing_values, fitted.target_units
    if options.missing_values and is_sparse(x):
        raise InputError("A sparse matrix takes no missing_values. Leave those rows out of it.")
    match = Match(encoding, x, row_by_row=False)
    own = encoding.formula and encoding.formula.target
    if y is not None and own and not own.is_column:
        raise InputError(f"The formula makes the target, {own.name}, so leave y out.")
    if y is None:
        if not own and encoding.target is None:
            raise InputError("The fit's target was given apart from x, so give these rows' y too.")
        target = match.renamed(own or Named.column(fitted.target_name))
    else:
        target = Named.column(match.frame.attach(y, "y", "target"))
    weight, counted, side = _weights(match, fitted, options)
    paired = "trials" in side and not side["trials"].is_column
    if paired and y is not None:
        raise InputError("The formula's cbind() gives the target: leave y out, or give trials too.")
    classes = tuple(map(word_for, fitted.classes or ())) if target.is_column else ()
    needed = [named.expression for named in (target, *side.values())]
    complete = list(map(match.frame.find, options.complete))
    table, encoder = match.bind(
        options.offset,
        options.exposure,
        [*columns_in(*needed), *filter(None, [weight]), *complete],
        {target.name: classes} if classes else None,
    )
    columns = columns_of(table)
    y_reader: AnyReader
    if target.is_column:
        column = columns[target.name]
        wanted = Input(
            column.name, "date" if fitted.dated_target else "number", unit="".join(units)
        )
        wanted = Input(column.name, "category", classes) if classes else wanted
        y_reader = input_reader(column, wanted, codes, encoding.merges_case)
    else:
        y_reader = number_reader(columns, target, codes, units)
    check_percentages(table, y_reader)
    present = *encoder.readers, *(raw_reader(columns[name], codes) for name in complete)
    encoder = encoder.with_labels(columns, codes, y_reader, weight, side, present)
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
    required = encoder.required if counts.dropped else ()
    successes = paired or ("trials" in side and whole)
    encoder = attrs.evolve(encoder, required=required, successes=successes)
    kind: Any = "exposure" if encoder.exposure else "offset"
    return attrs.evolve(
        fitted,
        source=source_of(table, encoder),
        encoding=attrs.evolve(
            encoding, shift=Shift(kind, encoder.shift.name) if encoder.shift else None
        ),
        target_name=target.name,
        weight_name=weight or options.weight[0],
        offset_name=encoder.shift.name if encoder.shift else kind,
        counted=counted and weight is not None,
        clusters=(),
        side_columns=side,
        rows_used=table.count - counts.dropped,
        rows_dropped=counts.dropped,
        notes=(counts.dropped_note(table.count),) if counts.dropped else (),
        locate=table.locate,
        relearn=None,
    )


def _with_options(encoding: Encoding, options: DataOptions) -> Encoding:
    """The options that chose the model's terms cannot change now, but those about gaps can."""
    own = encoding.formula.text if encoding.formula else ""
    if options.formula and "".join(options.formula.split()) != "".join(own.split()):
        raise InputError("A model is scored on the terms of its own fit, so leave formula out.")
    if options.missing == "impute" and all(column.fill is None for column in encoding.inputs):
        raise InputError("Only a model fitted with missing='impute' has values to fill gaps with.")
    if not options.missing_values:
        return encoding
    codes = dict.fromkeys((*encoding.missing_values, *options.missing_values))
    return attrs.evolve(encoding, missing_values=tuple(codes))


def _weights(
    match: Match, fitted: Dataset, options: DataOptions
) -> tuple[str | None, bool, dict[str, Named]]:
    """The column of weights, whether they are counts, and the side columns."""

    def found(name: str | None) -> str | None:
        return match.find(name if name in fitted.encoding.layout else None)

    side = {key: match.renamed(own) for key, own in fitted.side_columns.items() if key != "trials"}
    total = fitted.side_columns.get("trials")
    own_trials = total.name if total else None
    (option, given), trials = options.weight, options.trials
    # The fit took its counts for trials, or had no weight but the trials.
    only_trials = fitted.only_trials
    if only_trials and option == "counts" and trials is None and not fitted.successes:
        given, trials = None, given
    if column := found(own_trials) if trials is None else match.frame.attach(trials, "trials"):
        side["trials"] = Named.column(column)
    elif total and not total.is_column:
        side["trials"] = match.renamed(total)
    elif fitted.successes:
        raise InputError("The model was fitted on successes, so give these rows' trials=.")
    if given is not None:
        return match.frame.attach(given, option), option == "counts", side
    return None if only_trials else found(fitted.weight_name), fitted.counted, side
