"""The statistics take more as better. This is the one place that turns a minimising goal around."""

from typing import TypeVar

from tiltcert.numerics.arrays import Floats, Integers

Value = TypeVar("Value", float, Floats, Integers)


def orient(goal: str, value: Value) -> Value:
    """Its own inverse: it serves predictions, responses and thresholds on the way in, and bounds on the way out."""
    return value if goal == "maximize" else 0 - value


def bound_name(goal: str) -> str:
    return "lower_bound" if goal == "maximize" else "upper_bound"
