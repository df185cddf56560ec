"""One self-contained HTML page about one or more fits."""

from gradfit.report.page import Expectation, Report

__all__ = ["Expectation", "Report"]
