"""Fitted models' scores on other rows."""

import itertools
from collections.abc import Sequence
from typing import Any

from gradfit.core.cost import Cost
from gradfit.core.rows import Rows
from gradfit.core.values import Centred
from gradfit.fitting.fit import Fit
from gradfit.fitting.model import Model
from gradfit.inference.scores import Scores, ScoreSums, score_sums
from gradfit.terms import DataOptions, prepare_like
from gradfit.terms.guard import guarded_rows


def score_on(fit: Fit, x: Any, y: Any, data_options: dict[str, Any]) -> Scores:
    """See `Result.score`."""
    dataset = prepare_like(fit.dataset, x, y, DataOptions(**data_options))
    return score_model(fit.model, guarded_rows(dataset, fit.model.cost))


def score_model(model: Model, inputs: Rows) -> Scores:
    """`inputs` are encoded as the model's were."""
    return score_optima([(model.centred, model.cost)], inputs)[0].scores


def score_optima(optima: Sequence[tuple[Centred, Cost]], inputs: Rows) -> list[ScoreSums]:
    """Each θ's sums, judged by the cost beside it. Neighbours of one design share their passes."""
    totals = []
    for design, alike in itertools.groupby(optima, lambda optimum: optimum[0].design):
        thetas, costs = zip(*[(centred.theta, cost) for centred, cost in alike], strict=True)
        rows = inputs.mapped(design, len(design.features), max(design.cells, len(thetas)))
        totals += score_sums(rows, costs, thetas)
    return totals
