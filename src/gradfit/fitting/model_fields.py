"""What a model holds: all that its file has to keep."""

from typing import Any

import attrs

from gradfit.core.cost import Cost
from gradfit.core.design import Design
from gradfit.core.values import Array, Centred
from gradfit.terms import Encoding


@attrs.frozen(eq=False, repr=False)
class ModelFields:
    """`Model` describes each of these."""

    encoding: Encoding
    design: Design
    coefficients: Array
    centred: Centred
    cost: Cost
    classes: tuple[Any, ...] | None
    target_name: str
    reported: slice = slice(None)
    parameters: dict[str, Any] = attrs.Factory(dict)
    uncertainty: Any = None
    null_space: Array | None = None
