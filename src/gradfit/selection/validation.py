"""What `gradfit.cross_validate` returns."""

import math
from collections.abc import Sequence
from typing import Any

import attrs

from gradfit.display import Cells, Printable, ResultTable, number
from gradfit.inference.display import SCORE_LABELS


@attrs.frozen
class Candidate:
    """One setting, and how it did on rows that it was not fitted to.

    Attributes:
        options: Its `degree`, `ridge` and `lasso`, where those were being chosen.
        scores: Pooled over all held-out rows. AUC is the mean of the folds'.
        loss: The mean held-out loss, by which candidates are ranked. Infinite after a `failure`.
        loss_error: Its standard error, from how much the folds differ.
        failure: Why it could not be fitted, if so.
    """

    options: dict[str, Any]
    scores: dict[str, float] = attrs.Factory(dict)
    loss: float = math.inf
    loss_error: float | None = None
    failure: str | None = None

    @property
    def title(self) -> str:
        return ", ".join(f"{k} {v:g}" for k, v in self.options.items()) or "the model"

    def to_dict(self) -> dict[str, Any]:
        return attrs.asdict(self) | {"loss": None if self.failure else self.loss}


@attrs.frozen(eq=False, repr=False, kw_only=True)
class Validation(Printable):
    """Every candidate's held-out scores, and the best.

    Attributes:
        plugins: Those given, with the winning ones added: ready for `gradfit.fit`.
        folds: How many there were, or None if one `holdout` share was used.
        split: `random`, `cluster` or `forward`.
        rule: `lowest` or `one_se`, by which the best was chosen.
    """

    candidates: tuple[Candidate, ...]
    best: Candidate
    plugins: list[object]
    folds: int | None
    holdout: float | None
    split: str
    rule: str
    stratified: bool
    seed: int
    notes: list[str]

    @property
    def scores(self) -> dict[str, float]:
        """The best candidate's scores, which are a little optimistic if it won among many."""
        return self.best.scores

    @property
    def heading(self) -> str:
        how = f"{self.folds}-fold cross-validation"
        if self.holdout:
            how = f"Holding out {100 * self.holdout:g}% of the rows"
        chosen = f" chose {self.best.title}" if len(self.candidates) > 1 else ""
        chosen += " by the one-standard-error rule" * bool(chosen and self.rule == "one_se")
        dealt = "by cluster, " if self.split == "cluster" else "stratified, " * self.stratified
        order = "forward in row order" if self.split == "forward" else f"{dealt}seed {self.seed}"
        return f"{how} ({order}){chosen}"

    def table(self) -> Cells:
        """The header and a row for each candidate."""
        keys = ["mean_deviance", "r_squared", "rmse", "accuracy", "auc"]
        # For least squares and classes, the deviance is only twice the loss.
        repeats = math.isclose(self.scores.get("mean_deviance", 0.0), 2 * self.best.loss)
        shown = [key for key in keys[repeats:] if key in self.scores]
        header = ["", "mean loss", "std. error", *[SCORE_LABELS[key] for key in shown], ""]
        rows = [
            [
                candidate.title,
                "failed" if candidate.failure else number(candidate.loss),
                number(candidate.loss_error, 2),
                *[number(candidate.scores.get(key), 4) for key in shown],
                "best" if candidate is self.best and len(self.candidates) > 1 else "",
            ]
            for candidate in self.candidates
        ]
        return header, rows

    def to_dict(self) -> dict[str, Any]:
        """As JSON data."""
        split = ("folds", "holdout", "split", "rule", "stratified", "seed")
        return {name: getattr(self, name) for name in split} | {
            "best": dict(self.best.options),
            "scores": dict(self.scores),
            "candidates": [candidate.to_dict() for candidate in self.candidates],
            "notes": list(self.notes),
        }

    def to_frame(self) -> Any:
        """A row for each candidate, with its options and scores, as a pandas frame."""
        lines = [
            {**c.options, **c.scores, "mean_loss": c.loss, "loss_error": c.loss_error or math.nan}
            for c in self.candidates
        ]
        keys = dict.fromkeys(key for line in lines for key in line)
        columns = {key: [line.get(key, math.nan) for line in lines] for key in keys}
        return ResultTable(self.heading, [c.title for c in self.candidates], columns).to_frame()

    def sections(self) -> tuple[str, list[Cells], Sequence[str]]:
        return self.heading, [self.table()], self.notes
