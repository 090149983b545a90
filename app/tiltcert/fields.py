"""Field types that requests share, so that each is checked once, at the edge."""

from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, StringConstraints

from tiltcert import limits
from tiltcert.store.documents import ID_PATTERN


def _not_a_flag(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("true and false are not numbers")
    return value


def _fits_a_path(name: str) -> str:
    if "/" in name or name in (".", "..") or ID_PATTERN.fullmatch(name):
        raise ValueError("a name stands in a URL beside ids, so it cannot hold a slash or look like an id")
    return name


_FLAGLESS = BeforeValidator(_not_a_flag)
Number = Annotated[float, Field(allow_inf_nan=False, ge=-limits.MAGNITUDE, le=limits.MAGNITUDE), _FLAGLESS]
Positive = Annotated[float, Field(allow_inf_nan=False, ge=1 / limits.MAGNITUDE, le=limits.MAGNITUDE), _FLAGLESS]
Level = Annotated[float, Field(ge=1e-9, le=1 - 1e-9), _FLAGLESS]
Seed = Annotated[int, Field(ge=0, lt=2**32), _FLAGLESS]
Count = Annotated[int, Field(ge=1, le=100_000), _FLAGLESS]

Label = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=500)]
Sentence = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=2000)]
Name = Annotated[
    str,
    StringConstraints(strip_whitespace=True, min_length=1, max_length=200, pattern=r"^[^\x00-\x1f\x7f]+$"),
    AfterValidator(_fits_a_path),
]
Labels = Annotated[list[Label], Field(max_length=limits.COLUMNS)]
Goal = Literal["maximize", "minimize"]


class Request(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, protected_namespaces=())


def example(**fields: Any) -> ConfigDict:
    return ConfigDict(json_schema_extra={"examples": [fields]})
