"""Checks of a student's own gradient descent, cost and gradient, which name the mistake."""

from gradfit.teaching.checking import Verdict, check_cost, check_descent, check_gradient

__all__ = ["Verdict", "check_cost", "check_descent", "check_gradient"]
