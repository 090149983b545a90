"""What a kind of answer must say about itself. Requests, certificates, replay and reports follow from that."""

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar

from pydantic import Field

from tiltcert.conformal.bounds import Calibration, Scored
from tiltcert.numerics.arrays import Flags
from tiltcert.schema.fields import Number, Request, Share
from tiltcert.schema.vocabulary import Goal, Method

# A certificate's header, with whatever fields its answers added, and its results by column.
Fields = Mapping[str, Any]
Columns = dict[str, list[Any]]


@dataclass(frozen=True, slots=True)
class Case:
    """All that an answer is worked out from. More is better in it, whatever the goal."""

    calibration: Calibration
    candidates: Scored
    threshold: float
    goal: Goal
    xi: float  # the study's one random number


@dataclass(frozen=True, slots=True)
class Findings:
    columns: dict[str, Any]  # arrays, with a value for each candidate
    fields: dict[str, Any] = field(default_factory=dict)  # for the certificate's header


class Answer(Request):
    """A subclass's own fields are its options, in `POST /certify`, the client and the commands alike."""

    threshold: Number = Field(description="The response that a candidate must reach.")
    alpha: Share = Field(0.1, description="How often a promise may fail.")

    name: ClassVar[str]
    # If so, a request is never worked out together with others, and a shortlist is answered from its whole batch.
    depends_on_batch: ClassVar[bool]
    # The types of what it adds: to each result, to the certificate's header, and to an evaluation.
    columns: ClassVar[dict[str, Any]]
    fields: ClassVar[dict[str, Any]] = {}
    evaluated: ClassVar[dict[str, Any]] = {}

    @abstractmethod
    def is_asked(self) -> bool:
        """Whether these options ask for it."""

    @abstractmethod
    def find(self, case: Case) -> Findings:
        """Works it out, from nothing else, so that it replays."""

    @abstractmethod
    def promise(self, goal: Goal, method: Method) -> str:
        """What it guarantees, in words that are signed."""

    def summary(self, columns: Columns) -> dict[str, int]:
        """Counts of its results."""
        return {}

    def verdict(self, header: Fields) -> str:
        """What it found, in a sentence."""
        return ""

    def evaluate(self, header: Fields, columns: Columns, measured: Flags, hit: Flags) -> dict[str, Any]:
        """How its promise fared, given which results were later measured and which of those hit."""
        return {}
