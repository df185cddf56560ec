"""One fit of a spec, with its summary and its checks."""

from typing import TYPE_CHECKING, Any

import attrs

from gradfit.api.result import Result
from gradfit.inference import ResultTable, Summary
from gradfit.report import Expectation

if TYPE_CHECKING:
    from gradfit.selection import Validation

Check = Expectation


@attrs.define(eq=False, kw_only=True)
class Run:
    """One fit of a spec.

    Attributes:
        result: There is one whatever its status, `diverged` included.
        validation: The scores on held-out rows, if any were asked for.
        answers: To the spec's questions, each with the question's key.
        unanswered: A failed check for each question that was refused.
        errors: In a sweep, the RMSE or log loss on the training and on the held-out rows.
        label: Its name within a sweep.
        settings: The swept values that it had.
    """

    result: Result
    summary: Summary
    validation: "Validation | None" = None
    answers: list[tuple[str, ResultTable]] = attrs.Factory(list)
    unanswered: list[Check] = attrs.Factory(list)
    errors: tuple[float | None, float | None] = (None, None)
    label: str = ""
    settings: dict[str, Any] = attrs.Factory(dict)
    checks: list[Check] = attrs.Factory(list)

    @property
    def passed(self) -> bool:
        return all(check.passed for check in self.checks)

    @property
    def has_model(self) -> bool:
        return self.result.status not in ("diverged", "unbounded")

    @property
    def held_out(self) -> dict[str, float]:
        return dict(self.validation.scores) if self.validation else {}

    @property
    def notes(self) -> list[str]:
        about_validation = self.validation.notes if self.validation else ()
        return list(dict.fromkeys([*self.result.notes, *self.summary.notes, *about_validation]))

    @property
    def interrupted(self) -> bool:
        return self.result.status == "stopped" and self.result.message.startswith("Interrupted")
