"""A study as it is stored. Each change is a new version of this document."""

from typing import Any, Literal, cast

from pydantic import BaseModel

from tiltcert.certificates.ledger import Kept, corrections
from tiltcert.core.errors import TiltcertError
from tiltcert.schema import replies
from tiltcert.schema.vocabulary import KNOWN_WEIGHTS, Concentration, DesignKind, Goal, Method, Split, TableRole
from tiltcert.store import Store
from tiltcert.tables.measurements import Assay, assays_of


class Design(BaseModel):
    column: str
    kind: DesignKind


class Target(BaseModel):
    response: str
    at_least: float | None
    at_most: float | None
    error: float | None
    surrogate: str | None

    def as_text(self) -> str:
        """As the commands take it."""
        if self.at_least is not None and self.at_most is not None:
            return f"{self.response}={self.at_least:.10g}..{self.at_most:.10g}"
        limits = {">=": self.at_least, "<=": self.at_most}
        return self.response + "".join(f"{sign}{limit:.10g}" for sign, limit in limits.items() if limit is not None)


class Conversion(BaseModel):
    response: str
    column: str
    unit: Concentration


class Settings(BaseModel):
    response: str  # with targets, a name for meeting them all
    surrogate: str | None
    features: list[str] | None
    text_features: list[str] | None
    name: str | None
    id_column: str
    goal: Goal
    unit: str | None
    model_ref: str | None
    design: Design | None = None
    targets: list[Target] = []
    conversions: list[Conversion] = []

    @property
    def surrogates(self) -> dict[str, str]:
        """Each by the suffix of the `mu` and `sigma` that it gives."""
        of_targets = {f"_{target.response}": target.surrogate for target in self.targets if target.surrogate}
        return {"": self.surrogate} if self.surrogate else of_targets


class Recipe(BaseModel):
    """What decided the weights."""

    method: Method
    temperature: float | None
    candidate_fraction: float
    temperature_bounds: tuple[float, float] | None
    seed: int
    pilot: int | None = None
    among: int | None = None
    cross_fitted: bool = False


class StoredTable(BaseModel):
    rows: int
    content: str  # a digest that ignores row order, which is what "the same table" means
    blob: str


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
    rows_used_again: int = 0


class ResponseCounts(BaseModel):
    expected: int
    received: int
    missing: int
    censored: int


class Study(Kept):
    kind = "study"

    settings: Settings
    features: list[str]  # with the design column, if there is one
    text_features: list[str] | None  # None until a table shows which they are
    takes_failed_descriptors: bool = False
    single_precision: bool = False  # its surrogates take their features as float32
    tables: dict[TableRole, StoredTable] = {}
    freeze: Freeze | None = None
    responses: ResponseCounts | None = None
    xi: float | None = None  # the selection's one random number, set when the study is calibrated
    last_correction: str | None = None  # its reason
    withdrawn: str | None = None

    @classmethod
    def upgraded(cls, fields: dict[str, Any], written_as: int) -> dict[str, Any]:
        if written_as < 2 and (freeze := fields["freeze"]):
            freeze["recipe"] = freeze.pop("request")
            if freeze["recipe"]["method"] not in KNOWN_WEIGHTS:
                for level in freeze["summary"]["outlook"]:
                    level["calibration_rows_needed"] = None
        if written_as < 2 and (responses := fields["responses"]):
            corrections = fields["corrections"]
            fields["opening"] = responses | {"corrections": corrections}
            fields["responses"] = responses["counts"]
            fields["corrections_made"] = len(corrections)
            fields["last_correction"] = corrections[-1]["reason"] if corrections else None
        return fields

    @property
    def assays(self) -> list[Assay]:
        return assays_of(self.settings)

    @property
    def state(self) -> Literal["open", "frozen", "calibrated"]:
        return "open" if self.freeze is None else "frozen" if self.xi is None else "calibrated"

    @property
    def revision(self) -> int:
        return self.corrections_made + 1

    @property
    def response_counts(self) -> ResponseCounts:
        if self.responses:
            return self.responses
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

    def require_not_withdrawn(self) -> None:
        if self.withdrawn:
            raise TiltcertError("study-withdrawn", f"The study was withdrawn, so it goes no further: {self.withdrawn}")

    def view(self, store: Store) -> replies.Study:
        return self.outline() | {"corrections": corrections(store, self)}

    def outline(self) -> replies.Study:
        """Its view without the corrections, which only the database can list."""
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
            "single_precision": self.single_precision,
            "takes_failed_descriptors": self.takes_failed_descriptors,
            "tables": {role: {"rows": table.rows} for role, table in self.tables.items()},
            "recipe": freeze.get("recipe"),
            "weights": freeze.get("summary"),
            "repeats": freeze.get("repeats"),
            "responses": self.response_counts.model_dump(),
            "revision": self.revision,
            "corrections": [],
            "withdrawn": self.withdrawn and {"reason": self.withdrawn},
        }
        return cast(replies.Study, view)
