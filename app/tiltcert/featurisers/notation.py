"""What a way of writing designs must provide."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, Protocol

from tiltcert.numerics.arrays import Floats, Integers

# A model wants every detail. The weights want only what tells one family of designs from another.
Purpose = Literal["model", "weights"]


class BadDesign(Exception):
    """Says why a text is no design of its kind."""


@dataclass(frozen=True, slots=True)
class Parts:
    """What some designs are made of: each token is one occurrence of something, such as a mutation, in one row."""

    rows: Integers
    tokens: Integers
    measures: Floats  # (designs, k): numbers such as a length


class Notation(Protocol):
    def canonical(self, text: str) -> str:
        """The one spelling of a design. Raises BadDesign."""

    def reference(self, designs: Sequence[str]) -> str:
        """Whatever `parts` must remember of the designs that an encoder was fitted on."""

    def parts(self, designs: Sequence[str], reference: str, purpose: Purpose) -> Parts:
        """Of canonical designs."""
