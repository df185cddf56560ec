"""One self-contained HTML page about one or more fits."""

from gradfit.report.page import Report
from gradfit.report.verdict import Expectation

__all__ = ["Expectation", "Report"]
