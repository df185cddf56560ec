"""Learning a model's inputs from the training rows, or from a fold of them."""

from collections.abc import Sequence
from typing import Any

import attrs
import numpy as np
from numpy.typing import NDArray

from gradfit.core.cost import Cost
from gradfit.core.errors import InputError, did_you_mean
from gradfit.core.matrix import Positions
from gradfit.core.rows import Keep
from gradfit.tables import Chunk, Table
from gradfit.tables.names import listed, quoted
from gradfit.terms.coercion import input_reader
from gradfit.terms.dataset import CLUSTER_SIDES, Dataset
from gradfit.terms.encoder import Encoder
from gradfit.terms.encoding import Input
from gradfit.terms.fixed_effects import separated_groups, unbounded_levels
from gradfit.terms.levels import (
    baseline_note,
    equal_values_note,
    match_levels,
    merge_levels,
    sort_levels,
)
from gradfit.terms.readers import Reader, SameGroup
from gradfit.terms.roles import Roles
from gradfit.terms.short_levels import require_enough_rows
from gradfit.terms.sources import source_of
from gradfit.terms.statistics import Counts, RowCounter, Tally
from gradfit.terms.validation import guarded_rows, start_cost

POOL = "(other)"


@attrs.frozen(eq=False)
class InputLearner:
    """All that it takes to learn the inputs from any of a table's rows.

    Attributes:
        readers: Of the inputs' raw columns. The first `imputed` of them have missing values filled.
        clusters: The readers of the clusters that are yet to be numbered.
        encoder: The encoder of everything but the inputs.
        keep: The rows of the fold, if these are not all the rows.
    """

    roles: Roles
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
            repeats=None if self.roles.options.counts is None else self.encoder.weights[0],
            keep=self.keep,
        )

    def learn(self, start: Dataset, counts: Counts) -> Dataset:
        """`start` with inputs, and without the rows of absorbed levels that have no optimum."""
        learner, live, between, more = self, counts.live, 0, True
        left_out: dict[str, list[str]] = {}
        while True:
            dataset, encoder = learner._encode(start, counts, strict=learner is self)
            if not self.roles.absorbed or self.cost is None:
                return dataset
            rows = guarded_rows(dataset, self.cost)
            rows = rows.where(self.keep) if self.keep else rows
            cost = start_cost(self.cost, rows, dataset)[0]
            masks, more = unbounded_levels(dataset, rows, cost) if more else ([], False)
            filters: list[Reader | SameGroup] = []
            for at, mask in enumerate(masks, -len(masks)):
                if mask.any():
                    column, reader = encoder.inputs[at], encoder.readers[at]
                    filters.append(reader.without(np.flatnonzero(mask)))
                    words = [column.levels[level] for level in np.flatnonzero(mask)]
                    left_out.setdefault(column.name, []).extend(words)
            if not (single := bool(filters)):
                for groups in separated_groups(dataset, rows, cost):
                    readers = tuple(encoder.readers[at] for at in groups)
                    filters.append(SameGroup(readers, tuple(groups.values())))
            if not filters:
                break
            # Without those rows, another category's level may be left with one kind of target.
            required = (*learner.encoder.required, *filters)
            learner = attrs.evolve(self, encoder=attrs.evolve(self.encoder, required=required))
            before, counts = counts.live, learner.counter().count(self.roles.table)
            between += 0 if single else before - counts.live
            if not counts.live:
                raise InputError(
                    f"No row is left to fit: no absorbed level of {listed(self.roles.absorbed)} "
                    "has a finite optimum, as the target never varies within one."
                )
        if self.keep is None and self.roles.options.few_rows != "allow":
            require_enough_rows(dataset, rows, cost, self.roles.from_file)
        if not (lost := live - counts.live):
            return dataset
        if self.keep:  # the held-out rows of those levels are still to be scored
            every = attrs.evolve(encoder, required=self.encoder.required)
            return attrs.evolve(dataset, unfiltered=source_of(self.roles.table, every))
        which = " and ".join(
            f"{len(words):,} level{'s' * (len(words) > 1)} of {name!r} ({listed(words, 3)})"
            for name, words in left_out.items()
        )
        notes = list(dataset.notes)
        if within := lost - between:
            notes.append(
                f"Left out {which}, with {within:,} row{'s' * (within > 1)}: each one's targets "
                "are all at one end of their range, so its effect has no finite optimum."
            )
        if between:
            notes.append(
                f"Left out {between:,} row{'s' * (between > 1)} that two absorbed categories "
                "together predict perfectly, so that their effects have no finite optimum."
            )
        used, dropped = dataset.rows_used - lost, dataset.rows_dropped + lost
        return attrs.evolve(dataset, rows_used=used, rows_dropped=dropped, notes=tuple(notes))

    def relearn(self, dataset: Dataset, keep: Keep) -> Dataset:
        learner = attrs.evolve(self, keep=keep)
        counter = learner.counter()
        if not counter.tallied and not counter.watched:
            return dataset
        fold = learner.learn(dataset, counter.count(self.roles.table))
        own = {name: getattr(fold, name) for name in ("source", "encoding", "unfiltered")}
        return attrs.evolve(dataset, **own)

    def _encode(self, start: Dataset, counts: Counts, strict: bool) -> tuple[Dataset, Encoder]:
        notes, inputs, readers = list(start.notes), [], []
        numbers = [name for name, is_category in self.roles.inputs if not is_category]
        coded = () if self.keep else _coded_columns(self.roles.table, numbers)
        for reader in self.counter().tallied if self.roles.from_file else ():
            notes += _notes_on_numbered_groups(reader, counts.tallies[reader.name].values)
        for at, (name, is_category) in enumerate(self.roles.inputs):
            if is_category and len(counts.tallies[name].values):
                column, reader = self._category(at, counts, notes, strict and not self.keep, start)
            elif not is_category and (at >= self.imputed or counts.averages[name].weight):
                column, reader = self._number(at, counts, name in coded)
            elif self.keep:  # the fold has no value at all, so the other rows' must do
                column = start.encoding.inputs[at]._replace(baseline=True)
                merges = start.encoding.merges_case
                reader = input_reader(
                    self.readers[at].column, column, self.roles.options.missing_values, merges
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
        encoding = attrs.evolve(start.encoding, inputs=tuple(inputs))
        # Without an intercept, the first category's levels together take its place.
        if not encoding.has_intercept(self.intercept) and not encoding.makes_terms:
            for at in [at for at, column in enumerate(inputs) if len(column.levels) > 1][:1]:
                inputs[at] = inputs[at]._replace(baseline=False)
        for column in inputs:
            name, levels = column.name, column.levels
            if len(levels) == 1:
                notes.append(
                    f"{name!r} is {quoted(levels[0])} in every row, so it has no coefficient."
                )
            elif column.absorbed:
                notes.append(f"The {len(levels):,} levels of {name!r} are absorbed.")
            elif levels and column.baseline and not encoding.makes_terms:
                notes.append(baseline_note(name, levels))

        side, clusters = dict(self.encoder.side), list(start.clusters)
        whole = {(c.name, len(c.levels)): own for c, own in zip(inputs, readers, strict=True)}
        for key, reader in zip(CLUSTER_SIDES, self.clusters, strict=False):
            tally = counts.tallies[reader.name]
            # An input with a level for each value has numbered them already.
            if numbered := whole.get((reader.name, len(tally.values))):
                side[key] = numbered
                clusters.append((reader.name, len(tally.values)))
                continue
            codes = np.arange(len(tally.values))
            if reader.column.kind == "text":  # a cluster may be spelt in several ways
                codes = self.levels(reader, tally, notes, strict=False, pools=False)[1]
            side[key] = reader.recoded(tally.values, codes, 0)
            clusters.append((reader.name, int(codes.max()) + 1))
        others = attrs.evolve(self.encoder, side=side)
        encoder = attrs.evolve(others, inputs=tuple(inputs), readers=tuple(readers))
        if encoder.computed and not self.keep:
            RowCounter(encoder=encoder, checked=encoder.computed).count(self.roles.table)
        return attrs.evolve(
            start,
            source=source_of(self.roles.table, encoder),
            encoding=attrs.evolve(encoding, inputs=tuple(inputs)),
            clusters=tuple(clusters),
            filled=any(counts.gaps.values()),
            notes=tuple(dict.fromkeys(notes)),
            relearn=attrs.evolve(self, encoder=others, clusters=()).relearn,
        ), encoder

    def _category(
        self, at: int, counts: Counts, notes: list[str], strict: bool, start: Dataset
    ) -> tuple[Input, Reader]:
        """A category's input and reader. An unseen level is read as the pool or the commonest."""
        raw = self.readers[at]
        tally = counts.tallies[raw.name]
        names, positions, pool = self.levels(raw, tally, notes, strict)
        commonest = int(np.bincount(positions, tally.weights).argmax())
        fill = commonest if at < self.imputed else None
        word, absorbed = None if fill is None else names[fill], raw.name in self.roles.absorbed
        other = len(names) - 1 if pool else commonest
        if self.keep and not absorbed:  # a fold keeps empty columns, since a penalty may name them
            names = list(dict.fromkeys([*names, *start.encoding.inputs[at].levels]))
        column = Input(raw.name, "category", tuple(names), word, pool=pool, absorbed=absorbed)
        column = column._replace(cased=bool(pool) and self.roles.options.level_case == "keep")
        return column, attrs.evolve(raw.recoded(tally.values, positions, other), fill=fill)

    def levels(
        self, reader: Reader, tally: Tally, notes: list[str], strict: bool, pools: bool = True
    ) -> tuple[list[str], Positions, str | None]:
        """A column's levels in order, the level of each value in the tally, and any pool's name.

        If `strict`, a listed level must be in some row: a typo would change the order unnoticed.
        """
        name, options = reader.name, self.roles.options
        first, merges = self.roles.levels.get(name, ()), options.level_case == "merge"
        names = words = reader.spellings(tally.values)
        if reader.column.kind != "number":  # numbers are in order, and each has one spelling
            weights = dict(zip(words, tally.weights.tolist(), strict=True))
            merged = merge_levels(name, weights, options.level_case, self.roles.from_file)
            in_order = reader.column.ordered or not reader.levelled
            names = list(merged) if in_order else sort_levels(merged)
            notes += equal_values_note(name, names)
            if merges and (twins := sorted(weights.keys() - merged.keys())):
                notes.append(
                    f"In {name!r}, {listed(twins)} joined levels that differ only in case."
                )
        found = match_levels(first, names, merges) if first else []
        if strict and None in found:
            word = first[found.index(None)]
            hint = did_you_mean(word, names[:1000]) or f" It has {listed(names)}."
            raise InputError(f"levels lists {quoted(word)}, which is in no row of {name!r}.{hint}")
        leading = [names[at] for at in dict.fromkeys(found) if at is not None]
        names = list(dict.fromkeys([*leading, *names])) if leading else names
        positions = np.arange(len(words))
        if names != words:
            positions = np.array(match_levels(words, names, merges), np.intp)
        rare = np.bincount(positions, tally.rows) < (options.rare_levels or 0) * pools
        rare[: len(leading)] = False
        if not rare.any():
            return names, positions, None
        if rare.all() and name in self.roles.absorbed and not self.keep:
            raise InputError(
                f"Every level of {name!r} has under {options.rare_levels:,} rows, so pooling them "
                "would leave nothing to absorb. Lower rare_levels, or leave it out."
            )
        pool, pooled = POOL, [names[at] for at in np.flatnonzero(rare)]
        names = [names[at] for at in np.flatnonzero(~rare)]
        while pool in names:
            pool = f"({pool})"
        notes.append(
            f"In {name!r}, {pool!r} pools the {len(pooled):,} level{'s' * (len(pooled) > 1)} "
            f"of under {options.rare_levels:,} rows ({listed(pooled, 3)}), and any new one."
        )
        return [*names, pool], np.where(rare, len(names), np.cumsum(~rare) - 1)[positions], pool

    def _number(self, at: int, counts: Counts, coded: bool) -> tuple[Input, Reader]:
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
            coded=coded,
        )
        return column, reader if fill is None else attrs.evolve(reader, fill=fill)


def _coded_columns(table: Table, names: Sequence[str]) -> set[str]:
    """The columns that have no 0 in the first chunk, and 1 and 2 in a sample of it."""

    def coded(chunk: Chunk) -> set[str]:
        heads = {name: own[:: len(own) // 1000 | 1] for name, own in chunk.values.items()}
        whole = (name for name, head in heads.items() if len(head) and not head.item(0) % 1 > 0)
        return {n for n in whole if 2 in heads[n] and 1 in heads[n] and 0 not in chunk.values[n]}

    # On a cluster, even the first rows would take a pass.
    return set() if table.runs_in_parallel else next(table.map_chunks(names, coded), set())


def _notes_on_numbered_groups(reader: Any, values: NDArray[Any]) -> list[str]:
    """A table that was read before its roles were known may have lost its groups' spellings."""
    name = reader.name
    if reader.column.kind != "number" or not len(values):
        return []
    remedy = f"Read it as text, with read_table(file, ReadOptions(text=[{name!r}]))."
    if values.dtype.kind == "f" and np.abs(values).max() >= 2**53:
        raise InputError(
            f"{name!r} was read as numbers, which cannot tell ids this long apart. {remedy}"
        )
    merged = f"{name!r} was read as numbers, so 1.1 and 1.10 would be one group. {remedy}"
    return [merged] * bool((values % 1).any())
