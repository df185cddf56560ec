"""Columns with mean 0 and standard deviation 1."""

from collections import Counter
from collections.abc import Sequence

import attrs
import numpy as np

import gradfit
from gradfit import Feature, Matrix
from gradfit.numerics import Coded, Dense, parts_of, stack
from gradfit_plugins.features.columns import Names, as_names, chosen

# Centring an indicator fills in its zeros, so a category with more of them is only scaled.
MAX_CENTRED_LEVELS = 100

Learnt = dict[str, list[float]]


@attrs.frozen
class Standardize:
    """Subtract each column's mean and divide by its population standard deviation.

    θ then belongs to the standardised columns. A constant column becomes 0. If there is an
    intercept, a category with over 100 indicators is scaled but not centred. Without one, so is a
    constant column, or a category with an indicator for every level, since that stands in for it.

    Attributes:
        columns: The columns to take. Left out, it takes all, the indicators of levels included.
    """

    columns: Names = attrs.field(default=None, converter=as_names)

    @gradfit.hookimpl
    def choose_features(self, features: Sequence[Feature]) -> list[int]:
        return chosen(features, self.columns, "Standardize")

    @gradfit.hookimpl
    def learn_features(
        self, rows: gradfit.Rows, features: Sequence[Feature], intercept: bool, notes: list[str]
    ) -> Learnt:
        mean, spread = rows.moments
        spread = np.where(spread > 1e-15 * np.abs(mean), spread, 0.0)
        if not intercept and (constant := (spread == 0) & (mean != 0)).any():
            own = np.arange(len(mean)) == constant.argmax()
            mean, spread = np.where(own, 0.0, mean), np.where(own, np.abs(mean), spread)
        elif not intercept and not any(feature.category for feature in features):
            notes.append("With no intercept, centring moves the origin to the columns' means.")
        for name, count in Counter(feature.category for feature in features).items():
            if not name or (intercept and count <= MAX_CENTRED_LEVELS):
                continue
            own = np.array([feature.category == name for feature in features])
            if intercept or abs(mean[own].sum() - 1) < 1e-12:
                mean = np.where(own, 0.0, mean)
                why = "so the intercept is at its baseline" if intercept else "as it holds the mean"
                notes.append(f"{name!r} is scaled but not centred, {why}.")
        return {"mean": mean.tolist(), "spread": spread.tolist()}

    @gradfit.hookimpl
    def name_features(self, features: Sequence[Feature]) -> list[Feature]:
        return [feature._replace(unit="standard deviation") for feature in features]

    @gradfit.hookimpl
    def map_features(self, matrix: Matrix, learnt: Learnt) -> Matrix:
        mean, spread = np.array(learnt["mean"]), np.array(learnt["spread"])
        spread[spread == 0] = np.inf
        parts: list[Matrix] = []
        for part, at in parts_of(matrix):
            if isinstance(part, Coded) and part.values is None and not mean[at].any():
                parts.append(Coded(part.codes, len(at), np.append(1, 1 / spread[at])[part.codes]))
            else:
                parts.append(Dense((part.toarray() - mean[at]) / spread[at]))
        return stack(parts, [at for _, at in parts_of(matrix)])
