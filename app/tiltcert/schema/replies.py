"""The replies other than certificates. Handlers return these types, and FastAPI holds them to it."""

from typing import Any, Generic, Literal, NotRequired, TypeVar

from typing_extensions import TypedDict  # pydantic needs this one before Python 3.12

from tiltcert.core.errors import CellError
from tiltcert.schema.certificate import Conversion, Repeats, ResponseCounts, Target, Weights
from tiltcert.schema.vocabulary import DesignKind, Goal, KeyRole, Shift, Side

Item = TypeVar("Item")


class Page(TypedDict, Generic[Item]):
    items: list[Item]
    next_cursor: str | None


class Surrogate(TypedDict):
    id: str
    sha256: str
    created_at: str
    kind: str
    features: list[str] | None
    feature_count: int
    has_sigma: bool
    sigma_floor: float | None


class Examples(TypedDict):
    """Made-up rows with the service's predictions, for checking against the model where it was fitted."""

    features: list[str] | None
    rows: list[list[Any]]
    mu: list[float]
    single_precision: bool


class Upload(TypedDict):
    rows: int
    ignored_columns: list[str]
    remarks: list[str]


class Outlook(TypedDict):
    alpha: float
    bounded_share: float
    calibration_rows_needed: int | None


class FrozenWeights(Weights):
    temperature_at_bound: bool  # no temperature in range matched, so the nearer end stands
    tilt_misfit: float | None
    outlook: list[Outlook]


class Correction(TypedDict):
    id: str
    previous: float | str | None
    value: float | str | None
    reason: str
    revision: int
    response: NotRequired[str]  # where there are several


class Subject(TypedDict):
    """What studies and design problems have in common."""

    id: str
    name: str | None
    created_at: str
    response: str
    features: list[str]
    id_column: str
    goal: Goal
    unit: str | None
    tables: dict[str, dict[str, int]]


class Design(TypedDict):
    column: str
    kind: DesignKind


class Study(Subject):
    state: Literal["open", "frozen", "calibrated"]
    next_step: str
    surrogate: str | None
    model_ref: str | None
    text_features: list[str] | None
    design: Design | None
    targets: list[Target]
    conversions: list[Conversion]
    single_precision: bool  # its surrogates take their features as float32
    takes_failed_descriptors: bool  # as missing values, which a model from `tiltcert train` does
    recipe: dict[str, Any] | None  # the settings that the weights were frozen with
    weights: FrozenWeights | None
    repeats: Repeats | None
    responses: ResponseCounts
    revision: int
    corrections: list[Correction]
    withdrawn: dict[str, str] | None
    ignored_columns: NotRequired[list[str]]


class DesignProblem(Subject):
    penalty: float
    degree: int


class Agreement(TypedDict):
    agrees: bool


class Status(TypedDict):
    status: Literal["current", "superseded", "withdrawn"]
    reason: str | None


class NearMiss(TypedDict):
    id: str
    mu: float
    bound: float | None


class Pilot(TypedDict):
    pilot: int
    among: int
    command: str


class Advice(TypedDict):
    cause: str | None  # a result's `reason`, or a warning's code
    remedy: Literal["repeat-assays", "pilot", "plate", "other-candidates", "check-inputs", "other-settings"] | None
    explanation: list[str]
    pilot: Pilot | None
    assays_to_repeat: list[str]
    best_bound: float | None
    calibration_rows: int | None
    calibration_rows_needed: int | None
    nearest_misses: list[NearMiss]


class EvaluatedLevel(TypedDict):
    alpha: float
    covered: int
    unbounded: int
    coverage: float
    coverage_interval: list[float]
    coverage_among_bounded: float | None
    coverage_among_bounded_interval: list[float] | None
    certified: int
    precision: float | None
    precision_interval: list[float] | None


class Outcomes(TypedDict):
    candidates: int
    measured: int
    corrections: list[Correction]
    ignored_columns: list[str]


class Evaluation(TypedDict):
    """Each kind of answer adds how its own promise fared."""

    certificate: str
    measured: int
    measured_share: float
    chosen_subset: bool
    note: str
    levels: list[EvaluatedLevel]


class TradeoffPoint(TypedDict):
    inverse_temperature: float
    mean_prediction: float
    median_width: float | None
    unbounded_share: float
    certified_share: float | None


class Tradeoff(TypedDict):
    problem_version: int
    alpha: float
    threshold: float | None
    shift: Shift
    side: Side
    grid: dict[str, float] | None
    draws: int
    seed: int
    results: list[TradeoffPoint]


class Event(TypedDict):
    sequence: int
    time: str
    actor: str
    action: str
    study: str | None
    details: dict[str, Any]
    hash: str
    previous: str


class ApiKey(TypedDict):
    id: str
    name: str
    role: KeyRole
    prefix: str  # how the key starts, to tell which one a script holds
    created_at: str
    revoked_at: str | None
    expires_at: str | None


class NewApiKey(ApiKey):
    key: str


class Error(TypedDict):
    type: str
    title: str
    status: int
    code: str
    detail: str
    errors: NotRequired[list[CellError]]
