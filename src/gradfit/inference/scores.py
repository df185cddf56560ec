"""How well a θ predicts some rows, from sums that can be pooled over folds."""

import functools
import math

import attrs
import numpy as np

from gradfit.core.blocks import Block, linear
from gradfit.core.cost import Cost
from gradfit.core.rows import Rows
from gradfit.core.values import Array
from gradfit.inference.ranking import area_under_curve

Scores = dict[str, float]


@attrs.frozen
class Tally:
    """Weighted sums over rows. `scatter` is the target's sum of squares about its `mean`."""

    weight: float
    mean: float
    scatter: float
    sums: dict[str, float]

    def __add__(self, other: "Tally") -> "Tally":
        weight, gap = self.weight + other.weight, other.mean - self.mean
        share = other.weight / weight
        sums = {
            key: self.sums.get(key, 0.0) + other.sums.get(key, 0.0)
            for key in self.sums | other.sums
        }
        scatter = self.scatter + other.scatter + self.weight * share * gap * gap
        return Tally(weight, self.mean + share * gap, scatter, sums)

    @property
    def mean_loss(self) -> float:
        return self.sums["mean_loss"] / self.weight

    @property
    def scores(self) -> Scores:
        means = {key: total / self.weight for key, total in self.sums.items()}
        scores = {}
        if "squared" in means:
            if self.scatter:
                scores["r_squared"] = 1 - self.sums["squared"] / self.scatter
            scores["rmse"] = math.sqrt(means["squared"])
        scores |= {key: means[key] for key in ("mae", "accuracy", "log_loss") if key in means}
        if "ranked" in means:
            scores["auc"] = means["auc"] / means["ranked"]
        return finite(scores | {"mean_loss": self.mean_loss})


def finite(scores: Scores) -> Scores:
    return {key: float(value) for key, value in scores.items() if math.isfinite(value)}


def tally(rows: Rows, cost: Cost, theta: Array, on_scale: bool) -> Tally:
    """`on_scale` comes from `predicts_target`."""
    total = rows.sweep(functools.partial(_block_tally, cost, theta, on_scale))
    classifies = cost.traits.target != "number"
    if classifies and (area := area_under_curve(rows, cost, theta)) is not None:
        total.sums.update(auc=area * total.weight, ranked=total.weight)
    return total


def predicts_target(rows: Rows, cost: Cost) -> bool:
    """Whether predictions can be compared with the target: a bare cost's z may be a log, say."""
    if "inverse_link" in cost.plugin or cost.traits.target != "number":
        return "inverse_link" in cost.plugin
    y = rows.sample(64).y
    width = float(np.abs(y).max()) / 8 or 1.0
    with np.errstate(all="ignore"):
        below, at, above = (cost(y + side * width, y)[0] for side in (-1, 0, 1))
    return bool((at <= np.minimum(below, above)).all())


def _block_tally(cost: Cost, theta: Array, on_scale: bool, block: Block) -> Tally:
    z, y = linear(block, theta), block.y
    each = {"mean_loss": cost(z, y)[0]}
    if cost.traits.target != "number":
        each |= _class_terms(cost, z, y, on_scale)
    elif on_scale:
        miss = cost.mean(z) - y
        each |= {"squared": miss * miss, "mae": np.abs(miss)}
    weight = float(block.total(np.ones(len(y))))
    # About the first row, a constant target has a scatter of exactly zero.
    shift = float(block.total(y - y[0])) / weight
    scatter = float(block.total((y - y[0] - shift) ** 2))
    sums = {key: float(block.total(values)) for key, values in each.items()}
    return Tally(weight, float(y[0]) + shift, scatter, sums)


def _class_terms(cost: Cost, z: Array, y: Array, probabilities: bool) -> dict[str, Array]:
    chance = cost.mean(z)
    if z.ndim == 2:
        truth = (y[:, None] == np.arange(z.shape[1])) * 1.0
    else:
        chance = np.column_stack([1 - chance, chance] if probabilities else [-z, z])
        truth = np.column_stack([1 - y, y])
    terms = {"accuracy": truth[np.arange(len(y)), chance.argmax(axis=1)]}
    if "pointwise_log_likelihood" in cost.plugin:
        ones = np.ones(len(y))
        terms["log_loss"] = -cost.plugin.call("pointwise_log_likelihood", z=z, y=y, dispersion=ones)
    elif probabilities:
        terms["log_loss"] = -(truth * np.log(np.maximum(chance, 1e-16))).sum(axis=1)
    return terms
