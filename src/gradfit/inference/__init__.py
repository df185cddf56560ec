"""What a fit means: standard errors, tests and scores, computed only when asked for."""

from gradfit.display import ResultTable
from gradfit.fitting.intervals import Interval
from gradfit.inference.display import score_rows
from gradfit.inference.gradients import GradientBlock, Gradients
from gradfit.inference.scores import score_model, score_on
from gradfit.inference.summary import Coefficient, Summary, summarise

__all__ = [
    "Coefficient",
    "GradientBlock",
    "Gradients",
    "Interval",
    "ResultTable",
    "Summary",
    "score_model",
    "score_on",
    "score_rows",
    "summarise",
]
