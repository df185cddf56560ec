"""Learning a table's encoding from its training rows: levels, classes and imputed values."""

from collections.abc import Iterator, Sequence
from typing import Any

import attrs

from gradfit.core.blocks import Source
from gradfit.core.errors import InputError
from gradfit.core.values import TargetKind
from gradfit.inputs.frames import Frame
from gradfit.naming import tidy
from gradfit.tables import Column
from gradfit.tables.labels_of_values import MANY_LEVELS, nearly_unique, word_for
from gradfit.tables.names import listed, quoted
from gradfit.terms.census import Census, Questions, Screen
from gradfit.terms.dataset import Dataset, Keep
from gradfit.terms.encoding import Encoding, Input, Shift
from gradfit.terms.faults import about_missing
from gradfit.terms.levels import arrange, numeral
from gradfit.terms.options import DataOptions
from gradfit.terms.preparing import require_width
from gradfit.terms.readers import Reader, columns_of, input_reader, raw_reader
from gradfit.terms.roles import Roles, assign_roles, number_reader
from gradfit.terms.sources import BlockMaker, Encoder, source_of
from gradfit.terms.targets import Target, labelled_target, numeric_target


def learn(
    x: Any,
    y: Any,
    options: DataOptions,
    wanted: TargetKind | None,
    intercept: bool,
    side: Sequence[str] = (),
) -> Dataset:
    frame = Frame(x)
    roles = assign_roles(frame, y, options, side)
    table, plan = roles.table, Plan.of(roles, options, frame.from_file, intercept, wanted)
    census, target = _examine(plan, wanted)
    side_readers, clusters = dict(plan.side), []
    for key in ("cluster", "cluster2")[: len(options.cluster)]:
        raw = plan.side[key]
        levels = tuple(raw.spelling(value) for value in census.weights(raw))
        side_readers[key] = input_reader(
            raw.column, Input(raw.name, "category", levels), (), unseen=0
        )
        clusters.append((raw.name, len(levels)))
    plan = attrs.evolve(plan, side=side_readers, successes=not census.fractions)
    counted = options.counts is not None
    if options.trials is not None:
        note = f"{roles.target!r} holds only 0 and 1, which are taken as numbers of successes."
        target = Target("binary", None, (note,) * (census.few <= {0, 1}))
    elif counted and wanted == "binary" and census.fractions and not target.classes:
        assert plan.screen.weight
        note = f"{roles.target!r} holds shares, so {roles.weight!r} is taken as their trials."
        target, counted = Target("binary", None, (note,)), False
        side_readers["trials"] = plan.screen.weight
        plan = attrs.evolve(plan, screen=Screen(None, plan.screen.required))
    kind, given = options.shift
    encoding = Encoding(
        plan.inputs(census),
        frame.names,
        roles.target if roles.target in frame.names else None,
        frame.named,
        Shift(kind, roles.shift if isinstance(given, str) else None) if roles.shift else None,
        options.missing_values,
        options.level_case == "merge",
    )
    if not census.dropped:
        plan = attrs.evolve(plan, screen=Screen(plan.screen.weight))
    if plan.target.levelled or target.classes not in (None, (0, 1)):
        plan = attrs.evolve(plan, target=class_reader(plan.target.column, target.classes, encoding))
    notes = [*table.notes, *roles.notes, *(note for c in roles.columns for note in c.notes)]
    notes += [*target.notes, *_assumed(plan, encoding.inputs, census)]
    return Dataset(
        source=plan.source(encoding.inputs, census),
        encoding=encoding,
        target_name=roles.target,
        weight_name=roles.weight or options.weight[0],
        offset_name=roles.shift or kind,
        target_kind=target.kind,
        classes=target.classes,
        counted=counted,
        trials="trials" in side_readers,
        clusters=tuple(clusters),
        rows_used=table.count - census.dropped,
        rows_dropped=census.dropped,
        notes=tuple(dict.fromkeys(notes)),
        locate=table.locate,
        plan=plan,
    )


def _examine(plan: "Plan", wanted: TargetKind | None) -> tuple[Census, Target]:
    """The census of the training rows, and what it shows the target to be."""
    roles, target, questions = plan.roles, plan.target, plan.questions()
    labelled = target.levelled or (roles.target in roles.categorical and wanted != "number")
    if labelled or wanted in ("classes", "ordered"):
        questions = attrs.evolve(questions, tallied=[*questions.tallied, target])
    elif wanted != "number" or plan.options.trials is not None:
        questions = attrs.evolve(questions, few=target)
    clusters = [reader for key, reader in plan.side.items() if key in ("cluster", "cluster2")]
    tallied = {reader.name: reader for reader in (*questions.tallied, *clusters)}
    questions = attrs.evolve(questions, tallied=list(tallied.values()))
    census = attrs.evolve(
        questions,
        exposure=None if plan.options.exposure is None else plan.shift,
        checked=[reader for reader in questions.tallied if not reader.levelled],
    ).ask(roles.table)
    if not census.live:
        why = dropped_note(census, roles.table.count) if census.dropped else "All have zero weight."
        raise InputError(f"There are no rows to fit. {why}")
    if labelled:
        return census, _labelled(plan, target, census, wanted)
    return census, numeric_target(target.name, census.few or census.weights(target), wanted)


@attrs.frozen(eq=False)
class Plan:
    """How a table's columns are read: all that it takes to learn the inputs from any rows."""

    roles: Roles
    options: DataOptions
    from_file: bool
    intercept: bool
    features: tuple[Reader, ...]
    target: Reader
    shift: Reader | None
    screen: Screen
    side: dict[str, Reader]
    successes: bool = False

    @classmethod
    def of(
        cls,
        roles: Roles,
        options: DataOptions,
        from_file: bool,
        intercept: bool,
        wanted: TargetKind | None,
    ) -> "Plan":
        table, codes, columns = roles.table, options.missing_values, columns_of(roles.table)
        for column in roles.columns:
            declared = column.name in roles.categorical
            if column.fault and not (declared and column.levels):
                raise InputError(column.fault)
            if declared and column.kind == "date":
                raise InputError(
                    f"{column.name!r} was read as dates. For categories, name it in the "
                    "ReadOptions' text as well."
                )
        features = tuple(raw_reader(columns[name], codes) for name in roles.features)
        target = _target_reader(columns[roles.target], codes, wanted)
        weight, shift = (number_reader(table, name, codes) for name in (roles.weight, roles.shift))
        side = {
            key: raw_reader(columns[name], codes)
            if key in ("cluster", "cluster2")
            else input_reader(columns[name], Input(name), codes)
            for key, name in roles.side.items()
        }
        required = [
            target,
            weight,
            shift,
            *side.values(),
            *(() if options.missing == "impute" else features),
        ]
        screen = Screen(weight, tuple(reader for reader in required if reader and reader.gaps))
        return cls(roles, options, from_file, intercept, features, target, shift, screen, side)

    def questions(self, keep: Keep | None = None) -> Questions:
        imputes = self.options.missing == "impute"
        lenient = imputes or self.options.missing == "drop"
        return Questions(
            screen=self.screen,
            refusal=None if lenient else about_missing(self.from_file),
            watched=[reader for reader in self.features if imputes and reader.gaps],
            tallied=list(filter(self._is_category, self.features)),
            averaged=[r for r in self.features if imputes and not self._is_category(r)],
            keep=keep,
        )

    def levels(self, reader: Reader, census: Census) -> dict[str, float]:
        weights = {reader.spelling(value): w for value, w in census.weights(reader).items()}
        return arrange(reader.name, weights, self.options.level_case, self.from_file)

    def inputs(self, census: Census, fallback: Sequence[Input] = ()) -> tuple[Input, ...]:
        """`fallback` gives the inputs for which the census found no value at all."""
        inputs = []
        for at, reader in enumerate(self.features):
            if not (found := self._input(reader, census)) and not fallback:
                raise InputError(
                    f"{reader.name!r} is missing in every row, so it cannot be imputed."
                )
            inputs.append(found or fallback[at]._replace(baseline=True))
        # Without an intercept, the first category's levels together take its place.
        categories = [at for at, column in enumerate(inputs) if len(column.levels) > 1]
        if categories and not self.intercept:
            inputs[categories[0]] = inputs[categories[0]]._replace(baseline=False)
        widest = max(inputs, key=lambda column: len(column.levels), default=Input(""))
        cause = f" Column {widest.name!r} has {len(widest.levels):,} levels."
        require_width(sum(column.width for column in inputs), cause * bool(widest.levels))
        return tuple(inputs)

    def source(self, inputs: tuple[Input, ...], census: Census) -> Source:
        """In rows that the census passed over, an unknown level passes for the commonest."""
        codes, merges = self.options.missing_values, self.options.level_case == "merge"
        readers = []
        for raw, column in zip(self.features, inputs, strict=True):
            weights = [*(self.levels(raw, census).values() if column.levels else ()), 0]
            commonest = weights.index(max(weights))
            readers.append(input_reader(raw.column, column, codes, merges, commonest))
        encoder, exposure = Encoder(inputs, tuple(readers)), self.options.exposure is not None
        maker = BlockMaker(
            encoder, self.target, self.screen, self.shift, exposure, self.side, self.successes
        )
        return source_of(self.roles.table, maker)

    def relearn(self, dataset: Dataset, keep: Keep) -> Dataset:
        questions = self.questions(keep)
        if not questions.tallied and not questions.watched:
            return dataset
        census = questions.ask(self.roles.table)
        inputs = self.inputs(census, fallback=dataset.encoding.inputs)
        encoding = attrs.evolve(dataset.encoding, inputs=inputs)
        return attrs.evolve(dataset, source=self.source(inputs, census), encoding=encoding)

    def _is_category(self, reader: Reader) -> bool:
        return reader.levelled or reader.name in self.roles.categorical

    def _input(self, reader: Reader, census: Census) -> Input | None:
        imputes = self.options.missing == "impute"
        if self._is_category(reader):
            if not (levels := self.levels(reader, census)):
                return None
            commonest = max(levels, key=levels.__getitem__)
            return Input(reader.name, "category", tuple(levels), commonest if imputes else None)
        raw = reader.column
        column = Input(
            raw.name,
            "date" if raw.kind == "date" else "number",
            convention=raw.convention,
            unit=raw.unit,
        )
        if not imputes:
            return column
        average = census.averages[reader.name]
        return column._replace(fill=average.mean) if average.weight else None


def class_reader(column: Column, classes: Sequence[Any] | None, encoding: Encoding) -> Reader:
    """The reader of a target: of its classes' numbers, if it has classes."""
    if classes is None:
        wanted = Input(column.name, "date" if column.kind == "date" else "number")
    else:
        wanted = Input(column.name, "category", tuple(map(word_for, classes)))
    return input_reader(column, wanted, encoding.missing_values, encoding.merges_case)


def _target_reader(column: Column, codes: tuple[str, ...], wanted: TargetKind | None) -> Reader:
    if wanted == "number" and column.kind == "text" and None not in map(numeral, column.levels):
        return input_reader(column, Input(column.name), codes)
    return raw_reader(column, codes)


def _labelled(plan: Plan, target: Reader, census: Census, wanted: TargetKind | None) -> Target:
    levels = plan.levels(target, census)
    if wanted is None and len(levels) > MANY_LEVELS and nearly_unique(len(levels), census.live):
        raise InputError(
            f"The target {target.name!r} has {len(levels):,} different labels in {census.live:,} "
            f"rows. Name another column with {'--target' if plan.from_file else 'y='}."
        )
    if listed_first := [word_for(v) for v in plan.options.levels.get(target.name, ())]:
        levels = {word: levels[word] for word in (*listed_first, *levels) if word in levels}
    elif target.column.ordered:
        levels = {word: levels[word] for word in target.column.levels if word in levels}
    elif wanted == "ordered" and None in map(numeral, levels):
        raise InputError(
            f"The cost needs the order of the classes of {target.name!r}, {listed(list(levels))}. "
            "List them from lowest to highest with levels=."
        )
    labels = getattr(target.column, "labels", {})
    if target.column.kind == "number":
        labels = {word: tidy(float(word)) for word in levels}
    return labelled_target(target.name, [labels.get(word, word) for word in levels], wanted)


def dropped_note(census: Census, rows: int) -> str:
    most = census.lacking.most_common()
    causes = ", ".join(f"{name!r} in {count:,}" for name, count in most[:8])
    return (
        f"Dropped {census.dropped:,} of {rows:,} rows for missing values: {causes}"
        + f", and {len(most) - 8} more columns" * (len(most) > 8)
        + "."
    )


def _assumed(plan: Plan, inputs: Sequence[Input], census: Census) -> Iterator[str]:
    if census.dropped:
        yield dropped_note(census, plan.roles.table.count)
    for name in (column.name for column in plan.roles.columns if column.kind == "date"):
        yield f"{name!r} holds dates, which are counted in days since 1970-01-01."
    for column, reader in zip(inputs, plan.features, strict=True):
        name, fill = column.name, column.fill
        if len(column.levels) == 1:
            yield f"{name!r} is {quoted(column.levels[0])} in every row, so it has no coefficient."
        elif column.levels and column.baseline:
            yield f"{name!r} is a category, and its baseline is {quoted(column.levels[0])}."
        if column.levels and plan.options.level_case == "merge":
            spellings = {reader.spelling(value) for value in census.weights(reader)}
            if merged := sorted(spellings - set(column.levels)):
                yield f"In {name!r}, {listed(merged)} joined levels that differ only in case."
        if count := census.gaps[name]:
            how = f"commonest level, {fill!r}" if column.levels else f"mean, {fill:.6g}"
            yield f"Filled {count:,} missing value{'s' * (count > 1)} of {name!r} with its {how}."
