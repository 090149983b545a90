"""A plate: the best candidates for a number of wells, and how many of them will be hits."""

from typing import Annotated, Any, Self

import numpy as np
from pydantic import Field, model_validator
from typing_extensions import TypedDict

from tiltcert.answers import phrases
from tiltcert.answers.answer import Answer, Case, Columns, Fields, Findings
from tiltcert.conformal import floor, pilot
from tiltcert.conformal.bounds import relative_weights
from tiltcert.numerics.arrays import Flags, Integers
from tiltcert.schema.fields import Count
from tiltcert.schema.vocabulary import Goal, Method

THIN = "few-like-the-plate"


class PlateSummary(TypedDict):
    wells: int
    hits_at_least: int
    hits_expected: float | None
    vouched_for: int


class Plate(Answer):
    wells: Count | None = Field(None, description="Fill this many wells, and say how many will be hits.")
    hits: Annotated[Count, Field(le=floor.LARGEST_PLATE_TRIED)] | None = Field(
        None, description="Find the smallest plate that holds at least this many hits."
    )

    name = "plate"
    depends_on_batch = True
    columns = {"in_plate": bool}
    fields = {"plate": PlateSummary}
    evaluated = {"plate_measured": int | None, "plate_hits": int | None, "floor_reached": bool | None}
    chooses = "in_plate"

    @model_validator(mode="after")
    def _one_way_to_size_it(self) -> Self:
        if self.wells and self.hits:
            raise ValueError("give wells or hits, and not both")
        return self

    def is_asked(self) -> bool:
        return bool(self.wells or self.hits)

    def find(self, case: Case) -> Findings:
        plates = plates_of(case, self.wells or floor.LARGEST_PLATE_TRIED)
        plate = plates.smallest_for(self.hits, self.alpha) if self.hits else plates.of_size(plates.largest, self.alpha)
        in_plate = np.zeros(len(case.candidates.mu), bool)
        in_plate[plate.members] = True
        summary = PlateSummary(
            wells=len(plate.members),
            hits_at_least=plate.floor,
            hits_expected=plate.expected,
            vouched_for=plate.vouched_for,
        )
        tried = plate if len(plate.members) else plates.of_size(plates.largest, self.alpha)
        return Findings({"in_plate": in_plate}, {"plate": summary}, [THIN] * pilot.would_do_better(tried, self.alpha))

    def shortlisted(self, columns: dict[str, Any], rows: Integers) -> dict[str, Any]:
        first = np.zeros(len(rows), bool)
        first[np.unique(rows, return_index=True)[1]] = True
        return {"in_plate": columns["in_plate"][rows] & first}

    def promise(self, goal: Goal, method: Method) -> str:
        return (
            f"if every design in the plate is made, its hits reach the floor with probability "
            f"{phrases.percent(1 - self.alpha)} or more, {phrases.condition(method)}. That holds for a number of wells "
            "or hits that was chosen beforehand, and says nothing of which wells will hit. The expected hits are an "
            "estimate, and no promise."
        )

    def headline(self, header: Fields) -> str:
        plate = header["plate"]
        target = phrases.target(header)
        confidence = f"with {phrases.percent(1 - self.alpha)} confidence"
        if not plate["wells"]:
            return f"No plate can be promised {self.hits or 1:,} or more designs with {target}, {confidence}."
        expected = "" if plate["hits_expected"] is None else f"; expect about {plate['hits_expected']:,.0f}"
        if not plate["hits_at_least"]:
            return (
                f"These {plate['wells']:,} are the best predicted, but none can be promised to have {target}{expected}."
            )
        these = "this one" if plate["wells"] == 1 else f"these {plate['wells']:,}"
        return f"Make {these}: at least {plate['hits_at_least']:,} will have {target}, {confidence}{expected}."

    def has_found(self, header: Fields) -> bool:
        return bool(header["plate"]["hits_at_least"])

    def evaluate(self, header: Fields, columns: Columns, measured: Flags, hit: Flags) -> dict[str, Any]:
        """Whether the floor was reached stays open while the wells still out could decide it."""
        known = measured & columns["in_plate"]
        hits = int(hit[known].sum())
        still_out = header["plate"]["wells"] - int(known.sum())
        wanted = header["plate"]["hits_at_least"]
        reached = None if hits < wanted <= hits + still_out else hits >= wanted
        return {"plate_measured": int(known.sum()), "plate_hits": hits, "floor_reached": reached}

    def outcome(self, header: Fields, evaluation: Fields) -> str:
        plate = header["plate"]
        fate = {True: "was reached", False: "was not reached", None: "may still be reached"}[
            evaluation["floor_reached"]
        ]
        return (
            f"{evaluation['plate_measured']:,} of the plate's {plate['wells']:,} have been measured, with "
            f"{evaluation['plate_hits']:,} hits: the floor of {plate['hits_at_least']:,} {fate}."
        )


def plates_of(case: Case, largest: int) -> floor.Plates:
    """Those of up to `largest` wells."""
    log_weights = case.uncapped_log_weights()
    shift = float(log_weights.max())
    rows = floor.Ranked(
        case.calibration.rows.evidence(case.threshold),
        case.calibration_designs.identities,
        relative_weights(log_weights, shift),
    )
    candidates = floor.Ranked(
        case.candidates.evidence(case.threshold),
        case.candidate_designs.identities,
        relative_weights(case.candidates.log_weight, shift),
    )
    return floor.Plates(rows, case.calibration.responses >= case.threshold, candidates, case.eligible(), largest)
