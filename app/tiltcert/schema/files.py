"""What settles how an ambiguous file is read."""

from typing import Literal

from pydantic import Field

from tiltcert.schema.fields import Label, Request


class FileOptions(Request):
    decimal: Literal[".", ","] | None = Field(
        None, description="The decimal mark, '.' or ',', if numbers such as 1,234 leave it open."
    )
    sheet: Label | None = Field(None, description="The sheet to read, if several in a workbook would fit.")
    no_value: tuple[Label, ...] = Field((), description="Other text that means no value. Repeatable.")


class MeasurementOptions(FileOptions):
    column: Label | None = Field(None, description="The measured column, if it is not named as the response is.")
    id_column: Label | None = Field(None, description="The measurements' id column, if it is not the study's.")
    unknown_ids: Literal["refuse", "ignore"] = Field("refuse", description="`ignore` skips controls and blanks.")
    replicates: Literal["refuse", "mean"] = Field("refuse", description="`mean` averages values under one id.")


class Blanks(Request):
    """This is settled on the caller's side, before the freeze."""

    blanks: Literal["failed", "not-run"] = Field(
        "failed",
        description="Whether an empty response is a failed assay, or a row that was never run and is left out.",
    )
