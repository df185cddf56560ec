"""Numerical tools shared by solvers, stops and standard errors. Any plugin may use them."""

from gradfit.core.blocks import column_sums, less_each_row
from gradfit.core.design import affine
from gradfit.core.problem import gradient_sum
from gradfit.numerics.centring import Centring, centre
from gradfit.numerics.curvature import gram, loss_hessian, penalty_hessian
from gradfit.numerics.line_search import search_line
from gradfit.numerics.quantiles import weighted_quantile
from gradfit.numerics.scales import EPSILON, Scales, scales_at
from gradfit.numerics.whitening import Whitening, whiten

__all__ = [
    "EPSILON",
    "Centring",
    "Scales",
    "Whitening",
    "affine",
    "centre",
    "column_sums",
    "gradient_sum",
    "gram",
    "less_each_row",
    "loss_hessian",
    "penalty_hessian",
    "scales_at",
    "search_line",
    "weighted_quantile",
    "whiten",
]
