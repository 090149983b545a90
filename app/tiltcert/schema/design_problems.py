"""What can be asked of a design problem."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from tiltcert.schema.fields import Count, Label, Labels, Number, Positive, Request, Seed, Share, example
from tiltcert.schema.studies import SubjectSettings
from tiltcert.schema.vocabulary import Shift, Side

InverseTemperature = Annotated[Number, Field(ge=0, description="λ: designs are drawn in proportion to exp(λμ).")]


class ProblemSettings(SubjectSettings):
    model_config = example(name="blue-96", response="brightness", features=["x1", "x2", "x3"], penalty=10)

    response: Label = Field(description="The name of the measured column.")
    features: Labels = Field(min_length=1, description="Numeric columns of the library. They are not scaled.")
    penalty: Positive = Field(description="The ridge penalty. Choose it before looking at the responses.")
    degree: Literal[1, 2] = Field(2, description="2 adds the features' pairwise products.")


class Grid(Request):
    start: Number
    stop: Number
    step: Positive

    @model_validator(mode="after")
    def _has_two_values(self) -> Self:
        if not self.start < self.start + self.step <= self.stop + 1e-9 * self.step:
            raise ValueError("a grid runs from start up to stop, by at least one step")
        return self


class SetOptions(Request):
    alpha: Share = Field(0.1, description="How often a set may be wrong.")
    threshold: Number | None = Field(None, description="Certifies the designs whose whole set reaches it.")
    shift: Shift = Field("feedback", description="`standard` and `none` are for comparison, and promise nothing.")
    side: Side = Field("both", description="One side alone is tighter.")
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
