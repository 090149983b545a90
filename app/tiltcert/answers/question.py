"""The answers that one request asks for, taken together."""

from functools import cached_property
from typing import Any, Self

import msgspec
from pydantic import Field, create_model, model_validator

from tiltcert.answers import KINDS
from tiltcert.answers.answer import Answer, Columns, Fields
from tiltcert.schema.fields import Label, Request
from tiltcert.schema.vocabulary import Goal, Method

_OPTIONS = {name: field for kind in KINDS for name, field in kind.model_fields.items()}


class Question:
    """Two are equal when they would give the same results."""

    def __init__(self, options: Fields) -> None:
        """From a request that has been checked, or from a certificate's header."""
        given = {name: value for name in _OPTIONS if (value := options.get(name)) is not None}
        every = [
            kind.model_construct(**{name: given[name] for name in given.keys() & kind.model_fields}) for kind in KINDS
        ]
        self.answers: list[Answer] = [answer for answer in every if answer.is_asked()]
        self.leading = [answer for answer in self.answers if answer.chooses][-1]  # gives the order
        self.threshold = every[0].threshold
        self.depends_on_batch = any(answer.depends_on_batch for answer in self.answers)
        # As a certificate records them: null where their answer was not asked for.
        self.options: dict[str, Any] = dict.fromkeys(_OPTIONS) | {
            name: getattr(answer, name) for answer in self.answers for name in type(answer).model_fields
        }
        values = list({name: getattr(answer, name) for answer in every for name in type(answer).model_fields}.values())
        # Options that are added later add nothing unless they are given, so a retry survives an upgrade.
        while values[-1] is None:
            values.pop()
        self.key = msgspec.json.encode(values)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Question) and self.key == other.key

    def __hash__(self) -> int:
        return hash(self.key)

    def summary(self, columns: Columns) -> dict[str, int]:
        """The certificate's counts."""
        counts = {"candidates": len(columns["id"])}
        for answer in self.answers:
            counts |= answer.summary(columns)
        return counts

    def order(self, header: Fields, columns: Columns) -> Columns:
        """The results to make, best first."""
        rows = self.leading.order(header, columns).tolist()
        return {name: [values[row] for row in rows] for name, values in columns.items()}

    def wording(self, goal: Goal, method: Method) -> dict[str, Any]:
        """The certificate's `promises`, and its `guarantee`, which is those joined."""
        promises = {answer.name: answer.promise(goal, method) for answer in reversed(self.answers)}
        guarantee = " ".join(f"{name.capitalize()}: {promise}" for name, promise in promises.items())
        return {"guarantee": guarantee, "promises": promises}


_fields: dict[str, Any] = {name: (field.annotation, field) for name, field in _OPTIONS.items()}
_EveryOption: Any = create_model("_EveryOption", __base__=Request, **_fields)


class AnswerOptions(_EveryOption):
    """The options of every kind of answer."""

    @model_validator(mode="after")
    def _each_kind_agrees(self) -> Self:
        for kind in KINDS:
            kind.model_validate({name: getattr(self, name) for name in kind.model_fields})
        if sum(bool(answer.chooses) for answer in self.question.answers[1:]) > 1:
            raise ValueError("a certificate has one list to make, so give one of wells, hits and fdr at most")
        return self

    @cached_property
    def question(self) -> Question:
        return Question(dict(self))


class CertifyRequest(AnswerOptions):
    study: Label = Field(description="An id or a name.")
    allow_drift: bool = Field(False, description="Certify even a batch that does not look like the frozen candidates.")
