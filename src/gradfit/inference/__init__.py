"""What a fit means: standard errors, intervals and scores, computed only when asked for."""

from gradfit.inference.display import score_rows
from gradfit.inference.held_out import score_on, tally_model
from gradfit.inference.intervals import Interval, intervals_for
from gradfit.inference.summary import Coefficient, Summary, summarise

__all__ = [
    "Coefficient",
    "Interval",
    "Summary",
    "intervals_for",
    "score_on",
    "score_rows",
    "summarise",
    "tally_model",
]
