"""Standard errors for rows that are independent of each other."""

from typing import TYPE_CHECKING

import attrs
import numpy as np

import gradfit
from gradfit import Array

if TYPE_CHECKING:
    from gradfit.inference import GradientBlock, Gradients


@attrs.frozen
class Model:
    """Standard errors that trust the cost's likelihood."""

    @gradfit.hookimpl
    def gradient_variance(self, gradients: "Gradients") -> float | str:
        if gradients.dispersion is None:
            name = gradients.problem.cost.plugin.name
            return f"{name} is not a likelihood, so only sandwich errors are valid"
        return gradients.dispersion


@attrs.frozen
class Sandwich:
    """Standard errors that stay valid when the noise is uneven or the likelihood wrong (HC1)."""

    @gradfit.hookimpl
    def gradient_variance(self, gradients: "Gradients") -> Array:
        total: Array = gradients.sweep(lambda rows: rows.matrix.gram(rows.counts))
        return total * (gradients.count / (gradients.count - gradients.rank))


@attrs.frozen
class HC3:
    """Sandwich errors for few rows, in which each residual is divided by 1 − its leverage."""

    @gradfit.hookimpl
    def gradient_variance(self, gradients: "Gradients") -> Array:
        return gradients.sweep(_inflated_sum, leverage=True)


def _inflated_sum(rows: "GradientBlock") -> Array:
    # A row with leverage 1 has already been given the average variance.
    inflation = np.where(rows.leverage < 1 - 1e-8, (1 - rows.leverage) ** -2, 1.0)
    return rows.matrix.gram(inflation if rows.counts is None else inflation * rows.counts)
