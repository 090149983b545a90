"""A study as it is stored. Each change is a new version of this document."""

from typing import Any, Literal, Self

from pydantic import BaseModel, Field, model_validator

from tiltcert.conformal.weights import Method, Recipe
from tiltcert.fields import Goal, Label, Labels, Level, Name, Positive, Request, Seed, example
from tiltcert.store.documents import Document

Role = Literal["calibration", "candidates", "training", "validation", "support"]


class StudySettings(Request):
    model_config = example(name="round-3", response="critical_temp", surrogate="sg_5f1c0b7e2a9d", unit="K")

    response: Label = Field(description="The name of the measured column.")
    surrogate: Label | None = Field(None, description="Leave it out to give each design a `mu` column instead.")
    features: Labels | None = Field(None, description="Needed unless the surrogate knows its own column names.")
    text_features: Labels | None = Field(
        None,
        description="Without a surrogate: the features that are text. By default the first table decides.",
    )
    name: Name | None = None
    id_column: Label = "id"
    goal: Goal = "maximize"
    unit: Label | None = None
    model_ref: Label | None = Field(None, description="Names the model that gave `mu`, for the record.")


class FreezeRequest(Request):
    model_config = example(method="auto", held_out=True)

    method: Method = "auto"
    held_out: bool = Field(False, description="Attests that neither surrogate nor optimiser saw the calibration rows.")
    temperature: Positive | None = Field(None, description="For `fixed`, in the response's unit.")
    candidate_fraction: Level = 0.5
    temperature_bounds: tuple[Positive, Positive] | None = None
    seed: Seed = 0
    reuse_calibration: bool = Field(False, description="Allows rows whose responses the service already holds.")

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if (self.method == "fixed") != (self.temperature is not None):
            raise ValueError("temperature goes with method 'fixed', which needs it")
        if self.temperature_bounds and self.temperature_bounds[0] >= self.temperature_bounds[1]:
            raise ValueError("temperature_bounds is [low, high]")
        return self

    @property
    def recipe(self) -> Recipe:
        return Recipe(self.method, self.temperature, self.candidate_fraction, self.temperature_bounds, self.seed)


class StoredTable(BaseModel):
    rows: int
    content: str  # a digest that ignores row order, which is what "the same table" means
    blob: str
    has_sigma: bool
    has_log_weight: bool


class Outlook(BaseModel):
    alpha: float
    bounded_share: float
    calibration_rows_needed: int | None


class WeightSummary(BaseModel):
    method: Method
    temperature: float | None
    temperature_at_bound: bool = Field(description="No temperature in range matched, so the nearer end stands.")
    effective_sample_size: float
    tilt_misfit: float | None
    digest: str
    outlook: list[Outlook]


class Repeats(BaseModel):
    checked: Literal["all", "within-calibration", "none"]
    left_out: int


class Freeze(BaseModel):
    request: FreezeRequest
    blob: str
    summary: WeightSummary
    split: Literal["checked", "attested"]
    warnings: list[str]
    repeats: Repeats | None = None  # under `auto`


class ResponseCounts(BaseModel):
    expected: int
    received: int
    missing: int
    censored: int


class Responses(BaseModel):
    counts: ResponseCounts
    as_sent: str  # a blob, like the next two
    corrected: str
    held_records: str


class Correction(BaseModel):
    id: str
    previous: float | str | None
    value: float | str | None
    reason: str
    revision: int


class Study(Document):
    kind = "study"

    settings: StudySettings
    features: list[str]
    text_features: list[str] | None  # None until a table shows which they are
    tables: dict[Role, StoredTable] = {}
    freeze: Freeze | None = None
    responses: Responses | None = None
    xi: float | None = None  # the selection's one random number, set when the study is calibrated
    corrections: list[Correction] = []
    withdrawn: str | None = None

    @property
    def state(self) -> Literal["open", "frozen", "calibrated"]:
        return "open" if self.freeze is None else "frozen" if self.xi is None else "calibrated"

    @property
    def revision(self) -> int:
        return len(self.corrections) + 1

    @property
    def response_counts(self) -> ResponseCounts:
        if self.responses:
            return self.responses.counts
        rows = self.tables["calibration"].rows if "calibration" in self.tables else 0
        return ResponseCounts(expected=rows, received=0, missing=rows, censored=0)

    @property
    def next_step(self) -> str:
        if self.withdrawn:
            return "None: the study was withdrawn."
        if self.state == "calibrated":
            return "Certify candidates, with POST /certify."
        if self.state == "frozen":
            return f"Send the {self.response_counts.missing:,} responses still out, or seal the study."
        lacking = [role for role in ("calibration", "candidates") if role not in self.tables]
        return f"Upload the {' and '.join(lacking)} designs, then freeze." if lacking else "Freeze the weights."

    def view(self) -> dict[str, Any]:
        return {
            "id": self.id,
            "state": self.state,
            "next_step": self.next_step,
            "created_at": self.created_at,
            **self.settings.model_dump(),
            "features": self.features,
            "text_features": self.text_features,
            "tables": {role: {"rows": table.rows} for role, table in self.tables.items()},
            "weights": self.freeze and self.freeze.summary,
            "repeats": self.freeze and self.freeze.repeats,
            "responses": self.response_counts,
            "revision": self.revision,
            "corrections": self.corrections,
            "withdrawn": self.withdrawn and {"reason": self.withdrawn},
        }
