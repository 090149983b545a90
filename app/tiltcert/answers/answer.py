"""What a kind of answer must say about itself. Requests, certificates, replay and reports follow from that."""

from abc import abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar, Protocol

import numpy as np
from pydantic import Field

from tiltcert.conformal.bounds import Calibration, Scored
from tiltcert.numerics.arrays import Flags, Floats, Integers, Keys
from tiltcert.numerics.orientation import orient
from tiltcert.schema.fields import Number, Request, Share
from tiltcert.schema.vocabulary import Goal, Method

# A certificate's header, with whatever fields its answers added, and its results by column.
Fields = Mapping[str, Any]
Columns = dict[str, list[Any]]


class Identified(Protocol):
    """A table of designs, which may repeat one."""

    @property
    def identities(self) -> Keys:
        """Equal for the rows of one design."""

    @property
    def distinct(self) -> Flags:
        """Marks the first row of each design."""

    @property
    def unpredicted(self) -> Flags:
        """Marks those without a prediction, which are outside the support."""


@dataclass(frozen=True, slots=True)
class Case:
    """All that an answer is worked out from. More is better in it, whatever the goal."""

    calibration: Calibration
    calibration_designs: Identified
    uncapped_log_weights: Callable[[], Floats]  # of the calibration rows, before any cap and margin
    candidates: Scored
    candidate_designs: Identified
    threshold: float
    goal: Goal
    method: Method
    xi: float  # the study's one random number

    def eligible(self) -> Flags:
        """The candidates inside the support, with a repeated design counted once."""
        return self.candidate_designs.distinct & ~self.candidates.outside


@dataclass(frozen=True, slots=True)
class Findings:
    columns: dict[str, Any]  # arrays, with a value for each candidate
    fields: dict[str, Any] = field(default_factory=dict)  # for the certificate's header
    warnings: list[str] = field(default_factory=list)


class Answer(Request):
    """A subclass's own fields are its options, in `POST /certify`, the client and the commands alike."""

    threshold: Number | None = Field(None, description="The response that a candidate must reach.")
    alpha: Share = Field(0.1, description="How often a promise may fail.")

    name: ClassVar[str]
    # If so, a request is never worked out together with others, and a shortlist is answered from its whole batch.
    depends_on_batch: ClassVar[bool]
    # The types of what it adds: to each result, to the certificate's header, and to an evaluation.
    columns: ClassVar[dict[str, Any]]
    fields: ClassVar[dict[str, Any]] = {}
    evaluated: ClassVar[dict[str, Any]] = {}
    # The column that marks the designs to make, if it gives such a list. The last answer asked for gives the order.
    chooses: ClassVar[str | None] = None

    @abstractmethod
    def is_asked(self) -> bool:
        """Whether these options ask for it."""

    @abstractmethod
    def find(self, case: Case) -> Findings:
        """Works it out, from nothing else, so that it replays."""

    @abstractmethod
    def promise(self, goal: Goal, method: Method) -> str:
        """What it guarantees, in words that are signed."""

    def shortlisted(self, columns: dict[str, Any], rows: Integers) -> dict[str, Any]:
        """Its columns for a request that holds only these rows of the whole batch."""
        return {name: values[rows] for name, values in columns.items()}

    def order(self, header: Fields, columns: Columns) -> Integers:
        """The rows that it chooses, with the most evidence first."""
        rows = np.flatnonzero(columns[self.chooses or ""])
        mu, sigma = (np.array([columns[name][row] for row in rows], float) for name in ("mu", "sigma"))
        margins = mu if header["provenance"].get("hit_or_miss") else (mu - header["threshold"]) / sigma
        return rows[np.argsort(-orient(header["goal"], margins), kind="stable")]

    def headline(self, header: Fields) -> str:
        """What to make and what is promised of it, if it gives the order."""
        return ""

    def has_found(self, header: Fields) -> bool:
        """Whether it promises something of some design."""
        return False

    def summary(self, columns: Columns) -> dict[str, int]:
        """Counts of its results."""
        return {}

    def verdict(self, header: Fields) -> str:
        """What it found, in a sentence."""
        return ""

    def outcome(self, header: Fields, evaluation: Fields) -> str:
        """What `evaluate` found, in a sentence."""
        return ""

    def evaluate(self, header: Fields, columns: Columns, measured: Flags, hit: Flags) -> dict[str, Any]:
        """How its promise fared, given which results were later measured and which of those hit."""
        return {}
