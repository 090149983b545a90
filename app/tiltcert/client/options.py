"""The API's optional fields, as keyword arguments. docs/api.md says what each does."""

from collections.abc import Sequence
from typing import Literal, TypedDict


class FileOptions(TypedDict, total=False):
    decimal: str | None
    sheet: str | None


class PlateOptions(FileOptions, total=False):
    column: str | None
    id_column: str | None
    no_value: Sequence[str]
    unknown_ids: str
    replicates: str


class Naming(TypedDict, total=False):
    name: str | None
    id_column: str
    goal: str
    unit: str | None


class StudyOptions(Naming, total=False):
    features: Sequence[str] | None
    text_features: Sequence[str] | None
    model_ref: str | None


class FreezeOptions(TypedDict, total=False):
    method: str
    held_out: bool
    temperature: float | None
    candidate_fraction: float
    temperature_bounds: tuple[float, float] | None
    seed: int
    reuse_calibration: bool


class LevelOptions(TypedDict, total=False):
    alpha: float
    fdr: float | None
    fdr_score: str


class CertifyOptions(LevelOptions, FileOptions, total=False):
    allow_drift: bool


class WholeStudyOptions(StudyOptions, FreezeOptions, LevelOptions, total=False):
    pass


class SetOptions(TypedDict, total=False):
    alpha: float
    threshold: float | None
    shift: str
    side: str
    grid: dict[Literal["start", "stop", "step"], float] | None
