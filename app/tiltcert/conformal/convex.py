"""Brackets on convex functions that are dear to evaluate."""

from collections.abc import Callable

import numpy as np

from tiltcert.numerics.arrays import Floats

# Stands for "no lower bound yet". It is finite so that sums and differences of bounds stay numbers.
_NO_BOUND = -1e300


class ConvexBounds:
    """`function` gives the values of k convex functions at one point."""

    def __init__(self, function: Callable[[float], Floats]) -> None:
        self._function = function
        self._known: dict[float, Floats] = {}

    def evaluate(self, point: float) -> None:
        """Makes the bounds exact at `point`."""
        self._known[point] = self._function(point)

    def cover(self, low: float, high: float) -> None:
        """Makes sure that there are exact values on both sides of every point from `low` to `high`."""
        if low < min(self._known, default=np.inf):
            self.evaluate(low)
        if high > max(self._known):
            self.evaluate(high)

    def between(self, points: Floats) -> tuple[Floats, Floats]:
        """Lower and upper bounds, (points, k), at covered points. They are equal at an evaluated one.

        A chord lies above the function between its two ends, and below it beyond them.
        """
        x = np.array(sorted(self._known))
        y = np.array([self._known[point] for point in x])
        left = x.searchsorted(points, "right") - 1
        exact = (x[left] == points)[:, None]
        if exact.all():
            return y[left], y[left]
        slopes = np.diff(y, axis=0) / np.diff(x)[:, None]

        def chord(index: np.ndarray) -> Floats:
            exists = ((index >= 0) & (index < len(slopes)))[:, None]
            index = index.clip(0, len(slopes) - 1)
            return np.where(exists, y[index] + slopes[index] * (points - x[index])[:, None], _NO_BOUND)

        upper = np.where(exact, y[left], chord(left))
        lower = np.minimum(np.maximum(chord(left - 1), chord(left + 1)), upper)
        return np.where(exact, upper, lower), upper
