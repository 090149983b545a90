"""A certificate, as far as every kind of answer shares it. Each answer declares the fields and columns that it adds."""

from typing import Literal, NotRequired

from typing_extensions import TypedDict  # pydantic needs this one before Python 3.12

from tiltcert.schema.vocabulary import Concentration, Goal, Method, Shift, Side, Split


class ResponseCounts(TypedDict):
    expected: int
    received: int
    missing: int
    censored: int


class Repeats(TypedDict):
    """How far repeated designs could be looked for, and how many calibration rows were left out as such."""

    checked: Literal["all", "within-calibration", "none"]
    left_out: int


class Target(TypedDict):
    response: str
    at_least: float | None
    at_most: float | None
    error: float | None
    surrogate: str | None


class Conversion(TypedDict):
    """The response is −log₁₀ of `column`, which was sent in `unit`, as mol/L."""

    response: str
    column: str
    unit: Concentration


class Weights(TypedDict):
    method: Method
    temperature: float | None
    effective_sample_size: float
    digest: str


class Provenance(TypedDict):
    version: str
    request: str
    rule: NotRequired[int]


class StudyProvenance(Provenance):
    surrogate: str | None
    model_ref: str | None
    sigma_floor: float | None
    split: Split
    repeats: NotRequired[Repeats | None]
    rows_used_again: NotRequired[int]  # calibration rows of a cross-fitted study that an earlier one had too
    hit_or_miss: NotRequired[bool]  # every response is 0 or 1
    revision: int
    study_version: int
    responses: ResponseCounts
    inputs: str | None


class ProblemProvenance(Provenance):
    problem_version: int
    library: str
    measurements: str
    penalty: float
    degree: int


class Header(TypedDict):
    """Every field but the results and the receipt."""

    id: str
    created_at: str
    name: str | None
    response: str
    unit: str | None
    goal: Goal
    threshold: float | None
    alpha: float
    guarantee: str
    promises: NotRequired[dict[str, str]]  # the guarantee's parts, by the answer that makes each
    warnings: list[str]
    summary: dict[str, int]


class StudyHeader(Header):
    study: str
    ignored_columns: list[str]
    provenance: StudyProvenance
    weights: Weights
    targets: NotRequired[list[Target]]
    conversions: NotRequired[list[Conversion]]


class ProblemHeader(Header):
    design_problem: str
    inverse_temperature: float
    shift: Shift
    side: Side
    grid: dict[str, float] | None
    seed: int | None
    provenance: ProblemProvenance


class StudyResult(TypedDict):
    """With targets, `mu` is the chance of meeting them all, and each has its `mu_RESPONSE` and `sigma_RESPONSE`."""

    id: str
    mu: float | None
    sigma: float
    log_weight: float
    nearest_to_failing: NotRequired[str]


class ProblemResult(TypedDict):
    id: str
    mu: float
    intervals: list[list[float | None]]
    lower_bound: float | None
    upper_bound: float | None
    certified: bool
    reason: str | None


class Receipt(TypedDict):
    version: int
    key_id: str
    sequence: int
    hash: str
    signature: str


class ProblemCertificate(ProblemHeader):
    results: list[ProblemResult]
    receipt: Receipt
