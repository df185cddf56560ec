"""One self-contained HTML page about one or more fits."""

from typing import TYPE_CHECKING, Any

from gradfit.report.verdict import Expectation

if TYPE_CHECKING:
    from gradfit.report.page import Report

__all__ = ["Expectation", "Report"]


def __getattr__(name: str) -> Any:
    """The page loads all that draws, which a fit without a report should not wait for."""
    if name != "Report":
        raise AttributeError(f"module 'gradfit.report' has no attribute {name!r}")
    from gradfit.report.page import Report

    return Report
