"""The path a fit took, in bounded memory."""

import numpy as np
from numpy.typing import NDArray

from gradfit.core.values import Array, State

MAX_POINTS = 20_000
MAX_NUMBERS = 500_000


class History:
    """Every step of a short fit. A long one keeps its first, last and evenly spaced steps.

    Attributes:
        largest_rise: The most that the cost rose in any one step, kept or not.
        start_given: Whether the first θ was the user's `initial_theta`.
    """

    def __init__(self, size: int) -> None:
        self.largest_rise, self.start_given = 0.0, False
        self._capacity = min(MAX_POINTS, max(200, MAX_NUMBERS // size))
        self._opening = self._capacity // 20
        self._stride = 1
        self._points: list[tuple[int, Array, float]] = []

    def record(self, state: State) -> None:
        points, latest = self._points, state[:3]
        if points:
            iteration, _, cost = points[-1]
            if latest[2] - cost > self.largest_rise:
                self.largest_rise = latest[2] - cost
            if iteration % self._stride and len(points) > self._opening:
                points.pop()  # it was kept only for being the latest
        if len(points) >= self._capacity:
            self._stride *= 2
            later = points[self._opening :]
            points[self._opening :] = [point for point in later if not point[0] % self._stride]
        points.append(latest)

    def __len__(self) -> int:
        return len(self._points)

    def __repr__(self) -> str:
        return f"<History of {len(self)} points: .iteration, .cost, .theta>"

    @property
    def iteration(self) -> NDArray[np.int64]:
        return np.array([point[0] for point in self._points])

    @property
    def cost(self) -> Array:
        return np.array([point[2] for point in self._points])

    @property
    def theta(self) -> Array:
        return np.array([point[1] for point in self._points])
