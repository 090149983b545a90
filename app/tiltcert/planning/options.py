"""What `plan` takes, beside a study's settings and a certificate's options."""

from typing import Literal

from pydantic import Field

from tiltcert.schema.fields import Count, Labels, Request, Seed


class PlanOptions(Request):
    exclude: Labels | None = Field(None, description="Columns that are not features, such as other measurements.")
    blanks: Literal["not-run", "failed"] = Field(
        "not-run", description="Whether a history row with an empty response was never run, or is a failed assay."
    )
    pilot: Count | None = Field(
        None, description="Measure this many of the best predicted first, and answer from those."
    )
    among: Count | None = Field(
        None, description="The pool that the pilot is drawn from. By default, the pilot plus the wells."
    )
    seed: Seed = Field(0, description="The same seed gives the same result.")
    reuse_calibration: bool = Field(False, description="Allows rows whose outcomes the service already holds.")
