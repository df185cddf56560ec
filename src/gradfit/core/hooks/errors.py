"""The hook of a kind of standard error."""

from typing import Any, Protocol

from gradfit.core.markers import hookspec
from gradfit.core.values import Array


class ErrorHooks(Protocol):
    """A kind of standard error, which is named by `errors=` or listed among a fit's plugins."""

    @hookspec
    def gradient_variance(self, gradients: Any) -> Array | float | str:
        """The variance of the sum of the rows' `gradfit.inference.Gradients`.

        A number stands for that multiple of the Hessian, and text says why there is no variance.
        """
