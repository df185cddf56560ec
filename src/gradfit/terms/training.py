"""Learning a table's encoding from its training rows: levels, classes and imputed values."""

from typing import Any

import attrs
import numpy as np

from gradfit import registry
from gradfit.core.cost import Cost
from gradfit.core.errors import InputError
from gradfit.core.values import TargetKind
from gradfit.inputs.frames import Frame
from gradfit.naming import tidy
from gradfit.tables.labels_of_values import MANY_LEVELS, nearly_unique
from gradfit.tables.names import listed
from gradfit.tables.spellings import numeral
from gradfit.terms.coercion import columns_of, number_reader, raw_reader
from gradfit.terms.dataset import Dataset
from gradfit.terms.encoder import Encoder
from gradfit.terms.encoding import Encoding, Shift
from gradfit.terms.formula import Named
from gradfit.terms.inputs import InputLearner
from gradfit.terms.options import DataOptions, spelt
from gradfit.terms.readers import AnyReader, Reader, column_readers
from gradfit.terms.roles import Roles
from gradfit.terms.row_errors import about_missing
from gradfit.terms.sources import source_of
from gradfit.terms.statistics import Counts
from gradfit.terms.targets import DEFAULT_COSTS, Target, labelled_target, numeric_target


def learn(x: Any, y: Any, options: DataOptions, cost: Cost | None, intercept: bool) -> Dataset:
    frame, wanted = Frame(x), cost.traits.target if cost else None
    roles = Roles(frame, y, options, cost.traits.side_columns if cost else ())
    options = roles.options
    if options.trials is not None:
        if wanted in ("classes", "ordered"):
            raise InputError("With trials the target is a share, but this cost takes classes.")
        wanted = "number"
    learner = _learner(roles, intercept, wanted)
    counts, target, encoder = _examine(learner, wanted)
    table, counted = roles.table, options.counts is not None
    side = dict(roles.side)
    if options.trials is not None:
        paired = not side["trials"].is_column  # with failures, these can only be successes
        note = f"{roles.target.name!r} holds only 0 and 1, which are taken as numbers of successes."
        unclear = counts.few <= {0, 1} and not paired
        target = Target("binary", None, (*target.notes, *[note] * unclear))
        encoder = attrs.evolve(encoder, successes=paired or not counts.fractions)
    elif (
        counted and roles.weight and wanted == "binary" and counts.fractions and not target.classes
    ):
        note = f"{roles.target.name!r} holds shares, so {roles.weight!r} is taken as their trials."
        target, counted = Target("binary", None, (note,)), False
        side["trials"] = Named.column(roles.weight)
        encoder = attrs.evolve(encoder, side={**encoder.side, "trials": encoder.weights[0]})
    if roles.absorbed and cost is None:
        cost = Cost(registry.create(DEFAULT_COSTS[target.kind]))
    encoder = encoder if counts.dropped else attrs.evolve(encoder, required=())
    learner = attrs.evolve(learner, encoder=encoder, cost=cost)

    kind, given = options.shift
    units = _units(encoder.shift)
    encoding = Encoding(
        (),
        frame.names,
        roles.target.name if roles.target.name in frame.names else None,
        frame.named,
        roles.shift and Shift(kind, roles.shift.name if isinstance(given, str) else None, units),
        options.missing_values,
        options.level_case == "merge",
        roles.formula,
    )
    readers = encoder.target, *learner.readers, *learner.clusters, *encoder.weights, encoder.shift
    used = {own.name: own.column for own in column_readers(*readers, *encoder.side.values())}
    notes = [*table.notes, *roles.notes, *(note for c in used.values() for note in c.notes)]
    notes += [*target.notes, *encoding.notes]
    notes += [counts.dropped_note(table.count)] * bool(counts.dropped)
    for name in (name for name, column in used.items() if column.kind == "date"):
        if name not in roles.clusters and (name, True) not in roles.inputs:
            notes.append(f"{name!r} holds dates, which are counted in days since 1970-01-01.")
    without_inputs = Dataset(
        source=source_of(table, Encoder(target=encoder.target)),
        encoding=encoding,
        target_name=roles.target.name,
        target_units=_units(encoder.target),
        dated_target=isinstance(encoder.target, Reader) and encoder.target.column.kind == "date",
        weight_name=roles.weight or side.get("trials", Named.column(options.weight[0])).name,
        only_trials="trials" in side and len(encoder.weights) == 1,
        offset_name=roles.shift.name if roles.shift else kind,
        target_kind=target.kind,
        classes=target.classes,
        counted=counted,
        successes=encoder.successes,
        side_columns=side,
        drops_rows=options.drops_rows,
        rows_used=table.count - counts.dropped,
        rows_dropped=counts.dropped,
        notes=tuple(notes),
        locate=table.locate,
    )
    return learner.learn(without_inputs, counts)


def _units(reader: AnyReader | None) -> list[str]:
    return [own.column.unit for own in column_readers(reader)]


def _learner(roles: Roles, intercept: bool, wanted: TargetKind | None) -> InputLearner:
    """With a reader for every column that has a role."""
    columns, options = columns_of(roles.table), roles.options
    codes = options.missing_values

    def raw(name: str, is_category: bool = False) -> Reader:
        column = columns[name]
        if column.fault and not (column.levels and (is_category or name in roles.categorical)):
            # The file was read before the column was known to be a category.
            again = f" In Python, that is read_table(file, ReadOptions(text=[{name!r}]))."
            raise InputError(
                column.fault
                + again * (name in roles.categorical or is_category or (name, True) in roles.inputs)
            )
        return raw_reader(column, codes, roles.levels.get(name, ()))

    target: AnyReader | None = raw(roles.target.name) if roles.target.is_column else None
    numerals = isinstance(target, Reader) and None not in map(numeral, target.column.levels)
    if target is None or (wanted == "number" and target.levelled and numerals):
        target = number_reader(columns, roles.target, codes)
    shift = roles.shift and number_reader(columns, roles.shift, codes)
    # A flag on which a formula does arithmetic is read as a number.
    inputs = [raw(name, name in roles.absorbed) for name, _ in roles.inputs]
    inputs = [
        attrs.evolve(reader, levelled=False) if reader.levelled and not is_category else reader
        for reader, (_, is_category) in zip(inputs, roles.inputs, strict=True)
    ]
    clusters = [raw(name, True) for name in roles.clusters]
    imputed = len(inputs) - len(roles.absorbed) if options.missing == "impute" else 0
    encoder = Encoder(formula=roles.formula, shift=shift, exposure=options.exposure is not None)
    required = *clusters, *inputs[imputed:], *(raw(name, True) for name in roles.complete)
    encoder = encoder.with_labels(columns, codes, target, roles.weight, roles.side, required)
    return InputLearner(roles, intercept, inputs, imputed, clusters, encoder)


def _examine(learner: InputLearner, wanted: TargetKind | None) -> tuple[Counts, Target, Encoder]:
    """The counts of the training rows, what they show the target to be, and its encoder."""
    roles, options, encoder = learner.roles, learner.roles.options, learner.encoder
    reader, counter = encoder.target, learner.counter()
    assert reader is not None
    labelled = reader.levelled or (reader.name in roles.categorical and wanted != "number")
    tallied = [*counter.tallied, *[reader] * (labelled or wanted in ("classes", "ordered"))]
    # Missing values in a watched column are not errors: they are imputed once levels are known.
    filled: dict[Any, Any] = {own: attrs.evolve(own, fill=0.0) for own in counter.watched}
    checked = [filled.get(own, own) for own in tallied if not own.levelled]
    # The first pass checks the rest, but its messages could not name a formula's expression.
    checked += [reader] * (not roles.target.is_column)
    if encoder.shift and roles.shift and (encoder.exposure or not roles.shift.is_column):
        checked.append(encoder.shift)
    counter = attrs.evolve(
        counter,
        refusal=None if options.drops_rows else about_missing(roles.from_file),
        tallied=tallied,
        checked=[*checked, *(attrs.evolve(own, fill=0.0) for own in counter.averaged)],
        target=reader if wanted != "number" or options.trials is not None else None,
    )
    counts = counter.count(roles.table)
    if not counts.live:
        why = counts.dropped_note(roles.table.count) if counts.dropped else "All have zero weight."
        raise InputError(f"There are no rows to fit. {why}")
    if labelled and isinstance(reader, Reader):
        target, numbers = _labelled(learner, reader, counts, wanted)
        return counts, target, attrs.evolve(encoder, target=numbers)
    tally = counts.tallies.get(reader.name)
    target = numeric_target(reader.name, tally.values.tolist() if tally else counts.few, wanted)
    if target.classes not in (None, (0, 1)):
        if not isinstance(reader, Reader):
            raise InputError(f"Classes must be a column of their own, and not {reader.name}.")
        values = np.array(target.classes, np.float64)
        encoder = attrs.evolve(encoder, target=reader.recoded(values, range(len(values)), 0))
    return counts, target, encoder


def _labelled(
    learner: InputLearner, reader: Reader, counts: Counts, wanted: TargetKind | None
) -> tuple[Target, Reader]:
    """A target of labels, and the reader of their numbers."""
    name, tally, from_file = reader.name, counts.tallies[reader.name], learner.roles.from_file
    first = learner.roles.levels.get(name, ())
    words, positions, _ = learner.levels(reader, tally, [], strict=True, pools=False)
    if wanted is None and len(words) > MANY_LEVELS and nearly_unique(len(words), counts.live):
        raise InputError(
            f"The target {name!r} has {len(words):,} different labels in {counts.live:,} "
            f"rows. Name another column with {'--target' if from_file else 'y='}."
        )
    # With all but one listed, the order is known.
    known = reader.column.ordered or reader.column.kind == "flag" or len(first) >= len(words) - 1
    if wanted == "ordered" and not known and None in map(numeral, words):
        raise InputError(
            f"The cost needs the order of the classes of {name!r}: {listed(words)}. List them "
            f"from lowest to highest with {spelt(from_file, 'levels')}."
        )
    labels = getattr(reader.column, "labels", {})
    if reader.column.kind == "number":
        labels = {word: tidy(float(word)) for word in words}
    target = labelled_target(name, [labels.get(word, word) for word in words], wanted)
    return target, reader.recoded(tally.values, positions, 0)
