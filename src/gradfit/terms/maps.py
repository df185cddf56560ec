"""Feature maps, each with what it learnt from the training rows."""

from collections.abc import Sequence
from typing import Any

import attrs
import numpy as np

from gradfit.core.design import Columns, Design
from gradfit.core.errors import InputError
from gradfit.core.layout import Feature
from gradfit.core.matrix import Matrix
from gradfit.core.plugin import Plugin
from gradfit.core.rows import Rows
from gradfit.numerics import Dense


@attrs.frozen(eq=False)
class MapStage:
    """A feature map with what it learnt."""

    plugin: Plugin
    learnt: Any

    def __call__(self, x: Columns) -> Columns:
        array = x if isinstance(x, np.ndarray) else x.toarray()
        mapped = self.plugin.call("map_features", x=array, learnt=self.learnt)
        mapped = np.asarray(mapped, dtype=np.float64)
        if mapped.ndim != 2 or len(mapped) != len(array):
            raise InputError(
                f"{self.plugin.name}.map_features returned shape {mapped.shape} for {len(array)} "
                "rows; it must return a 2-D array with one row for each."
            )
        return mapped if isinstance(x, np.ndarray) else Dense(mapped)


def learn_design(
    rows: Rows, inputs: Sequence[Feature], maps: Sequence[Plugin], intercept: bool
) -> Design:
    features, stages = tuple(inputs), []
    for plugin in maps:
        rows = rows.mapped(_as_dense, rows.width, rows.width)
        learnt = plugin.call("learn_features", rows=rows, features=features, intercept=intercept)
        stage = MapStage(plugin, learnt)
        width = stage(rows.sample(3).x).shape[1]
        features = _name_features(stage, features, width)
        rows = rows.mapped(stage, width, width)
        stages.append(stage)
    if not features and not intercept:
        raise InputError("There is nothing to fit: no columns and no intercept.")
    return Design(tuple(inputs), tuple(stages), features, intercept, rows.cells)


def _as_dense(matrix: Matrix) -> Matrix:
    return Dense(matrix.toarray())


def _name_features(stage: MapStage, inputs: tuple[Feature, ...], width: int) -> tuple[Feature, ...]:
    plugin = stage.plugin
    unnamed = inputs if width == len(inputs) else [f"f{j + 1}" for j in range(width)]
    names = [feature.name for feature in inputs]
    given = plugin.call("name_features", unnamed, names=names, features=inputs, learnt=stage.learnt)
    if len(given) != width:
        raise InputError(f"{plugin.name} makes {width} columns but names {len(given)}.")
    return tuple(name if isinstance(name, Feature) else Feature(str(name)) for name in given)
