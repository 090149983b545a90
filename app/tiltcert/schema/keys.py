"""What can be asked about API keys."""

from pydantic import Field

from tiltcert.schema.fields import Label, Request, example
from tiltcert.schema.vocabulary import KeyRole


class KeyRequest(Request):
    model_config = example(name="plate-reader", role="lims")

    name: Label
    role: KeyRole = Field(description="Each role may do all that the ones before it may.")
    days: float | None = Field(None, gt=0, le=36_500, description="It expires after this long. By default, never.")
