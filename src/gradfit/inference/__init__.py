"""What a fit means: standard errors, intervals and scores, computed only when asked for."""

from gradfit.inference.display import score_rows
from gradfit.inference.summary import Coefficient, Summary, summarise

__all__ = ["Coefficient", "Summary", "score_rows", "summarise"]
