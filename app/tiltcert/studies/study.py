"""A study as it is stored. Each change is a new version of this document."""

from typing import Any, Literal, cast

from pydantic import BaseModel

from tiltcert.schema import replies
from tiltcert.schema.vocabulary import KNOWN_WEIGHTS, Goal, Method, Split, TableRole
from tiltcert.store.documents import Document


class Settings(BaseModel):
    response: str
    surrogate: str | None
    features: list[str] | None
    text_features: list[str] | None
    name: str | None
    id_column: str
    goal: Goal
    unit: str | None
    model_ref: str | None


class Recipe(BaseModel):
    """What decided the weights."""

    method: Method
    temperature: float | None
    candidate_fraction: float
    temperature_bounds: tuple[float, float] | None
    seed: int
    pilot: int | None = None
    among: int | None = None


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
    temperature_at_bound: bool
    effective_sample_size: float
    tilt_misfit: float | None
    digest: str
    outlook: list[Outlook]


class Repeats(BaseModel):
    checked: Literal["all", "within-calibration", "none"]
    left_out: int


class Freeze(BaseModel):
    recipe: Recipe
    blob: str
    summary: WeightSummary
    split: Split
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

    settings: Settings
    features: list[str]
    text_features: list[str] | None  # None until a table shows which they are
    tables: dict[TableRole, StoredTable] = {}
    freeze: Freeze | None = None
    responses: Responses | None = None
    xi: float | None = None  # the selection's one random number, set when the study is calibrated
    corrections: list[Correction] = []
    withdrawn: str | None = None

    @classmethod
    def upgraded(cls, fields: dict[str, Any], written_as: int) -> dict[str, Any]:
        if written_as < 2 and (freeze := fields["freeze"]):
            freeze["recipe"] = freeze.pop("request")
            if freeze["recipe"]["method"] not in KNOWN_WEIGHTS:
                for level in freeze["summary"]["outlook"]:
                    level["calibration_rows_needed"] = None
        return fields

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
        if self.tables.keys() - {"training"} == {"candidates"}:
            return "Upload the calibration designs and freeze, or freeze a pilot."
        lacking = [role for role in ("calibration", "candidates") if role not in self.tables]
        return f"Upload the {' and '.join(lacking)} designs, then freeze." if lacking else "Freeze the weights."

    def view(self) -> replies.Study:
        stored = self.model_dump(mode="json")
        freeze = stored["freeze"] or {}
        view = {
            "id": self.id,
            "state": self.state,
            "next_step": self.next_step,
            "created_at": self.created_at,
            **stored["settings"],
            "features": self.features,
            "text_features": self.text_features,
            "tables": {role: {"rows": table.rows} for role, table in self.tables.items()},
            "recipe": freeze.get("recipe"),
            "weights": freeze.get("summary"),
            "repeats": freeze.get("repeats"),
            "responses": self.response_counts.model_dump(),
            "revision": self.revision,
            "corrections": stored["corrections"],
            "withdrawn": self.withdrawn and {"reason": self.withdrawn},
        }
        return cast(replies.Study, view)
