"""What makes a design a hit where one threshold will not do, and how a response is converted as it is read."""

import math
import re
from typing import Any, Self

from pydantic import Field, model_validator

from tiltcert.schema.fields import Label, Number, Positive, Request
from tiltcert.schema.vocabulary import Concentration

_NUMBER = r"\s*([-+−]?(?:\d+(?:\.\d+)?|\.\d+)(?:[eE][-+]?\d+)?)\s*"
_WINDOW = re.compile(rf"(.+?)\s*={_NUMBER}\.\.{_NUMBER}")
_LIMIT = re.compile(rf"([^<>≤≥]+?)\s*(>=|<=|≥|≤|>|<){_NUMBER}")
_FLAG = re.compile(r"([^<>≤≥=]+?)(?:\s*=\s*(true|1|false|0))?", re.IGNORECASE)


class Target(Request):
    """One criterion. It may also be written as text: `pIC50>=7`, `logD=1..3`, or `expresses` for a hit/no-hit assay."""

    response: Label
    at_least: Number | None = None
    at_most: Number | None = Field(None, description="With neither limit, the assay is hit/no-hit.")
    error: Positive | None = Field(
        None, description="The prediction's typical error, if there is no σ for each design."
    )
    surrogate: Label | None = Field(None, description="Without one, each design needs a `mu_RESPONSE` column.")

    @model_validator(mode="before")
    @classmethod
    def _from_text(cls, given: Any) -> Any:
        if not isinstance(given, str):
            return given
        if found := _WINDOW.fullmatch(given.strip()):
            return {"response": found[1], "at_least": _number(found[2]), "at_most": _number(found[3])}
        if found := _LIMIT.fullmatch(given.strip()):
            side, outwards = ("at_least", math.inf) if found[2][0] in ">≥" else ("at_most", -math.inf)
            limit = _number(found[3])
            return {"response": found[1], side: math.nextafter(limit, outwards) if found[2] in ("<", ">") else limit}
        if (found := _FLAG.fullmatch(given.strip())) and (found[2] or "1").lower() in ("true", "1"):
            return {"response": found[1]}
        raise ValueError("a target is written as 'pIC50>=7', 'logD=1..3', or a hit/no-hit assay's name alone")

    @model_validator(mode="after")
    def _is_a_window(self) -> Self:
        if self.at_least is not None and self.at_most is not None and self.at_least >= self.at_most:
            raise ValueError("a window runs from a lower limit to a higher one")
        return self


class Conversion(Request):
    """The lab sends a concentration, and the response is −log₁₀ of that in mol/L. As text: `pIC50=IC50:nM`."""

    response: Label | None = Field(None, description="Needed only where the study has several.")
    column: Label = Field(description="The column that holds the concentration.")
    unit: Concentration

    @model_validator(mode="before")
    @classmethod
    def _from_text(cls, given: Any) -> Any:
        if not isinstance(given, str):
            return given
        if not (found := re.fullmatch(r"(?:([^=]+)=)?(.+):\s*(\w+)", given.strip())):
            raise ValueError("a conversion is written as COLUMN:UNIT or RESPONSE=COLUMN:UNIT, such as 'IC50:nM'")
        return {"response": found[1], "column": found[2], "unit": re.sub("[µμ]", "u", found[3])}


def _number(text: str) -> float:
    return float(text.replace("−", "-"))
