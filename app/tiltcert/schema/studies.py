"""What can be asked of a study, apart from a certificate. Each kind of answer states its own options."""

from typing import Annotated, Self

from pydantic import Field, StrictBool, field_serializer, model_validator

from tiltcert.core import limits
from tiltcert.schema.fields import Count, Label, Labels, Name, Number, Positive, Request, Seed, Sentence, Share, example
from tiltcert.schema.targets import Conversion, Target
from tiltcert.schema.vocabulary import DesignKind, Goal, Method


class SubjectSettings(Request):
    """What studies and design problems have in common."""

    name: Name | None = Field(None, description="A name to find it by. The commands make one from their inputs.")
    id_column: Label = Field("id", description="The column that holds ids.")
    goal: Goal = Field("maximize", description="Whether more or less of the response is better.")
    unit: Label | None = Field(None, description="The response's unit, for tables and reports.")


class Design(Request):
    column: Label = Field(description="It may be the id column.")
    kind: DesignKind


class StudySettings(SubjectSettings):
    model_config = example(name="round-3", response="critical_temp", surrogate="sg_5f1c0b7e2a9d", unit="K")

    response: Label | None = Field(None, description="The name of the measured column, unless there are targets.")
    surrogate: Label | None = Field(None, description="Leave it out to give each design a `mu` column instead.")
    features: Labels | None = Field(None, description="Needed unless the surrogate knows its own column names.")
    text_features: Labels | None = Field(
        None, description="Without a surrogate: the features that are text. By default the first table decides."
    )
    design: Design | None = Field(None, description="A column of sequences, mutation lists or SMILES, for the weights.")
    model_ref: Label | None = Field(None, description="Names the model that gave `mu`, for the record.")
    targets: Annotated[tuple[Target, ...], Field(max_length=limits.TARGETS)] = Field(
        (),
        description="Criteria that a hit must all meet, in place of one response: 'pIC50>=7', 'logD=1..3'. Repeatable.",
    )
    conversions: Annotated[tuple[Conversion, ...], Field(max_length=limits.TARGETS)] = Field(
        (), description="Reads a concentration as its negative logarithm: 'IC50:nM', or 'pIC50=IC50:nM'. Repeatable."
    )

    @field_serializer("conversions")
    def _with_their_responses(self, conversions: tuple[Conversion, ...]) -> list[dict[str, str]]:
        return [each.model_dump() | {"response": each.response or self.responses()[0]} for each in conversions]

    @model_validator(mode="after")
    def _says_what_is_measured(self) -> Self:
        responses = self.responses()
        if not responses:
            raise ValueError("give a response, or targets")
        if self.targets and (self.response or self.surrogate or self.goal != "maximize"):
            raise ValueError("each target has its own response, limits and surrogate, so give none for the whole study")
        if len({name.casefold() for name in responses}) < len(responses):
            raise ValueError("give each response one target, with both limits if it has a window")
        converted = [each.response or (responses[0] if len(responses) == 1 else "") for each in self.conversions]
        if not set(converted) <= set(responses) or len(set(converted)) < len(converted):
            raise ValueError("each conversion must name another one of the study's responses")
        if {each.column.casefold() for each in self.conversions} & {name.casefold() for name in responses}:
            raise ValueError(
                "a converted response needs a name of its own, such as 'pIC50' for 'IC50'. Its threshold is on that "
                "scale, where more is more potent. To work in the column's own unit, leave the conversion out"
            )
        return self

    def responses(self) -> list[str]:
        """The names of what is measured."""
        return [target.response for target in self.targets] or ([self.response] if self.response else [])


class FreezeRequest(Request):
    model_config = example(method="auto", held_out=True)

    method: Method = Field("auto", description="How the weights are fitted.")
    held_out: bool = Field(False, description="Attests that neither surrogate nor optimiser saw the calibration rows.")
    temperature: Positive | None = Field(None, description="For the method `fixed`, in the response's unit.")
    candidate_fraction: Share = Field(0.5, description="The candidates' share of the pool that T is fitted on.")
    temperature_bounds: tuple[Positive, Positive] | None = Field(None, description="The range that T is searched in.")
    seed: Seed = Field(0, description="The same seed gives the same result.")
    pilot: Count | None = Field(None, description="For the method `pilot`: how many designs to draw and measure.")
    among: Count | None = Field(
        None, description="How many of the best predicted to draw from: the pilot plus the plate."
    )
    cross_fitted: bool = Field(
        False, description="Attests that no model chose the calibration rows, and that each one's `mu` is out of fold."
    )
    reuse_calibration: bool = Field(False, description="Allows rows whose responses the service already holds.")

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if (self.method == "fixed") != (self.temperature is not None):
            raise ValueError("temperature goes with method 'fixed', which needs it")
        if {self.pilot is not None, self.among is not None} != {self.method == "pilot"}:
            raise ValueError("pilot and among go with method 'pilot', which needs both")
        if self.cross_fitted and self.method != "auto":
            raise ValueError("cross_fitted goes with method 'auto'")
        if self.pilot and self.among and self.among <= self.pilot:
            raise ValueError("among is the pilot plus the plate, so it must exceed pilot")
        if self.temperature_bounds and self.temperature_bounds[0] >= self.temperature_bounds[1]:
            raise ValueError("temperature_bounds is [low, high]")
        return self

    def recipe(self) -> dict[str, object]:
        """What decides the weights. Attesting and allowing do not, so either may be added after a refusal."""
        return self.model_dump(mode="json", exclude={"held_out", "reuse_calibration"})


class CorrectionRequest(Request):
    model_config = example(id="a17", value=83.5, reason="Transcribed as 38.5.")

    id: Label | int
    response: Label | None = Field(None, description="Needed only where there are several targets.")
    value: StrictBool | Number | Label | None = Field(
        description='A number, a censored value such as "<5", or null for a failed assay.'
    )
    reason: Sentence


class Withdrawal(Request):
    model_config = example(reason="The assay drifted during this round.")

    reason: Sentence
