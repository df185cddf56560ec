"""Feature maps, each with what it learnt from the training rows."""

import itertools
import operator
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
from gradfit.numerics import Coded, Dense, Sparse, parts_of, stack

# A map is given an array, so this many coded or sparse columns at most are filled in with zeros.
MAX_FILLED_COLUMNS = 5_000
# Like `Plugin.call`, but it may also run the wrappers of a fit's other plugins.
Call = Callable[..., Any]


@attrs.frozen(eq=False)
class MapStage:
    """A feature map with what it learnt.

    Attributes:
        taken: The positions of the columns that it is given, or None for all.
        passed: The positions of the others, which stay as they are.
        places: Where its own columns go in the result, and where those others go.
    """

    plugin: Plugin
    learnt: Any
    taken: Positions | None = None
    passed: Positions = attrs.Factory(lambda: np.zeros(0, np.intp))
    places: Sequence[Positions] = ()

    @classmethod
    def placed(cls, plugin: Plugin, learnt: Any, width: int, taken: Any, made: Any) -> "MapStage":
        """The stage that takes some of `width` columns, and puts its own at the places `made`."""
        taken, made = np.array(taken, np.intp), np.array(made, np.intp)
        passed = np.delete(np.arange(width), taken)
        others = np.delete(np.arange(len(made) + len(passed)), made)
        return cls(plugin, learnt, taken, passed, (made, others))

    def __call__(self, x: Columns) -> Columns:
        if isinstance(x, np.ndarray):
            return self._map(x) if self.taken is None else self(Dense(x)).toarray()
        own = x if self.taken is None else x.columns(self.taken)
        scales = "scale_features" in self.plugin and not isinstance(own, Dense)
        mapped = self._scaled(own) if scales else Dense(self._map(own.toarray()))
        return (
            mapped if self.taken is None else stack([mapped, x.columns(self.passed)], self.places)
        )

    def _scaled(self, x: Matrix) -> Matrix:
        centre, scale = self.plugin.call("scale_features", learnt=self.learnt)
        parts: list[Matrix] = []
        for part, at in parts_of(x):
            if isinstance(part, Coded) and part.values is None and not centre[at].any():
                parts.append(Coded(part.codes, len(at), np.append(1, 1 / scale[at])[part.codes]))
            else:
                parts.append(Dense((part.toarray() - centre[at]) / scale[at]))
        return stack(parts, [at for _, at in parts_of(x)])

    def _map(self, x: Array) -> Array:
        mapped = np.asarray(self.plugin.call("map_features", x=x, learnt=self.learnt), np.float64)
        if mapped.ndim != 2 or len(mapped) != len(x):
            raise InputError(
                f"{self.plugin.name}.map_features returned shape {mapped.shape} for {len(x)} "
                "rows; it must return a 2-D array with one row for each."
            )
        return mapped

    @property
    def movable(self) -> slice | Positions | None:
        return slice(None) if "shift_features" in self.plugin else None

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
    taken = np.arange(len(offered)) if chosen is None else np.unique(np.array(chosen, np.intp))
    if len(taken) and not 0 <= taken[0] <= taken[-1] < len(offered):
        raise InputError(f"{plugin.name}.choose_features must give positions among its features.")
    if inputs and not len(taken):
        return None, inputs
    cells = rows.source.cells + _dense_width(plugin, rows.sample(1).matrix, taken, intercept)
    features = tuple(inputs[at] for at in taken)
    own = rows.mapped(operator.methodcaller("columns", taken), len(taken), cells)
    learnt = call(
        plugin, "learn_features", rows=own, features=features, intercept=intercept, notes=notes
    )
    stage = MapStage(plugin, learnt)
    with np.errstate(all="ignore"):
        made = _name_features(stage, features, stage(own.sample(3).matrix).shape[1], call)
    if len(taken) == len(inputs):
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


def _dense_width(plugin: Plugin, sample: Matrix, taken: Positions, intercept: bool) -> int:
    """How many columns the map needs as an array. Filling in too many zeros is refused."""
    parts = [part for part, _ in parts_of(sample.columns(taken))]
    if intercept and "scale_features" in plugin:
        parts = [part for part in parts if not isinstance(part, Coded) or part.values is not None]
    filled = sum(part.shape[1] for part in parts if not isinstance(part, Dense))
    sparse = any(isinstance(part, Sparse) for part in parts)
    if filled > MAX_FILLED_COLUMNS or (sparse and len(taken) == sample.shape[1]):
        raise InputError(
            f"{plugin.name} would turn {filled:,} columns that are mostly zeros into a dense "
            "array. Name the few that it should take with columns=, or leave it out: the "
            "automatic solver needs no scaling."
        )
    return sum(part.shape[1] for part in parts)


def _name_features(
    stage: MapStage, inputs: tuple[Feature, ...], width: int, call: Call
) -> tuple[Feature, ...]:
    """A column that is only named is taken to be made from all the inputs, or from its namesake."""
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
    return tuple(
        name if isinstance(name, Feature) else Feature(str(name), columns=columns.get(name, every))
        for name in given
    )


def _places(inputs: Sequence[Feature], taken: Positions, made: Sequence[Feature]) -> Positions:
    """A new column takes the place of the input that it replaces, or else follows the inputs."""
    origins = {inputs[at].name: at for at in taken.tolist()}
    replaced = origins.keys() - {feature.name for feature in made}
    end = sum(not feature.absorbed for feature in inputs) - 0.5
    ranks = [origins.get(f.term if f.term in replaced else f.name, end) for f in made]
    # The map's own order is kept, so none goes before the one that it follows.
    passed = np.delete(np.arange(len(inputs)), taken)
    return np.arange(len(made)) + np.searchsorted(passed, np.maximum.accumulate(ranks))
