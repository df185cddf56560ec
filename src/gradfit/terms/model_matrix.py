"""A formula's terms as columns: products of numbers, feature maps and coded categories."""

import functools
import itertools
import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from fractions import Fraction
from typing import Any, NamedTuple

import attrs
import numpy as np
from numpy.typing import NDArray

from gradfit import registry
from gradfit.core.design import Columns
from gradfit.core.errors import InputError
from gradfit.core.layout import Feature
from gradfit.core.matrix import Array, Matrix, Positions
from gradfit.core.plugin import Plugin
from gradfit.core.rows import Rows
from gradfit.numerics import Coded, Dense, stack
from gradfit.terms.encoding import Encoding, Features, Input
from gradfit.terms.formula import Expression, Factor, Named, Term, evaluate
from gradfit.terms.levels import baseline_note
from gradfit.terms.maps import Call, MapStage, learn_map

MAX_COLUMNS = 1_000_000
MAX_STORED_COLUMNS = 5_000
_HIGHEST_CENTRED_POWER = 20


def spans_of(inputs: Sequence[Input]) -> list[Positions]:
    """The positions of each input's columns."""
    edges = itertools.accumulate((column.width for column in inputs), initial=0)
    return [np.arange(*ends) for ends in itertools.pairwise(edges)]


def codes_of(matrix: Matrix, span: Positions) -> NDArray[np.intp]:
    """Each row's level, from the indicators of a category that has a baseline."""
    part = matrix.columns(span)
    if isinstance(part, Coded) and part.values is None:
        return part.codes.astype(np.intp, copy=False)
    return np.rint(part.matvec(np.arange(1.0, len(span) + 1))).astype(np.intp)


class Part(NamedTuple):
    """A factor as one term codes it. A category leaves out its first `skipped` levels: 0 or 1."""

    factor: Factor
    width: int
    skipped: int = 0


@attrs.frozen(eq=False)
class _Reading:
    """Where a formula finds its columns among the inputs."""

    numbers: Mapping[str, int]
    categories: Mapping[str, Positions]

    @classmethod
    def of(cls, inputs: Sequence[Input]) -> "_Reading":
        pairs = list(zip(inputs, spans_of(inputs), strict=True))
        numbers = {column.name: int(span[0]) for column, span in pairs if not column.levels}
        return cls(numbers, {column.name: span for column, span in pairs if column.levels})

    def columns(self, matrix: Matrix) -> dict[str, Array]:
        x = matrix.columns(np.array(list(self.numbers.values()), np.intp)).toarray()
        return dict(zip(self.numbers, x.T, strict=True))

    def arguments(self, factor: Factor, matrix: Matrix) -> Dense:
        return Dense(_arguments(factor, self.columns(matrix)).T)


def _arguments(factor: Factor, columns: Mapping[str, Array]) -> Array:
    return np.array([evaluate(named.expression, columns.__getitem__) for named in factor.arguments])


@attrs.frozen
class Formula:
    """Stands for a formula wherever a fit's feature maps are listed, as in a checkpoint."""

    text: str  # without its spaces, which change nothing


class TermsStage:
    """The stage that makes a formula's terms of the inputs.

    Attributes:
        maps: For each factor that is a feature map, its stage and the features that it makes.
        terms: The parts of each term. In its columns the first part varies fastest, as in R.
    """

    def __init__(
        self,
        encoding: Encoding,
        intercept: bool,
        maps: Mapping[str, tuple[MapStage, Sequence[Feature]]],
    ) -> None:
        assert encoding.formula is not None
        self.plugin, self.maps = Plugin(Formula("".join(encoding.formula.text.split()))), maps
        self._reading = _Reading.of(encoding.inputs)
        self._levels = {column.name: column.levels for column in encoding.inputs if column.levels}
        absorbed = [
            (Factor(c.name, "category", (Named.column(c.name),)),) for c in encoding.absorbed
        ]
        self._reported = [term for term in encoding.formula.terms if term not in absorbed]
        self.terms = self._code(self._reported, absorbed, intercept)
        sizes = [math.prod(part.width for part in term) for term in self.terms]
        self._starts = list(itertools.accumulate(sizes, initial=0))
        self.cells = sum(
            2 * math.prod(p.width for p in t if p.factor.kind != "category") for t in self.terms
        )
        reported = self._starts[len(self._reported)]
        if reported > MAX_COLUMNS or self.cells > 2 * MAX_STORED_COLUMNS:
            raise InputError(
                f"The formula makes {reported:,} columns. The limit is {MAX_COLUMNS:,}, and "
                f"{MAX_STORED_COLUMNS:,} if each set of levels counts as one."
            )
        self._places = [self._place(*pair) for pair in zip(self.terms, self._starts, strict=False)]

    @classmethod
    def learn(
        cls, encoding: Encoding, intercept: bool, rows: Rows, notes: list[str], call: Call
    ) -> "TermsStage":
        assert encoding.formula is not None
        reading, maps = _Reading.of(encoding.inputs), {}
        for factor in (factor for factor in encoding.formula.factors if factor.kind == "map"):
            plugin = Plugin(registry.create(factor.plugin, dict(factor.options)))
            inputs = [Feature(named.name) for named in factor.arguments]
            own = rows.mapped(functools.partial(reading.arguments, factor), len(inputs))
            stage, made = learn_map(plugin, own, inputs, True, notes, call)
            if stage is None:
                raise InputError(f"In the formula, {factor.name} takes none of its columns.")
            maps[factor.name] = stage, made
        terms = cls(encoding, intercept, maps)
        based = {
            part.factor.name
            for term in terms.terms[: len(terms._reported)]
            for part in term
            if part.skipped and part.width
        }
        notes += [
            baseline_note(c.name, c.levels) for c in encoding.inputs if c.name in based and c.levels
        ]
        notes += terms._lost_terms()
        reported = terms.features[: terms._starts[len(terms._reported)]]
        for name, count in Counter(feature.name for feature in reported).most_common(1):
            if count > 1:
                raise InputError(
                    f"Two of the formula's coefficients would be named {name!r}. Rename a column."
                )
        return terms

    def _lost_terms(self) -> Iterator[str]:
        """Notes for where R's rule takes `x:g` to cover `g`, though it has only slopes."""
        sets = [frozenset(part.factor for part in term) for term in self.terms]
        for term, whole in zip(self.terms[: len(self._reported)], sets, strict=False):
            based = [part.factor for part in term if part.skipped and part.width]
            for factor in based if len(term) > 1 else ():
                rest = whole - {factor}
                extras = (other - rest for other in sets if rest <= other and other is not whole)
                if not any(all(f.kind == "category" or f.is_comparison for f in e) for e in extras):
                    lost = ":".join(part.factor.name for part in term if part.factor != factor)
                    yield (
                        f"As in R, {lost!r} has no effect at the baseline of {factor.name!r}, so "
                        f"the fit depends on that baseline. Add {lost!r} to the formula to free it."
                    )

    def _code(
        self, terms: Sequence[Term], absorbed: Sequence[Term], intercept: bool
    ) -> list[list[Part]]:
        """R's rule: a category has a baseline if an earlier term covers the rest of its term."""
        coded, earlier = [], [frozenset(term) for term in absorbed]
        for term in (*terms, *absorbed):
            parts = []
            for factor in term:
                if factor.kind != "category" and not factor.is_comparison:
                    width = len(self.maps[factor.name][1]) if factor.kind == "map" else 1
                    parts.append(Part(factor, width))
                    continue
                rest = frozenset(term) - {factor}
                levels = 2 if factor.is_comparison else len(self._levels[factor.name])
                covered = not rest or any(rest <= other for other in earlier)
                # Without an intercept, the first category's levels together take its place.
                skipped = int(covered and (intercept or levels < 2))
                intercept |= levels > 1
                parts.append(Part(factor, levels - skipped, skipped))
            coded.append(parts)
            earlier.append(frozenset(term))
        return coded

    @staticmethod
    def _place(term: list[Part], start: int) -> NDArray[np.intp]:
        """The term's positions, by column of its numbers and then by set of levels."""
        widths = [part.width for part in term]
        grid = np.arange(start, start + math.prod(widths)).reshape(widths, order="F")
        order = sorted(range(len(term)), key=lambda at: term[at].factor.kind == "category")
        numbers = math.prod(part.width for part in term if part.factor.kind != "category")
        return grid.transpose(order).reshape((numbers, grid.size // numbers), order="F")

    def __call__(self, x: Columns) -> Columns:
        if isinstance(x, np.ndarray):
            return self(Dense(x)).toarray()
        count, found = x.shape[0], self._factors(x)
        parts: list[Matrix] = []
        positions: list[Positions] = []
        for term, places in zip(self.terms, self._places, strict=True):
            numbers, codes, size = None, None, 1
            for factor, width, skipped in term:
                own = found[factor]
                if factor.is_comparison and not skipped:
                    own = np.vstack([own, 1 - own])  # if one is redundant, it is the second
                if factor.kind == "category":
                    level = own if skipped else own + 1  # counted from 1, with 0 for the baseline
                    if codes is not None:
                        level = (codes + size * (level - 1)) * ((codes > 0) & (level > 0))
                    codes = level
                    size *= width
                elif numbers is None:
                    numbers = own
                else:
                    numbers = (own[:, None] * numbers).reshape(len(own) * len(numbers), count)
            if codes is not None:
                parts += [
                    Coded(codes, size, own) for own in ([None] if numbers is None else numbers)
                ]
                positions += list(places)
            elif numbers is not None:
                parts.append(Dense(numbers.T))
                positions.append(places[:, 0])
        return stack(parts, positions)

    def _factors(self, x: Matrix) -> dict[Factor, NDArray[Any]]:
        """Each category's codes, and each other factor's columns as rows."""
        columns = self._reading.columns(x)
        found: dict[Factor, NDArray[Any]] = {}
        for factor in {part.factor for term in self.terms for part in term}:
            if factor.kind == "category":
                found[factor] = codes_of(x, self._reading.categories[factor.name])
                continue
            values = _arguments(factor, columns)
            found[factor] = self.maps[factor.name][0](values.T).T if factor.plugin else values
        return found

    @functools.cached_property
    def features(self) -> Sequence[Feature]:
        features, absorbed = [], []
        factors = {part.factor for term in self.terms for part in term}
        made = [feature.name for _, own in self.maps.values() for feature in own]
        uses = Counter([*made, *(f.name for f in factors if f.kind == "number")])
        numbers = {f.name for f in factors if f.kind == "number"}

        def names(part: Part) -> list[str]:
            name = part.factor.name
            if part.factor.kind == "category":
                return [f"{name}={level}" for level in self._levels[name][part.skipped :]]
            if part.factor.is_comparison and not part.skipped:
                return [f"{name}=1", f"{name}=0"]
            own = [feature.name for feature in self.maps[name][1]] if part.factor.plugin else [name]
            if own in ([name], [part.factor.arguments[0].name]):
                return [name]
            return own if all(uses[n] == 1 for n in own) else [f"{name}:{n}" for n in own]

        for at, term in enumerate(self.terms):
            kinds = [(part.factor.name, part.factor.kind == "category") for part in term]
            name = "*".join(
                f"C({n})" if is_category and n in numbers else n for n, is_category in kinds
            )
            category = "*".join(n for n, _ in kinds) if all(kind for _, kind in kinds) else None
            columns = tuple(dict.fromkeys(c for part in term for c in part.factor.columns))
            own = self.maps.get(name)
            unit = own[1][0].unit if own and own[1] else ""
            shared = category, name, columns, unit, at >= len(self._reported)
            if at >= len(self._reported):
                absorbed.append((Feature("", *shared), self._levels[category or ""][1:]))
                continue
            for pieces in itertools.product(*map(names, reversed(term))):
                features.append(Feature("*".join(reversed(pieces)), *shared))
        return Features(features, absorbed) if absorbed else tuple(features)

    @functools.cached_property
    def _polynomials(self) -> dict[tuple[frozenset[tuple[str, int]], tuple[Part, ...]], int]:
        """Each term's index, keyed by its integer powers of columns and its other parts."""
        keys = []
        for term in self.terms:
            powers: Counter[str] = Counter()
            others = []
            for part in term:
                is_number = part.factor.kind == "number"
                if power := is_number and _whole_powers(part.factor.arguments[0].expression):
                    powers += power
                else:
                    others.append(part)
            keys.append((frozenset(powers.items()), tuple(others)))
        # Two spellings of one product would have the same key.
        return dict(zip(keys, itertools.count())) if len(set(keys)) == len(keys) else {}

    @functools.cached_property
    def movable(self) -> Positions | None:
        """The columns that can be centred: those in integer powers only, with all lower powers."""
        known, fixed, raised = self._polynomials, set[str](), set[str]()
        for powers, others in known:
            fixed.update(c for p in others if p.factor.kind != "category" for c in p.factor.columns)
            for name, power in powers:
                lower = frozenset((Counter(dict(powers)) - Counter([name])).items())
                if (lower or others) and (lower, others) not in known:
                    fixed.add(name)
                if power > 1 or len(powers) > 1:
                    raised.add(name)
        free = [at for name, at in self._reading.numbers.items() if name not in fixed]
        return np.array(free, np.intp) if raised - fixed else None

    def shift(self, centre: Array) -> Iterator[tuple[int, int | None, Fraction]]:
        known = self._polynomials
        for (powers, others), at in known.items():
            pairs = [(n, k, Fraction(centre[self._reading.numbers[n]])) for n, k in powers]
            choices = [range(0 if middle else k, k + 1) for _, k, middle in pairs]
            for kept in itertools.product(*choices) if any(c for *_, c in pairs) else ():
                each = list(zip(pairs, kept, strict=True))
                factor = math.prod(math.comb(k, j) * (-c) ** (k - j) for (_, k, c), j in each)
                lower = known.get((frozenset((n, j) for (n, *_), j in each if j), others))
                for column in range(self._starts[at + 1] - self._starts[at]):
                    raw = None if lower is None else self._starts[lower] + column
                    yield self._starts[at] + column, raw, Fraction(factor)


def _whole_powers(expression: Expression) -> Counter[str] | None:
    """Each column's power, if the expression is a product of integer powers of columns."""
    match expression:
        case ("column", name):
            return Counter([name])
        case ("^", ("column", name), ("number", power)):
            whole = 1 <= power <= _HIGHEST_CENTRED_POWER and power % 1 == 0
            return Counter({name: int(power)}) if whole else None
        case ("*", left, right) if (a := _whole_powers(left)) and (b := _whole_powers(right)):
            return a + b
    return None
