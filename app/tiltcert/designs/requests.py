"""What can be asked of a design problem."""

from typing import Annotated, Self

import numpy as np
from pydantic import Field, model_validator

from tiltcert import limits
from tiltcert.arrays import Floats
from tiltcert.conformal.feedback import Shift, Side
from tiltcert.errors import TiltcertError
from tiltcert.fields import Count, Label, Level, Number, Positive, Request, Seed, example

InverseTemperature = Annotated[Number, Field(ge=0, description="λ: designs are drawn in proportion to exp(λμ).")]


class Grid(Request):
    start: Number
    stop: Number
    step: Positive

    @model_validator(mode="after")
    def _has_two_values(self) -> Self:
        if not self.start < self.start + self.step <= self.stop + 1e-9 * self.step:
            raise ValueError("a grid runs from start up to stop, by at least one step")
        return self

    def values(self) -> Floats:
        steps = (self.stop - self.start) / self.step + 1e-9
        if steps >= limits.GRID_VALUES:
            step = (self.stop - self.start) / (limits.GRID_VALUES - 1)
            raise TiltcertError(
                "too-large",
                f"A grid may have {limits.GRID_VALUES:,} values. A step above {step:.3g} would do.",
            )
        return self.start + self.step * np.arange(int(steps) + 1.0)


class SetOptions(Request):
    alpha: Level = 0.1
    threshold: Number | None = Field(None, description="Certifies the designs whose whole set reaches it.")
    shift: Shift = "feedback"
    side: Side = "both"
    grid: Grid | None = Field(None, description="The trial responses. By default, wide around the measurements.")


class ProposeRequest(SetOptions):
    model_config = example(inverse_temperature=4, count=10, threshold=0.8, side="lower")

    inverse_temperature: InverseTemperature
    count: Count
    seed: Seed | None = Field(None, description="By default a fresh one, which the certificate records.")


class IntervalsRequest(SetOptions):
    model_config = example(inverse_temperature=4, ids=["v017", "v233"])

    inverse_temperature: InverseTemperature
    ids: list[Label | int] = Field(min_length=1, max_length=100_000)


class TradeoffRequest(SetOptions):
    model_config = example(inverse_temperatures=[0, 2, 4, 6], draws=50, threshold=0.8)

    inverse_temperatures: list[InverseTemperature] = Field(min_length=1, max_length=100)
    draws: Count = 100
    seed: Seed = 0
