"""`gradfit.compare`."""

from typing import Any

from gradfit.api.result import Result
from gradfit.core.errors import InputError
from gradfit.display import ResultTable
from gradfit.inference.comparison import compare_fits


def compare(
    smaller: Result, larger: Result, *, errors: Any = "auto", lags: int | None = None
) -> ResultTable:
    """Test whether a larger fit of the same rows improves on a smaller one that lies within it.

    The test is F for least squares, a likelihood ratio otherwise, and Wald's under robust errors.
    The table has its `statistic`, `df` and `p_value`, and each fit's `aic` and `bic`.

    Args:
        errors: As for `Result.summary`, like `lags`. They are the larger fit's.
    """
    if not (isinstance(smaller, Result) and isinstance(larger, Result)):
        raise InputError("compare takes two results of gradfit.fit, the smaller one first.")
    return compare_fits(smaller, larger, errors, lags)
