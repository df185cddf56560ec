"""From input columns to the features that θ multiplies."""

from collections.abc import Sequence
from typing import Any

import attrs
import numpy as np

from gradfit.core.blocks import Block, less_each_row
from gradfit.core.errors import InputError
from gradfit.core.plugin import Plugin
from gradfit.core.rows import Rows
from gradfit.core.values import Array, Feature

MAX_COEFFICIENTS = 5_000


@attrs.frozen(eq=False)
class Stage:
    """A feature map with what it learnt."""

    plugin: Plugin
    learnt: Any

    def __call__(self, x: Array) -> Array:
        mapped = self.plugin.call("map_features", x=x, learnt=self.learnt)
        mapped = np.asarray(mapped, dtype=np.float64)
        if mapped.ndim != 2 or len(mapped) != len(x):
            raise InputError(
                f"{self.plugin.name}.map_features returned shape {mapped.shape} for {len(x)} "
                "rows; it must return a 2-D array with one row for each."
            )
        return mapped


@attrs.frozen(eq=False)
class Design:
    """The chain of feature maps. The intercept is implied: no column of ones is ever built.

    Attributes:
        centre: Subtracted from the features or, with `centre_inputs`, from the last map's inputs.
    """

    inputs: tuple[Feature, ...]
    stages: tuple[Stage, ...]
    features: tuple[Feature, ...]
    intercept: bool
    centre: Array | None = None
    centre_inputs: bool = False

    @classmethod
    def learn(
        cls, rows: Rows, inputs: Sequence[Feature], maps: Sequence[Plugin], intercept: bool
    ) -> "Design":
        features, stages = tuple(inputs), []
        for plugin in maps:
            learnt = plugin.call(
                "learn_features", rows=rows, features=features, intercept=intercept
            )
            stage = Stage(plugin, learnt)
            width = stage(rows.sample(3).x).shape[1]
            features = _name_features(stage, features, width)
            rows = rows.mapped(stage, width)
            stages.append(stage)
        if not features and not intercept:
            raise InputError("There is nothing to fit: no columns and no intercept.")
        return cls(tuple(inputs), tuple(stages), features, intercept)

    @property
    def names(self) -> list[str]:
        """The name of each coefficient."""
        return ["intercept"] * self.intercept + [feature.name for feature in self.features]

    def __call__(self, x: Array) -> Array:
        for stage in self.stages[:-1]:
            x = stage(x)
        if self.centre_inputs:
            assert self.centre is not None
            return self.stages[-1](less_each_row(x, self.centre))
        if self.stages:
            x = self.stages[-1](x)
        return x if self.centre is None else less_each_row(x, self.centre)


def affine(x: Array, theta: Array) -> Array:
    """x @ θ. A θ with one more row than x has columns begins with an intercept."""
    if len(theta) == x.shape[1]:
        return x @ theta
    z = x @ theta[1:]
    z += theta[0]
    return z


def linear(block: Block, theta: Array) -> Array:
    """z for a block of features, with its offset."""
    z = affine(block.x, theta)
    return z if block.offset is None else (z.T + block.offset).T


def _name_features(stage: Stage, inputs: tuple[Feature, ...], width: int) -> tuple[Feature, ...]:
    plugin = stage.plugin
    unnamed = inputs if width == len(inputs) else [f"f{j + 1}" for j in range(width)]
    names = [feature.name for feature in inputs]
    given = plugin.call("name_features", unnamed, names=names, features=inputs, learnt=stage.learnt)
    if len(given) != width:
        raise InputError(f"{plugin.name} makes {width} columns but names {len(given)}.")
    return tuple(name if isinstance(name, Feature) else Feature(str(name)) for name in given)
