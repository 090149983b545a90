"""The replies, as types: for the client's users, and for the OpenAPI document."""

from typing import Any, Generic, Literal, NotRequired, TypeVar

from typing_extensions import TypedDict  # pydantic needs this one before Python 3.12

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


class Upload(TypedDict):
    rows: int
    ignored_columns: list[str]


class Outlook(TypedDict):
    alpha: float
    bounded_share: float
    calibration_rows_needed: int | None


class Weights(TypedDict):
    method: str
    temperature: float | None
    temperature_at_bound: NotRequired[bool]
    effective_sample_size: float
    tilt_misfit: NotRequired[float | None]
    digest: str
    outlook: NotRequired[list[Outlook]]


class ResponseCounts(TypedDict):
    expected: int
    received: int
    missing: int
    censored: int


class Subject(TypedDict):
    """What studies and design problems have in common."""

    id: str
    name: str | None
    created_at: str
    response: str
    features: list[str]
    id_column: str
    goal: Literal["maximize", "minimize"]
    unit: str | None
    tables: dict[str, dict[str, int]]


class Repeats(TypedDict):
    checked: Literal["all", "within-calibration", "none"]
    left_out: int


class Study(Subject):
    state: Literal["open", "frozen", "calibrated"]
    next_step: str
    surrogate: str | None
    model_ref: str | None
    text_features: list[str] | None
    weights: Weights | None
    repeats: Repeats | None
    responses: ResponseCounts
    revision: int
    corrections: list[dict[str, Any]]
    withdrawn: dict[str, str] | None
    ignored_columns: NotRequired[list[str]]


class DesignProblem(Subject):
    penalty: float
    degree: int


class Result(TypedDict):
    id: str
    mu: float
    sigma: NotRequired[float]
    log_weight: NotRequired[float]
    intervals: NotRequired[list[list[float | None]]]
    lower_bound: NotRequired[float | None]
    upper_bound: NotRequired[float | None]
    test_atom_mass: NotRequired[float]
    p_value: NotRequired[float]
    certified: bool
    reason: str | None
    selection_p_value: NotRequired[float]
    selected: NotRequired[bool]


class Receipt(TypedDict):
    version: int
    key_id: str
    sequence: int
    hash: str
    signature: str


class CertificateHeader(TypedDict):
    id: str
    created_at: str
    study: NotRequired[str]
    design_problem: NotRequired[str]
    name: str | None
    response: str
    unit: str | None
    goal: Literal["maximize", "minimize"]
    threshold: float | None
    alpha: float
    fdr: NotRequired[float | None]
    fdr_score: NotRequired[str | None]
    inverse_temperature: NotRequired[float]
    shift: NotRequired[str]
    side: NotRequired[str]
    grid: NotRequired[dict[str, float] | None]
    seed: NotRequired[int | None]
    guarantee: str
    warnings: list[str]
    ignored_columns: NotRequired[list[str]]
    provenance: dict[str, Any]
    weights: NotRequired[Weights]
    summary: dict[str, int]


class Certificate(CertificateHeader):
    results: list[Result]
    receipt: Receipt


class Status(TypedDict):
    status: Literal["current", "superseded", "withdrawn"]
    reason: str | None


class NearMiss(TypedDict):
    id: str
    mu: float
    alpha: float


class Advice(TypedDict):
    cause: str | None
    explanation: list[str]
    best_bound: float | None
    calibration_rows: int | None
    calibration_rows_needed: int | None
    nearest_misses: list[NearMiss]


class EvaluatedLevel(TypedDict):
    alpha: float
    coverage: float
    coverage_interval: list[float]
    coverage_among_bounded: float | None
    coverage_among_bounded_interval: list[float] | None
    certified: int
    precision: float | None
    precision_interval: list[float] | None


class Evaluation(TypedDict):
    certificate: str
    measured: int
    measured_share: float
    chosen_subset: bool
    note: str
    false_share_certified: float | None
    false_share_certified_interval: list[float] | None
    false_share_selected: float | None
    false_share_selected_interval: list[float] | None
    levels: list[EvaluatedLevel]


class TradeoffPoint(TypedDict):
    inverse_temperature: float
    mean_prediction: float
    median_width: float | None
    unbounded_share: float
    certified_share: float | None


class Tradeoff(TypedDict):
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


class Problem(TypedDict):
    type: str
    title: str
    status: int
    code: str
    detail: str
    errors: NotRequired[list[dict[str, Any]]]
