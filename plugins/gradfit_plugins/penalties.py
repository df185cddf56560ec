"""Ridge and lasso. Both together are the elastic net."""

import attrs
import numpy as np

import gradfit
from gradfit import Array, options


@attrs.frozen
class Ridge:
    """strength / 2 × ‖θ‖², without the intercept.

    Attributes:
        strength: Relative to the mean loss.
        standardize: Whether each coefficient is first multiplied by its column's standard
            deviation, so that units do not matter.
    """

    strength: float = attrs.field(validator=options.non_negative)
    standardize: bool = attrs.field(default=True, validator=options.flag)

    @gradfit.hookimpl
    def smooth_penalty(self, theta: Array, spread: Array) -> tuple[float, Array]:
        scale = spread if self.standardize else 1.0
        scaled = theta * scale
        return self.strength / 2 * float(np.vdot(scaled, scaled)), self.strength * scaled * scale


@attrs.frozen
class Lasso:
    """strength × ‖θ‖₁, without the intercept. It sets weak coefficients to exactly 0.

    Attributes:
        strength: Relative to the mean loss.
        standardize: Whether each coefficient is first multiplied by its column's standard
            deviation, so that units do not matter.
    """

    strength: float = attrs.field(validator=options.non_negative)
    standardize: bool = attrs.field(default=True, validator=options.flag)

    @gradfit.hookimpl
    def absolute_penalty(self, spread: Array) -> Array:
        return self.strength * (spread if self.standardize else np.ones(spread.shape))
