"""A fitted model's scores on other rows."""

from typing import TYPE_CHECKING, Any

from gradfit.core.cost import Cost
from gradfit.core.rows import Rows
from gradfit.fitting.model import Model
from gradfit.inference.scores import Scores, Tally, predicts_target, tally
from gradfit.terms import DataOptions, prepare_like
from gradfit.terms.guard import guarded_rows

if TYPE_CHECKING:
    from gradfit.api.result import Result


def score_on(result: "Result", x: Any, y: Any, data_options: dict[str, Any]) -> Scores:
    """See `Result.score`."""
    dataset = prepare_like(result.dataset, x, y, DataOptions(**data_options))
    return tally_model(result.model, guarded_rows(dataset, result.model.cost)).scores


def tally_model(model: Model, inputs: Rows, cost: Cost | None = None) -> Tally:
    """`inputs` are encoded as the model's were. `cost` judges them in place of the model's own."""
    design, theta = model.centred
    cost = cost or model.cost
    rows = inputs.mapped(design, len(design.features), design.cells)
    return tally(rows, cost, theta, predicts_target(inputs, cost))
