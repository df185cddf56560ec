"""Learning a model's inputs from the training rows, or from a fold of them."""

from collections.abc import Sequence

import attrs
import numpy as np

from gradfit.core.cost import Cost
from gradfit.core.errors import InputError
from gradfit.tables.names import listed, quoted
from gradfit.terms.absorbing import ready_to_probe, require_enough_rows, unbounded_levels
from gradfit.terms.categories import learn_levels
from gradfit.terms.counting import Counts, RowCounter
from gradfit.terms.dataset import Dataset, Keep
from gradfit.terms.encoder import Encoder
from gradfit.terms.guard import guarded_rows
from gradfit.terms.options import DataOptions
from gradfit.terms.readers import Reader, input_reader
from gradfit.terms.roles import Roles
from gradfit.terms.schema import Input
from gradfit.terms.sources import source_of


@attrs.frozen(eq=False)
class InputLearner:
    """All that it takes to learn the inputs from any of a table's rows.

    Attributes:
        readers: Of the inputs' columns as they are. The first so many are `imputed`.
        clusters: The readers of the clusters that are yet to be numbered.
        encoder: It has all but the inputs.
        keep: The rows of the fold, if these are not all the rows.
    """

    roles: Roles
    options: DataOptions
    from_file: bool
    intercept: bool
    readers: Sequence[Reader]
    imputed: int
    clusters: Sequence[Reader]
    encoder: Encoder
    cost: Cost | None = None
    keep: Keep | None = None

    def counter(self) -> RowCounter:
        pairs = [(r, kind) for r, (_, kind) in zip(self.readers, self.roles.inputs, strict=True)]
        tallied = [*self.clusters, *(reader for reader, is_category in pairs if is_category)]
        return RowCounter(
            encoder=self.encoder,
            watched=[reader for reader in self.readers[: self.imputed] if reader.gaps],
            tallied=list({reader.name: reader for reader in tallied}.values()),
            averaged=[reader for reader, is_category in pairs[: self.imputed] if not is_category],
            repeats=None if self.options.counts is None else self.encoder.weights[0],
            keep=self.keep,
        )

    def learn(self, start: Dataset, counts: Counts) -> Dataset:
        """`start` with inputs, and without the rows of absorbed levels that have no optimum."""
        learner, live = self, counts.live
        left_out: dict[str, list[str]] = {}
        while True:
            dataset, encoder = learner._encode(start, counts, strict=learner is self)
            if not self.roles.absorbed or self.cost is None:
                return dataset
            rows = guarded_rows(dataset, self.cost)
            rows = rows.where(self.keep) if self.keep else rows
            cost = ready_to_probe(self.cost, dataset, rows)
            masks, filters = unbounded_levels(dataset, rows, cost), []
            for at, mask in enumerate(masks, -len(masks)):
                if mask.any():
                    column, reader = encoder.inputs[at], encoder.readers[at]
                    filters.append(reader.without(np.flatnonzero(mask)))
                    words = [column.levels[level] for level in np.flatnonzero(mask)]
                    left_out.setdefault(column.name, []).extend(words)
            if not filters:
                break
            # Without those rows, another category's level may be left with one kind of target.
            required = (*learner.encoder.required, *filters)
            learner = attrs.evolve(self, encoder=attrs.evolve(self.encoder, required=required))
            if not (counts := learner.counter().count(self.roles.table)).live:
                raise InputError(
                    f"No row is left to fit: no absorbed level of {listed(left_out)} has a finite "
                    "optimum, as the target never varies within one."
                )
        if self.keep is None and self.options.few_rows != "allow":
            require_enough_rows(dataset, rows, cost, self.from_file)
        if not (lost := live - counts.live):
            return dataset
        which = " and ".join(
            f"{len(words):,} level{'s' * (len(words) > 1)} of {name!r} ({listed(words, 3)})"
            for name, words in left_out.items()
        )
        note = (
            f"Left out {which}, with {lost:,} row{'s' * (lost > 1)}: each one's targets are all at "
            "one end of their range, so its effect has no finite optimum."
        )
        used, dropped = dataset.rows_used - lost, dataset.rows_dropped + lost
        return attrs.evolve(
            dataset, rows_used=used, rows_dropped=dropped, notes=(*dataset.notes, note)
        )

    def relearn(self, dataset: Dataset, keep: Keep) -> Dataset:
        learner = attrs.evolve(self, keep=keep)
        counter = learner.counter()
        if not counter.tallied and not counter.watched:
            return dataset
        fold = learner.learn(dataset, counter.count(self.roles.table))
        return attrs.evolve(dataset, source=fold.source, encoding=fold.encoding)

    def _encode(self, start: Dataset, counts: Counts, strict: bool) -> tuple[Dataset, Encoder]:
        notes, inputs, readers = list(start.notes), [], []
        for at, (name, is_category) in enumerate(self.roles.inputs):
            if is_category and len(counts.tallies[name].values):
                column, reader = self._category(at, counts, notes, strict and not self.keep)
            elif not is_category and (at >= self.imputed or counts.averages[name].weight):
                column, reader = self._number(at, counts)
            elif self.keep:  # the fold has no value at all, so the other rows' must do
                column = start.encoding.inputs[at]._replace(baseline=True)
                merges = start.encoding.merges_case
                reader = input_reader(
                    self.readers[at].column, column, self.options.missing_values, merges
                )
            else:
                raise InputError(f"{name!r} is missing in every row, so it cannot be imputed.")
            if gaps := counts.gaps[name]:
                fill = column.fill
                how = f"commonest level, {fill!r}" if is_category else f"mean, {fill:.6g}"
                notes.append(
                    f"Filled {gaps:,} missing value{'s' * (gaps > 1)} of {name!r} with its {how}."
                )
            inputs.append(column)
            readers.append(reader)
        formula = self.roles.formula
        encoding = attrs.evolve(start.encoding, inputs=tuple(inputs))
        # Without an intercept, the first category's levels together take its place.
        first = next((at for at, column in enumerate(inputs) if len(column.levels) > 1), None)
        if (
            first is not None
            and not encoding.has_intercept(self.intercept)
            and (not formula or formula.only_picks_columns)
        ):
            inputs[first] = inputs[first]._replace(baseline=False)
        notes += [note for column in inputs for note in _about_levels(column)]

        side, clusters = dict(self.encoder.side), list(start.clusters)
        for key, reader in zip(("cluster", "cluster2"), self.clusters, strict=False):
            found = counts.tallies[reader.name].values
            side[key] = reader.recoded(found, np.arange(len(found)), 0)
            clusters.append((reader.name, len(found)))
        others = attrs.evolve(self.encoder, side=side)
        encoder = attrs.evolve(others, inputs=tuple(inputs), readers=tuple(readers))
        if encoder.computed and not self.keep:
            RowCounter(encoder=encoder, checked=encoder.computed).count(self.roles.table)
        return attrs.evolve(
            start,
            source=source_of(self.roles.table, encoder),
            encoding=attrs.evolve(encoding, inputs=tuple(inputs)),
            clusters=tuple(clusters),
            notes=tuple(dict.fromkeys(notes)),
            relearn=attrs.evolve(self, encoder=others, clusters=()).relearn,
        ), encoder

    def _category(
        self, at: int, counts: Counts, notes: list[str], strict: bool
    ) -> tuple[Input, Reader]:
        """In rows that were not counted, an unknown level passes for the pool or the commonest."""
        raw = self.readers[at]
        tally, first = counts.tallies[raw.name], self.roles.levels.get(raw.name, ())
        levels = learn_levels(raw, tally, first, self.options, self.from_file)
        if strict:
            levels.require_listed(raw.name)
        notes += levels.notes
        fill = levels.commonest if at < self.imputed else None
        column = Input(
            raw.name,
            "category",
            tuple(levels.names),
            None if fill is None else levels.names[fill],
            pool=levels.pool,
            absorbed=raw.name in self.roles.absorbed,
        )
        other = len(levels.names) - 1 if levels.pool else levels.commonest
        return column, attrs.evolve(raw.recoded(tally.values, levels.positions, other), fill=fill)

    def _number(self, at: int, counts: Counts) -> tuple[Input, Reader]:
        reader = self.readers[at]
        raw, is_date = reader.column, reader.column.kind == "date"
        fill = counts.averages[raw.name].mean if at < self.imputed else None
        column = Input(
            raw.name,
            "date" if is_date else "number",
            fill=fill,
            convention=raw.convention,
            unit=raw.unit,
            zoned=raw.zoned if is_date else None,
        )
        return column, reader if fill is None else attrs.evolve(reader, fill=fill)


def _about_levels(column: Input) -> list[str]:
    name, levels = column.name, column.levels
    if len(levels) == 1:
        return [f"{name!r} is {quoted(levels[0])} in every row, so it has no coefficient."]
    if column.absorbed:
        return [f"The {len(levels):,} levels of {name!r} are absorbed."]
    if levels and column.baseline:
        return [f"{name!r} is a category, and its baseline is {quoted(levels[0])}."]
    return []
