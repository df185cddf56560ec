"""Fitted models' scores on other rows."""

import itertools
from collections.abc import Sequence
from typing import Any

from gradfit.core.cost import Cost
from gradfit.core.rows import Rows
from gradfit.fitting.fit import Fit
from gradfit.fitting.model import Model
from gradfit.inference.scores import Scores, ScoreSums, score_sums
from gradfit.terms import DataOptions, prepare_like
from gradfit.terms.guard import guarded_rows


def score_on(fit: Fit, x: Any, y: Any, data_options: dict[str, Any]) -> Scores:
    """See `Result.score`."""
    dataset = prepare_like(fit.dataset, x, y, DataOptions(**data_options))
    return score_models([fit.model], guarded_rows(dataset, fit.model.cost))[0].scores


def score_models(
    models: Sequence[Model], inputs: Rows, judge: Cost | None = None
) -> list[ScoreSums]:
    """`inputs` are encoded as the models' were. `judge` stands in for each one's own cost."""
    totals = []
    for design, alike in itertools.groupby(models, lambda model: model.centred.design):
        group = list(alike)
        costs = [judge.at(model.cost.parameters) if judge else model.cost for model in group]
        cells = max(design.cells, len(group))
        rows = inputs.mapped(design, len(design.features), cells)
        totals += score_sums(rows, costs, [model.centred.theta for model in group])
    return totals
