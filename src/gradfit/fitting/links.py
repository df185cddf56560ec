"""Which standard link function a cost has, so that its coefficients can be interpreted."""

from typing import Literal

import numpy as np

from gradfit.core.cost import Cost
from gradfit.core.values import Array

Link = Literal["identity", "log", "logit"]
RATIO_NAMES: dict[Link | None, str] = {"log": "rate ratio", "logit": "odds ratio"}


def link_of(cost: Cost) -> Link | None:
    """Found by trying the cost's inverse link, so that a user's own cost is recognised too."""
    if cost.traits.target == "classes":
        return None
    z = np.array([-1.5, 0.25, 2.0])
    mean = cost.mean(z.copy())
    if cost.traits.target == "ordered":  # the odds of being above the lowest class
        shift = np.log(mean[:, 1:].sum(axis=1) / mean[:, 0]) - z
        return "logit" if np.allclose(shift, shift[0]) else None
    links: dict[Link, Array] = {"logit": 1 / (1 + np.exp(-z))}
    if cost.traits.target == "number":
        links |= {"identity": z, "log": np.exp(z)}
    return next((link for link, values in links.items() if np.allclose(mean, values)), None)


def quantile_of(cost: Cost) -> float | None:
    """The quantile that a cost predicts in place of the mean, if it has that option."""
    quantile = getattr(cost.plugin.instance, "quantile", None)
    return quantile if isinstance(quantile, float) else None
