"""A spec's `questions`: what is asked of the finished fit. They are also flags of `gradfit fit`."""

import functools
from collections.abc import Callable, Iterator
from typing import Any

import attrs

from gradfit.api.compare import compare
from gradfit.api.result import Result
from gradfit.display import ResultTable


@attrs.frozen(kw_only=True)
class Questions:
    """What to ask of the fit. The answers use the spec's `errors`, `lags` and `level`.

    Attributes:
        test: A hypothesis to test, such as "a = b, c = 0". There may be several.
        anova: Test each term.
        compare: Test the fit against one with this smaller formula.
        margins: Give each column's average marginal effect.
        diagnostics: Give the most influential rows, and variance inflation factors.
    """

    test: str | list[str] | None = None
    anova: bool = False
    compare: str | None = None
    margins: bool = False
    diagnostics: bool = False

    def asked(
        self, result: Result, options: dict[str, Any], refit: Callable[[str], Result]
    ) -> Iterator[tuple[str, Callable[[], ResultTable]]]:
        """Each question's key and how to answer it, under these options of `Result.summary`."""
        errors = {key: options[key] for key in options.keys() & {"errors", "lags"}}
        for hypothesis in [self.test] if isinstance(self.test, str) else self.test or []:
            yield "test", functools.partial(result.test, hypothesis, **errors)
        if self.anova:
            yield "anova", lambda: result.anova(**errors)
        if (formula := self.compare) is not None:
            yield "compare", lambda: compare(refit(formula), result, **errors)
        if self.margins:
            yield "margins", lambda: result.margins(level=options.get("level", 0.95), **errors)
        if self.diagnostics:
            yield "diagnostics", result.diagnostics
