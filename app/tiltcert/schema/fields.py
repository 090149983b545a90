"""Field types that requests share, so that each is checked once, at the edge."""

import re
from collections.abc import Iterable, Mapping
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, StringConstraints, ValidationError

from tiltcert.core import limits
from tiltcert.core.errors import TiltcertError

_ID = re.compile(r"[a-z]{2}_[0-9a-f]{27}")


def _not_a_flag(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("true and false are not numbers")
    return value


def _fits_a_path(name: str) -> str:
    if "/" in name or name in (".", "..") or _ID.fullmatch(name):
        raise ValueError("a name stands in a URL beside ids, so it cannot hold a slash or look like an id")
    return name


def _between_0_and_1(share: float) -> float:
    if not 1e-9 <= share <= 1 - 1e-9:
        raise ValueError("it is a share between 0 and 1: for 10%, give 0.1")
    return share


_FLAGLESS = BeforeValidator(_not_a_flag)
Number = Annotated[float, Field(allow_inf_nan=False, ge=-limits.MAGNITUDE, le=limits.MAGNITUDE), _FLAGLESS]
Positive = Annotated[float, Field(allow_inf_nan=False, ge=1 / limits.MAGNITUDE, le=limits.MAGNITUDE), _FLAGLESS]
Share = Annotated[
    float, Field(json_schema_extra={"minimum": 1e-9, "maximum": 1 - 1e-9}), AfterValidator(_between_0_and_1), _FLAGLESS
]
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


class Request(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, protected_namespaces=())

    @classmethod
    def picked_from(cls, options: Mapping[str, Any]) -> Self:
        """From those of `options` that are its own fields and are given. Raises `invalid-request`."""
        own = {name: value for name, value in options.items() if name in cls.model_fields and value is not None}
        try:
            return cls.model_validate(own)
        except ValidationError as error:
            raise TiltcertError("invalid-request", described(error.errors())) from None


def example(**fields: Any) -> ConfigDict:
    return ConfigDict(json_schema_extra={"examples": [fields]})


def described(errors: Iterable[Mapping[str, Any]]) -> str:
    """pydantic's errors as a sentence. The input is left out: it may not be valid JSON, and it may be a response."""
    faults = [
        ("the body is not JSON" if error["type"] == "json_invalid" else ".".join(map(str, _place(error["loc"]))))
        + f": {error['msg'].removeprefix('Value error, ')}"
        for error in list(errors)[:10]
    ]
    return "; ".join(faults).encode(errors="replace").decode()[:2000] + "."


def _place(location: tuple[Any, ...]) -> tuple[Any, ...]:
    return location[1:] if len(location) > 1 and location[0] in ("body", "query", "path") else location or ("body",)
