"""How well some θs predict some rows, from sums that can be pooled over folds."""

import functools
import itertools
import math
import warnings
from collections.abc import Sequence
from typing import Any

import attrs
import numpy as np

from gradfit.core.blocks import Block, linear
from gradfit.core.cost import Cost
from gradfit.core.rows import Rows
from gradfit.core.values import Array, Centred
from gradfit.fitting.fit import Fit
from gradfit.fitting.model import ARBITRARY, Model, check_exposure
from gradfit.inference.ranking import areas_under_curve
from gradfit.terms.scoring import prepare_like
from gradfit.terms.validation import guarded_rows

Scores = dict[str, float]

# This many predictions fit in cache, and are enough to amortise the overhead of a call to a cost.
SCORED_AT_ONCE = 1 << 14


@attrs.frozen
class ScoreSums:
    """Weighted sums over rows. `scatter` is the target's sum of squares about its `mean`."""

    weight: float
    mean: float
    scatter: float
    sums: dict[str, float]

    def __add__(self, other: "ScoreSums") -> "ScoreSums":
        weight, gap = self.weight + other.weight, other.mean - self.mean
        share = other.weight / weight
        sums = {
            key: self.sums.get(key, 0.0) + other.sums.get(key, 0.0)
            for key in self.sums | other.sums
        }
        scatter = self.scatter + other.scatter + self.weight * share * gap * gap
        return ScoreSums(weight, self.mean + share * gap, scatter, sums)

    @property
    def mean_loss(self) -> float:
        return self.sums["loss"] / self.weight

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
        if "deviance" in means:
            scores |= {"deviance": self.sums["deviance"], "mean_deviance": means["deviance"]}
        return finite(scores | {"mean_loss": self.mean_loss})


def finite(scores: Scores) -> Scores:
    return {key: float(value) for key, value in scores.items() if math.isfinite(value)}


def score_on(fit: Fit, x: Any, y: Any, data_options: dict[str, Any]) -> Scores:
    """See `Result.score`."""
    check_exposure(fit.model, data_options.get("exposure"))
    rows = guarded_rows(prepare_like(fit.dataset, x, y, **data_options), fit.model.cost)
    if count := count_arbitrary(fit.model, rows):
        warnings.warn(f"{count:,} of the scored predictions are {ARBITRARY}.", stacklevel=3)
    return score_model(fit.model, rows)


def count_arbitrary(model: Model, inputs: Rows) -> int:
    if model.null_space is None:
        return 0
    return int(inputs.sweep(functools.partial(_arbitrary_rows, model)))


def _arbitrary_rows(model: Model, block: Block) -> int:
    return int(np.count_nonzero(block.weigh(model.arbitrary(block.matrix).astype(float))))


def score_model(model: Model, inputs: Rows) -> Scores:
    """`inputs` are encoded as the model's were."""
    return score_optima([(model.centred, model.cost)], inputs)[0].scores


def score_optima(optima: Sequence[tuple[Centred, Cost]], inputs: Rows) -> list[ScoreSums]:
    """Each θ's sums under its paired cost. Consecutive θs with one design share their passes."""
    totals = []
    for design, alike in itertools.groupby(optima, lambda optimum: optimum[0].design):
        thetas, costs = zip(*[(centred.theta, cost) for centred, cost in alike], strict=True)
        rows = inputs.mapped(design, len(design.features), max(design.cells, len(thetas)))
        kernel = functools.partial(_block_sums, costs, thetas, predicts_target(rows, costs[0]))
        totals += with_areas(rows, costs[0], thetas, list(rows.sweep(kernel)))
    return totals


def with_areas(
    rows: Rows, cost: Cost, thetas: Sequence[Array], totals: list[ScoreSums]
) -> list[ScoreSums]:
    """Add each θ's area under the ROC curve, where it has one."""
    if cost.traits.target in ("binary", "classes"):
        for total, area in zip(totals, areas_under_curve(rows, cost, thetas), strict=True):
            if area is not None:
                total.sums.update(auc=area * total.weight, ranked=total.weight)
    return totals


def predicts_target(rows: Rows, cost: Cost) -> bool:
    """Whether predictions can be compared with the target: a bare cost's z may be a log, say."""
    if "inverse_link" in cost.plugin or cost.traits.target != "number":
        return "inverse_link" in cost.plugin
    block = rows.sample(64)
    y, width = block.y, float(np.abs(block.y).max()) / 8 or 1.0
    with np.errstate(all="ignore"):
        below, at, above = (cost(y + side * width, y, block.side)[0] for side in (-1, 0, 1))
    return bool((at <= np.minimum(below, above)).all())


def _block_sums(
    costs: Sequence[Cost], thetas: Sequence[Array], on_scale: bool, block: Block
) -> tuple[ScoreSums, ...]:
    target, count, found = target_sums(block), len(block.y), list[Scores]()
    # θs that share a cost are scored several at a time, as if the rows were repeated.
    alike = thetas[0].ndim == 1 and all(cost is costs[0] for cost in costs)
    step = max(SCORED_AT_ONCE // count, 1) if alike else 1
    for at in range(0, len(thetas), step):
        cost, some = costs[at], thetas[at : at + step]
        z = linear(block, np.transpose(some)).T.ravel() if alike else linear(block, some[0])
        side = {name: np.tile(values, len(some)) for name, values in block.side.items()}
        rows = block._replace(y=np.tile(block.y, len(some)), side=side)
        terms = row_terms(cost, z, cost(z, rows.y, side)[0], on_scale, rows)
        sums = [block.total(values.reshape(-1, count).T).tolist() for values in terms.values()]
        found += [dict(zip(terms, own, strict=True)) for own in zip(*sums, strict=True)]
    return tuple(ScoreSums(*target, sums) for sums in found)


def target_sums(block: Block) -> tuple[float, float, float]:
    """The weight, and the target's mean and scatter."""
    weight = float(len(block.y) if block.weight is None else block.weight.sum())
    # Subtracting the first value gives a constant target a scatter of exactly zero.
    centred = block.y - block.y[0]
    centred -= (shift := float(block.total(centred)) / weight)
    return weight, float(block.y[0]) + shift, float(block.weigh(centred) @ centred)


def row_terms(cost: Cost, z: Array, loss: Array, on_scale: bool, block: Block) -> dict[str, Array]:
    """What each row adds to the sums, for predictions z whose `loss` is known."""
    each = {"loss": loss}
    if "pointwise_deviance" in cost.plugin:
        each["deviance"] = cost.call("pointwise_deviance", side=block.side, z=z, y=block.y)
    if cost.traits.target != "number":
        each |= _class_terms(cost, z, block, on_scale)
    elif on_scale:
        miss = cost.mean(z) - block.y
        each |= {"squared": miss * miss, "mae": np.abs(miss, out=miss)}
    return each


def _class_terms(cost: Cost, z: Array, block: Block, probabilities: bool) -> dict[str, Array]:
    chance, y = cost.mean(z), block.y
    if chance.ndim == 2:
        terms = {"accuracy": (chance.argmax(axis=1) == y) * 1.0}
    elif cost.traits.target == "binary":
        terms = {"accuracy": np.where(chance > 0.5 * probabilities, y, 1 - y)}
    else:
        return {}
    if "pointwise_log_likelihood" in cost.plugin:
        offered = {"z": z, "y": y, "dispersion": np.ones(len(y))}
        terms["log_loss"] = -cost.call("pointwise_log_likelihood", side=block.side, **offered)
    elif probabilities and chance.ndim == 2:
        terms["log_loss"] = -np.log(chance[np.arange(len(y)), y.astype(np.intp)].clip(1e-16))
    elif probabilities:
        hit, miss = np.log(chance.clip(1e-16)), np.log((1 - chance).clip(1e-16))
        terms["log_loss"] = -y * hit - (1 - y) * miss
    return terms
