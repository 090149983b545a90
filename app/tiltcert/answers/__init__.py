"""The kinds of answer that a study gives. To add one, write its module and list its class here."""

from tiltcert.answers import bounds, plate, selection
from tiltcert.answers.answer import Answer

KINDS: tuple[type[Answer], ...] = (
    bounds.Bounds,
    selection.Selection,
    plate.Plate,
)
