"""Responses that are not known exactly take their worst possible value, which keeps a bound valid."""

import msgspec
import numpy as np

from tiltcert.numerics.arrays import Flags, Floats, Integers
from tiltcert.numerics.orientation import orient

BELOW = -1
EXACT = 0
ABOVE = 1


class Readings(msgspec.Struct):
    """Measurements as an assay reports them. NaN is no value, and "below +inf" a value that says nothing."""

    value: Floats
    relation: Integers

    @classmethod
    def empty(cls, rows: int) -> "Readings":
        """With no value yet."""
        return cls(np.full(rows, np.nan), np.zeros(rows, np.int64))

    @property
    def received(self) -> Flags:
        """Where there is a value."""
        return ~np.isnan(self.value)

    def oriented(self, goal: str) -> "Readings":
        """Turned round, with their relations, if less is better. This is its own inverse."""
        return Readings(orient(goal, self.value), orient(goal, self.relation))

    def differs_from(self, other: "Readings") -> Flags:
        """Where both have a value, and not the same one."""
        unequal = (self.value != other.value) | (self.relation != other.relation)
        return np.asarray(self.received & other.received & unequal)

    def overlaid(self, newer: "Readings") -> "Readings":
        """With the values of `newer` wherever it has one."""
        return Readings(
            np.where(newer.received, newer.value, self.value),
            np.where(newer.received, newer.relation, self.relation),
        )


def worst_case(readings: Readings) -> tuple[Floats, float]:
    """The responses to calibrate on, and the detection limit L (−inf where there is none).

    L is the commonest "<" limit. A response y counts as max(y, L), which is what a candidate's would be read as. One
    that is missing, or is "<" a higher limit, counts as −inf. A score can only rise by that, so a bound stays valid.
    """
    below = readings.relation == BELOW
    limits, counts = np.unique(readings.value[below & np.isfinite(readings.value)], return_counts=True)
    # Of equally common limits the highest fails the fewest assays.
    limit = float(limits[counts == counts.max()][-1]) if len(limits) else -np.inf
    failed = ~readings.received | (below & (readings.value > limit))
    return np.where(failed, -np.inf, np.maximum(readings.value, limit)), limit


def pool_replicates(readings: Readings, group: Integers, groups: int) -> tuple[Readings, Flags]:
    """One reading for each of `groups`, the mean of its replicates at their worst, and where those differ."""
    # Sorted, so that the mean does not depend on the order of the rows, even in its last digit.
    rows = np.flatnonzero(readings.received)
    rows = rows[np.argsort(readings.value[rows])]
    value = readings.value[rows]
    relation = readings.relation[rows]
    group = group[rows]

    highest = Readings.empty(groups)
    highest.value[group] = value
    highest.relation[group] = relation
    unlike = (value != highest.value[group]) | (relation != highest.relation[group])
    count, differ, below, above, total = (
        np.bincount(group, weights, groups) for weights in (None, unlike, relation == BELOW, relation == ABOVE, value)
    )
    pooled = np.where((differ > 0) & (below == 0), total / np.maximum(count, 1), highest.value)
    # One replicate with no lower end leaves the mean with none.
    pooled[(below > 0) & (below < count)] = np.inf
    return Readings(pooled, np.where(below > 0, BELOW, np.where(above > 0, ABOVE, EXACT))), differ > 0
