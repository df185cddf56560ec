"""A fitted model: all that predicting needs, and none of the training rows."""

import os
import warnings
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Any

import attrs
import numpy as np
from numpy.typing import NDArray

from gradfit.core.errors import InputError
from gradfit.core.matrix import Matrix, affine
from gradfit.core.values import Array
from gradfit.display import first_few
from gradfit.fitting.model_fields import ModelFields
from gradfit.numerics import as_matrix
from gradfit.numerics.redundancy import unidentified
from gradfit.terms.arrays import block_rows, encoded_matrix

if TYPE_CHECKING:
    from gradfit.fitting.intervals import Interval
    from gradfit.terms.new_rows import NewRows

ARBITRARY = (
    "arbitrary: no training row had that combination of levels, or columns that always moved "
    "together in the fit do not there"
)


@attrs.frozen(eq=False, repr=False)
class Model(ModelFields):
    """What `gradfit.load` returns, and what a `Result` predicts with.

    Attributes:
        coefficients: One for each of the design's names, of which `theta` has the `reported` ones.
        centred: The design and θ that predictions are computed from. They equal `design` and
            `coefficients` in exact arithmetic, and stay accurate when columns have large means.
        classes: The labels in order, or None if the model predicts a number.
        parameters: The estimates of the cost's own parameters, by name.
        uncertainty: What intervals need, as JSON data, which is saved and loaded untouched.
        null_space: If columns were redundant: directions of the centred θ that change no fitted z.
    """

    def __repr__(self) -> str:
        names = first_few(self.names)
        return f"<Model of {self.target_name} under {self.cost.plugin.name}: {names}>"

    @property
    def names(self) -> list[str]:
        design, first = self.design, int(self.design.intercept)
        start, stop, _ = self.reported.indices(first + len(design.features))
        return (["intercept"] * first + [f.name for f in design.features[: stop - first]])[start:]

    @property
    def theta(self) -> Array:
        return self.coefficients[self.reported]

    @property
    def effects(self) -> dict[str, dict[str, float]]:
        """What each level of each absorbed column adds to z.

        The first column's effects include the intercept, and each other's first level is 0.
        """
        effects, row = {}, self.reported.stop
        # The intercept may be reported after all, by itself or in the cuts between classes.
        elsewhere = not self.reported.start or self.cost.traits.target == "ordered"
        base = 0.0 if elsewhere else self.coefficients[0]
        for column in self.encoding.absorbed:
            values = base + np.append(0.0, self.coefficients[row : row + column.width])
            effects[column.name] = dict(zip(column.levels, values.tolist(), strict=True))
            base, row = 0.0, row + column.width
        return effects

    @property
    def gives_probabilities(self) -> bool:
        """A classifier's cost with no inverse link, such as a hinge, only scores its classes."""
        return self.cost.traits.target != "number" and "inverse_link" in self.cost.plugin

    def linear(self, inputs: Any, offset: Any = None) -> Array:
        """z for rows that are already encoded: a `Matrix`, an array or a sparse matrix."""
        matrix, (design, theta) = as_matrix(inputs), self.centred
        if matrix.shape[1] != len(design.inputs):
            raise InputError(f"The model takes {len(design.inputs)} inputs, not {matrix.shape[1]}.")
        if not matrix.shape[0]:
            return np.empty((0, *theta.shape[1:]))
        # BLAS's rounding depends on memory layout, and a loaded model must predict bit for bit.
        z = affine(design(matrix), np.ascontiguousarray(theta))
        return z if offset is None else (z.T + offset).T

    def arbitrary(self, inputs: Any) -> NDArray[np.bool_]:
        """Which encoded rows have a prediction that the training rows do not determine."""
        if self.null_space is None or not inputs.shape[0]:
            return np.zeros(inputs.shape[0], bool)
        moves = affine(self.centred.design(as_matrix(inputs)), self.null_space)
        return np.asarray(unidentified(moves))

    def predict(self, x: Any, offset: Any = None, exposure: Any = None) -> NDArray[Any]:
        """A value, an expected count or a class label for each row.

        Args:
            x: New rows. Columns are matched by name if they have names, and else by position.
            offset: A vector, a number or a column's name. Left out, it is the fit's own column.
            exposure: Likewise, for an offset given before its logarithm is taken.

        Raises:
            InputError: For an absent column, an unseen level, or a missing value in a model that
                does not impute.
        """
        return self._answers(self._predictions, x, offset, exposure)

    def predict_proba(self, x: Any, offset: Any = None, exposure: Any = None) -> Array:
        """Each row's probability of each class, in the order of `classes`."""
        if not self.gives_probabilities:
            numbers = self.cost.traits.target == "number"
            why = "predicts numbers, not classes" if numbers else "has no inverse_link"
            raise InputError(f"{self.cost.plugin.name} {why}, so it gives no probabilities.")
        return self._answers(self._probabilities, x, offset, exposure)

    def predict_rows(self, x: Any, offset: Any = None, exposure: Any = None) -> "Iterator[NewRows]":
        """Predict a block of rows at a time, skipping bad rows and reporting why."""
        from gradfit.terms.new_rows import read_new_rows

        check_exposure(self, exposure)
        probable = self.classes is not None and self.gives_probabilities

        def predicted(rows: "NewRows") -> "NewRows":
            known = rows.inputs, rows.offset
            probabilities = self._probabilities(*known) if probable else None
            values, unknown = self._predictions(*known), self.arbitrary(rows.inputs)
            return attrs.evolve(
                rows, predictions=values, probabilities=probabilities, arbitrary=unknown
            )

        return map(predicted, read_new_rows(self.encoding, x, offset, exposure, self._cells))

    def interval(
        self,
        x: Any,
        kind: str = "confidence",
        *,
        level: float = 0.95,
        sample_weight: Any = None,
        offset: Any = None,
        exposure: Any = None,
    ) -> "Interval":
        """Each new row's prediction, with the two ends of an interval.

        Args:
            kind: `confidence` for the expected target, or `prediction` for a new target itself.
            sample_weight: The new rows' precisions, for prediction intervals of a weighted fit.
            offset: As for `predict`, like `exposure`.
        """
        from gradfit.fitting.intervals import Uncertainty, intervals
        from gradfit.terms.new_rows import read_weights

        known = Uncertainty.from_data(self.uncertainty, self.design, self.coefficients.shape)
        weight = None if sample_weight is None else read_weights(self.encoding, x, sample_weight)
        (first, *others), offsets = zip(
            *self._map(lambda *both: both, x, offset, exposure), strict=True
        )
        inputs = first.joined(others)
        offset = None if offsets[0] is None else np.concatenate(offsets)
        features, z = known.design(inputs), self.linear(inputs, offset)
        return intervals(known, self.cost, features, z, kind, level, weight)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model as JSON, for `gradfit.load`. The write is atomic."""
        from gradfit.fitting.model_file import write_model

        write_model(self, path)

    def _answers(self, work: Callable[[Matrix, Any], Any], *rows: Any) -> NDArray[Any]:
        if self.null_space is None:
            return np.concatenate(self._map(work, *rows))
        both = self._map(lambda inputs, at: (work(inputs, at), self.arbitrary(inputs)), *rows)
        answers, arbitrary = map(np.concatenate, zip(*both, strict=True))
        warn_of_arbitrary(arbitrary, stacklevel=5)
        return np.asarray(answers)

    def _map(
        self, work: Callable[[Matrix, Any], Any], x: Any, offset: Any, exposure: Any
    ) -> list[Any]:
        """`work(inputs, offset)` for one or more blocks. Plain numbers need no table."""
        unshifted = offset is None and exposure is None and not self.encoding.shift
        if unshifted and (matrix := encoded_matrix(self.encoding, x)) is not None:
            size = block_rows(max(self._cells, matrix.cells), matrix.shape[1])
            starts = range(0, max(matrix.shape[0], 1), size)
            return [work(matrix.take(slice(at, at + size)).loaded(), None) for at in starts]
        from gradfit.terms.new_rows import map_new_rows

        check_exposure(self, exposure)
        return list(map_new_rows(self.encoding, x, offset, exposure, self._cells, work))

    @property
    def _cells(self) -> int:
        return self.design.cells + len(self.classes or ())

    def _mean(self, inputs: Matrix, offset: Array | None) -> Array:
        z = self.linear(inputs, offset)
        if not len(z) and self.cost.traits.target == "ordered":
            return np.empty((0, len(self.classes or ())))
        return self.cost.mean(z) if len(z) else z

    def _probabilities(self, inputs: Matrix, offset: Array | None) -> Array:
        mean = self._mean(inputs, offset)
        return mean if mean.ndim == 2 else np.column_stack([1 - mean, mean])

    def _predictions(self, inputs: Matrix, offset: Array | None) -> NDArray[Any]:
        mean = self._mean(inputs, offset)
        if self.classes is None:
            return mean
        cut = 0.5 if self.gives_probabilities else 0.0
        chosen = mean.argmax(axis=1) if mean.ndim == 2 else (mean > cut).astype(np.intp)
        mixed = len({isinstance(label, str) for label in self.classes}) > 1
        labels = np.array(self.classes, object if mixed else None)
        return np.asarray(labels[chosen])


def warn_of_arbitrary(arbitrary: NDArray[np.bool_], stacklevel: int) -> None:
    if arbitrary.any():
        warnings.warn(
            f"{arbitrary.sum():,} of these predictions, from row {arbitrary.argmax():,} on, "
            f"are {ARBITRARY}.",
            stacklevel=stacklevel,
        )


def check_exposure(model: Model, exposure: Any) -> None:
    """A fit with an exposure has checked its cost, but one with an offset has not."""
    cost, shift = model.cost, model.encoding.shift
    linked = "inverse_link" in cost.plugin or cost.traits.target != "number"
    if exposure is not None and shift and shift.kind == "offset" and not linked:
        raise InputError(
            f"An exposure needs a cost with a log link, not {cost.plugin.name}. Give an offset."
        )


def load(path: str | os.PathLike[str], plugins: Iterable[object] = ()) -> Model:
    """Read a saved model. No code is read from the file.

    Args:
        plugins: The classes, or instances, of any plugins that it uses and no package offers.

    Raises:
        InputError: If the file is damaged, is of a newer format, or needs an absent plugin.
    """
    from gradfit.fitting.model_file import read_model

    return Model(**attrs.asdict(read_model(path, plugins), recurse=False))
