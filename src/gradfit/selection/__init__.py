"""Held-out scores, and the choice of degree and penalty by cross-validation."""

from gradfit.selection.cross_validation import cross_validate
from gradfit.selection.validation import Candidate, Validation

__all__ = ["Candidate", "Validation", "cross_validate"]
