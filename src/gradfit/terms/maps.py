"""Feature maps, each with what it learnt from the training rows."""

import functools
import itertools
import operator
import re
from collections.abc import Callable, Iterator, Sequence
from fractions import Fraction
from typing import Any

import attrs
import numpy as np

from gradfit.core.design import Columns, Design
from gradfit.core.errors import InputError
from gradfit.core.layout import Feature
from gradfit.core.matrix import Array, Matrix, Positions
from gradfit.core.plugin import Plugin
from gradfit.core.rows import Rows
from gradfit.numerics import Dense, Sparse, as_matrix, parts_of, stack
from gradfit.tables.names import unique_names

# A map may make at most this many coded or sparse columns dense.
MAX_FILLED_COLUMNS = 5_000
# With more inputs, searching each new name for theirs would be slow.
MAX_SEARCHED_NAMES = 1_000
# Like `Plugin.call`, but it may also run the wrappers of a fit's other plugins.
Call = Callable[..., Any]


@attrs.frozen(eq=False)
class MapStage:
    """A feature map with what it learnt.

    Attributes:
        taken: The positions of the columns that it is given, or None for all.
        passed: The positions of the others, which stay as they are.
        places: Where its own columns go in the result, and where those others go.
        shifts: Whether the plugin's `shift_features`, if it has one, may be used.
    """

    plugin: Plugin
    learnt: Any
    taken: Positions | None = None
    passed: Positions = attrs.Factory(lambda: np.zeros(0, np.intp))
    places: Sequence[Positions] = ()
    shifts: bool = True

    @classmethod
    def placed(cls, plugin: Plugin, learnt: Any, width: int, taken: Any, made: Any) -> "MapStage":
        """The stage that takes some of `width` columns, and puts its own at the places `made`."""
        taken, made = np.array(taken, np.intp), np.array(made, np.intp)
        passed = np.delete(np.arange(width), taken)
        others = np.delete(np.arange(len(made) + len(passed)), made)
        return cls(plugin, learnt, taken, passed, (made, others))

    def __call__(self, x: Columns) -> Columns:
        if isinstance(x, np.ndarray):
            return self(Dense(x)).toarray()
        if self.taken is None:
            return self._map(x)
        return stack([self._map(x.columns(self.taken)), x.columns(self.passed)], self.places)

    def _map(self, matrix: Matrix) -> Matrix:
        x = matrix.toarray() if _takes_array(self.plugin) else None
        made = self.plugin.call("map_features", x=x, matrix=matrix, learnt=self.learnt)
        if hasattr(made, "rmatvec") or hasattr(made, "tocsr"):
            return self._checked(as_matrix(made), matrix)
        made = made.filled(np.nan) if hasattr(made, "filled") else made  # a masked array
        return Dense(self._checked(np.asarray(made, np.float64), matrix))

    def _checked(self, made: Columns, given: Matrix) -> Columns:
        if len(made.shape) != 2 or made.shape[0] != given.shape[0]:
            raise InputError(
                f"{self.plugin.name}.map_features returned shape {made.shape} for "
                f"{given.shape[0]} rows; it must return a 2-D array with one row for each."
            )
        return made

    @property
    def movable(self) -> slice | Positions | None:
        return slice(None) if self.shifts and "shift_features" in self.plugin else None

    def shift(self, centre: Array) -> Iterator[tuple[int, int | None, Fraction]]:
        own = centre if self.taken is None else centre[self.taken]
        exact = [Fraction(value) for value in own.tolist()]
        terms = self.plugin.call("shift_features", centre=exact, learnt=self.learnt)
        if self.taken is None:
            yield from terms
            return
        made, others = (places.tolist() for places in self.places)
        yield from ((made[i], None if j is None else made[j], factor) for i, j, factor in terms)
        for at in np.flatnonzero(centre[self.passed]):
            yield others[at], others[at], Fraction(1)
            yield others[at], None, -Fraction(centre[self.passed[at]])


def learn_map(
    plugin: Plugin,
    rows: Rows,
    inputs: Sequence[Feature],
    intercept: bool,
    notes: list[str],
    call: Call,
) -> tuple[MapStage | None, Sequence[Feature]]:
    """The stage, unless it takes no column, and the features after it."""
    offered = [feature for feature in inputs if not feature.absorbed]
    chosen = call(plugin, "choose_features", features=offered)
    taken = np.arange(len(offered)) if chosen is None else np.unique(chosen)
    if len(taken) and not (taken.dtype.kind in "iu" and 0 <= taken[0] <= taken[-1] < len(offered)):
        raise InputError(f"{plugin.name}.choose_features must give positions among its features.")
    taken = taken.astype(np.intp)
    if inputs and not len(taken):
        return None, inputs
    sample, whole = rows.sample(3).matrix.columns(taken), len(taken) == len(inputs)
    given = Dense(sample.toarray()) if _takes_array(plugin) else sample
    _check_densifying(plugin, sample, given, whole)
    cells = rows.source.cells + given.cells
    features = tuple(inputs[at] for at in taken)
    own = rows.mapped(operator.methodcaller("columns", taken), len(taken), cells)
    learnt = call(
        plugin, "learn_features", rows=own, features=features, intercept=intercept, notes=notes
    )
    stage = MapStage(plugin, learnt)
    with np.errstate(all="ignore"):
        mapped = stage(sample)
    _check_densifying(plugin, sample, mapped, whole)
    made = _name_features(stage, features, mapped.shape[1], call)
    if whole:
        return stage, made
    places = _places(inputs, taken, made)
    stage = MapStage.placed(plugin, learnt, len(inputs), taken, places)
    result = dict(zip(places.tolist(), made, strict=True))
    result.update(zip(stage.places[1].tolist(), (inputs[at] for at in stage.passed), strict=True))
    return stage, tuple(result[at] for at in range(len(result)))


def unit_notes(design: Design) -> list[str]:
    """What θ is measured in, for the features whose unit a map has changed."""
    features = design.features if design.stages else ()
    notes, reported = [], itertools.takewhile(lambda feature: not feature.absorbed, features)
    for unit in dict.fromkeys(feature.unit for feature in reported if feature.unit):
        some = any(feature.unit != unit for feature in features)
        notes.append(f"θ is per {unit} of each column{' that was rescaled' * some}.")
    return notes


def _takes_array(plugin: Plugin) -> bool:
    return "x" in plugin.methods["map_features"].arguments


def _check_densifying(plugin: Plugin, given: Matrix, made: Matrix, whole: bool) -> None:
    """Refuse to make very many columns dense, or any if a map takes a `whole` sparse matrix."""
    before, after = (
        sum(len(at) for part, at in parts_of(matrix) if not isinstance(part, Dense))
        for matrix in (given, made)
    )
    sparse = whole and any(isinstance(part, Sparse) for part, _ in parts_of(given))
    if before - after > (0 if sparse else MAX_FILLED_COLUMNS):
        raise InputError(
            f"{plugin.name} would turn {before - after:,} columns that are mostly zeros into a "
            "dense array. Name the few that it should take with columns=, or leave it out: the "
            "automatic solver needs no scaling."
        )


def _name_features(
    stage: MapStage, inputs: tuple[Feature, ...], width: int, call: Call
) -> tuple[Feature, ...]:
    """A column given only a name derives from the inputs that the name mentions, or else all."""
    plugin = stage.plugin
    unnamed = inputs if width == len(inputs) else [f"f{j + 1}" for j in range(width)]
    names = [feature.name for feature in inputs]
    given = call(
        plugin, "name_features", unnamed, names=names, features=inputs, learnt=stage.learnt
    )
    if len(given) != width:
        raise InputError(f"{plugin.name} makes {width} columns but names {len(given)}.")
    columns = {feature.name: feature.columns or (feature.name,) for feature in inputs}
    every = tuple(dict.fromkeys(name for own in columns.values() for name in own))

    @functools.cache
    def pattern() -> re.Pattern[str]:
        words = sorted(names, key=len, reverse=True) if len(names) <= MAX_SEARCHED_NAMES else []
        return re.compile(rf"(?<!\w)(?:{'|'.join(map(re.escape, words)) or '(?!)'})(?!\w)")

    def derived(name: str) -> Feature:
        mentioned = [name] if name in columns else pattern().findall(name)
        own = dict.fromkeys(column for word in mentioned for column in columns[word])
        return Feature(name, columns=tuple(own) or every)

    made = [name if isinstance(name, Feature) else derived(str(name)) for name in given]
    # With a repeat, looking a coefficient up by its name could find the wrong one.
    pairs = zip(made, unique_names([feature.name for feature in made]), strict=True)
    return tuple(own if own.name == name else own._replace(name=name) for own, name in pairs)


def _places(inputs: Sequence[Feature], taken: Positions, made: Sequence[Feature]) -> Positions:
    """A new column takes the place of the input that it replaces, or else follows the inputs."""
    origins = {inputs[at].name: at for at in taken.tolist()}
    replaced = origins.keys() - {feature.name for feature in made}
    end = sum(not feature.absorbed for feature in inputs) - 0.5
    ranks = [origins.get(f.term if f.term in replaced else f.name, end) for f in made]
    # The map's own order is kept, so no new column is placed before an earlier one.
    passed = np.delete(np.arange(len(inputs)), taken)
    return np.arange(len(made)) + np.searchsorted(passed, np.maximum.accumulate(ranks))
