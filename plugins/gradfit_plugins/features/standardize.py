"""Columns with mean 0 and standard deviation 1."""

from collections.abc import Sequence

import attrs
import numpy as np

import gradfit
from gradfit import Array, Feature
from gradfit_plugins.features.columns import Names, as_names, chosen


@attrs.frozen
class Standardize:
    """Subtract each column's mean and divide by its population standard deviation.

    θ then belongs to the standardised columns. A constant column becomes 0.

    Attributes:
        columns: The columns to take. Left out, it takes all, the indicators of levels included.
    """

    columns: Names = attrs.field(default=None, converter=as_names)

    @gradfit.hookimpl
    def choose_features(self, features: Sequence[Feature]) -> list[int]:
        return chosen(features, self.columns, "Standardize")

    @gradfit.hookimpl
    def learn_features(self, rows: gradfit.Rows) -> dict[str, list[float]]:
        mean, spread = rows.moments
        varies = spread > 1e-15 * np.abs(mean)
        return {"mean": mean.tolist(), "spread": np.where(varies, spread, 0.0).tolist()}

    @gradfit.hookimpl
    def name_features(self, features: Sequence[Feature]) -> list[Feature]:
        return [feature._replace(unit="standard deviation") for feature in features]

    @gradfit.hookimpl
    def map_features(self, x: Array, learnt: dict[str, list[float]]) -> Array:
        spread = np.array(learnt["spread"])
        centred: Array = x - np.array(learnt["mean"])
        centred /= np.where(spread > 0, spread, np.inf)
        return centred
