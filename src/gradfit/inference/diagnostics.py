"""`result.diagnostics()`: residuals, influential rows and collinear columns."""

import functools
from typing import Any

import numpy as np

from gradfit.core.blocks import Block
from gradfit.core.errors import InputError
from gradfit.core.values import Array
from gradfit.display import ResultTable, number
from gradfit.fitting.assembly import shrinks
from gradfit.fitting.fit import Fit
from gradfit.inference.derivatives import Derivatives
from gradfit.inference.fitted import Fitted
from gradfit.inference.information import Information, information_of
from gradfit.inference.summary import MAX_LISTED, lengths


def diagnostics(fit: Fit) -> ResultTable:
    """See `Result.diagnostics`."""
    fitted = Fitted.of(fit)
    traits, name = fitted.cost.traits, fitted.cost.plugin.name
    if traits.target in ("classes", "ordered"):
        raise InputError(f"Diagnostics need one prediction a row, and {name} has one a class.")
    if shrinks(fit.problem):
        raise InputError("Diagnostics are for fits without a penalty, which changes each leverage.")
    likelihood = traits.dispersion is not None and fit.problem.smooth
    information = information_of(fitted, "expected" if likelihood else "constant", everything=True)
    root = information.root if information.complete else None
    parts = information.rows.sweep(functools.partial(_rows, information.derivatives, root))
    numbers, residuals, hat, pearson = map(np.concatenate, zip(*parts, strict=True))
    dispersion = 1 / information.derivatives.unit
    if traits.dispersion != "fixed" or fitted.weighted:  # weights are only relative
        dispersion = information.sums.pearson / max(fitted.observations - information.rank, 1)
    with np.errstate(all="ignore"):
        distance = pearson * hat / (dispersion * information.rank * (1 - hat) ** 2)
    distance[(hat > 1 - 1e-8) | (not likelihood)] = np.nan
    vif, notes = _variance_inflation(fitted, information), []
    if worst := sorted(vif, key=lambda key: -vif[key])[:MAX_LISTED]:
        listed = ", ".join(f"{key} {number(vif[key], 3)}" for key in worst)
        notes.append(f"Variance inflation factors: {listed}{', ...' * (len(vif) > len(worst))}.")
    if root is None:
        notes.append("The model has too many levels for leverage and Cook's distance.")
    elif not likelihood:
        notes.append(f"{name} is no likelihood: leverage is that of least squares, with no Cook's.")
    if not fitted.on_scale:
        residuals = residuals * np.nan
        notes.append(f"{name} has no inverse_link, so it has no residuals on the target's scale.")
    columns = {"residuals": residuals, "leverage": hat, "cooks_distance": distance}
    heading = f"Diagnostics of {fitted.predicted_name}, by row from 0"
    return ResultTable(heading, numbers, columns, notes, {"vif": vif})  # type: ignore[arg-type]


def _rows(derivatives: Derivatives, root: Array | None, block: Block) -> list[tuple[Any, ...]]:
    """Each row's number, residual, leverage and squared Pearson residual."""
    z, slope, _ = derivatives.slopes(block)
    pearson = derivatives.pearson(block, z, slope, derivatives.curvature(block, z))
    hat = np.full(len(z), np.nan) if root is None else derivatives.leverage(block, root)
    residual = block.y - derivatives.cost.mean(z)
    return [(block.numbers, residual, hat, derivatives.weigh_one(block, pearson))]


def _variance_inflation(fitted: Fitted, information: Information) -> dict[str, float]:
    """Each slope's variance, as a multiple of what it would be if the others were known."""
    layout = fitted.problem.layout
    rows = np.arange(len(fitted.theta))[layout.slopes]
    known = rows[information.covered[rows]]
    factor = fitted.to_user(information.root)[known]
    triangle = np.linalg.qr((factor / lengths(factor)[:, None]).T, mode="r")
    inflation = dict(zip(known.tolist(), lengths(np.linalg.inv(triangle)) ** 2, strict=True))
    inflation |= dict.fromkeys(rows[~information.kept[rows]].tolist(), np.inf)
    names = fitted.problem.design.names
    return {names[row]: float(inflation[row]) for row in sorted(inflation)}
