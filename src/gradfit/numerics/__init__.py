"""Numerical tools shared by solvers, stops and standard errors. Any plugin may use them."""

from gradfit.core.matrix import affine, affine_transposed
from gradfit.numerics.centring import Centring, uncentred
from gradfit.numerics.conjugate_gradients import conjugate_gradients
from gradfit.numerics.curvature import (
    arbitrary_point,
    gram,
    loss_hessian,
    loss_hessian_product,
    parameter_hessian,
    penalty_diagonal,
    penalty_hessian,
)
from gradfit.numerics.dense import Dense
from gradfit.numerics.eigenvalues import curvatures, largest_eigenvalue, stable_limit
from gradfit.numerics.escapes import escape_directions
from gradfit.numerics.few_rows import row_products
from gradfit.numerics.line_search import search_line
from gradfit.numerics.lost_slopes import LOST_SLOPES, loses_slopes
from gradfit.numerics.matrices import Coded, Sparse, Stacked, as_matrix, parts_of, stack, to_sparse
from gradfit.numerics.quantiles import weighted_quantile
from gradfit.numerics.redundancy import centre
from gradfit.numerics.scales import (
    EPSILON,
    Scales,
    column_sizes,
    norm,
    scales_at,
)
from gradfit.numerics.triangles import InverseRoot
from gradfit.numerics.whitening import Whitening, gram_of, whiten
from gradfit.numerics.wide import (
    Factor,
    Iterative,
    factorise,
    gram_product,
    is_wide,
    storage,
)

__all__ = [
    "EPSILON",
    "LOST_SLOPES",
    "Centring",
    "Coded",
    "Dense",
    "Factor",
    "InverseRoot",
    "Iterative",
    "Scales",
    "Sparse",
    "Stacked",
    "Whitening",
    "affine",
    "affine_transposed",
    "arbitrary_point",
    "as_matrix",
    "centre",
    "column_sizes",
    "conjugate_gradients",
    "curvatures",
    "escape_directions",
    "factorise",
    "gram",
    "gram_of",
    "gram_product",
    "is_wide",
    "largest_eigenvalue",
    "loses_slopes",
    "loss_hessian",
    "loss_hessian_product",
    "norm",
    "parameter_hessian",
    "parts_of",
    "penalty_diagonal",
    "penalty_hessian",
    "row_products",
    "scales_at",
    "search_line",
    "stable_limit",
    "stack",
    "storage",
    "to_sparse",
    "uncentred",
    "weighted_quantile",
    "whiten",
]
