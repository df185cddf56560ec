"""What running a spec gives."""

from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import attrs

from gradfit.api.result import Result
from gradfit.inference import Summary
from gradfit.selection import Validation

if TYPE_CHECKING:
    from gradfit.specs.spec import Spec


class Check(NamedTuple):
    """One expectation beside what happened."""

    what: str
    expected: str
    actual: str
    passed: bool


@attrs.define(eq=False, kw_only=True)
class Run:
    """One fit of a spec.

    Attributes:
        result: There is one whatever its status, `diverged` included.
        validation: The scores on held-out rows, if any were asked for.
        errors: In a sweep, the RMSE or log loss on the training and on the held-out rows.
        label: Its name within a sweep.
        settings: The swept values that it had.
    """

    result: Result
    summary: Summary
    validation: Validation | None = None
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


@attrs.define(eq=False)
class SpecRun:
    """All the runs of one spec.

    Attributes:
        picture: The one that overlays the runs of a sweep.
        skipped: How to supply the data, if that is the user's to do. There are then no runs.
    """

    spec: "Spec"
    runs: list[Run] = attrs.Factory(list)
    picture: Path | None = None
    skipped: str | None = None

    @property
    def passed(self) -> bool:
        return self.verdict == "passed"

    @property
    def verdict(self) -> Literal["passed", "failed", "skipped", "interrupted"]:
        if self.skipped or self.interrupted:
            return "skipped" if self.skipped else "interrupted"
        return "passed" if all(run.passed for run in self.runs) else "failed"

    @property
    def checks(self) -> list[Check]:
        """Every run's checks, each with its run's label."""
        return [
            check._replace(what=f"{run.label}: {check.what}") if run.label else check
            for run in self.runs
            for check in run.checks
        ]

    @property
    def files(self) -> list[Path]:
        files = [file for run in self.runs for file in run.result.files]
        return [*files, self.picture] if self.picture else files

    @property
    def interrupted(self) -> bool:
        return any(run.interrupted for run in self.runs)
