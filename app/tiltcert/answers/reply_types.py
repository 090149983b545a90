"""The types of a study's certificate and of an evaluation, with all that the answers add to them."""

from typing import Any, NotRequired, get_type_hints

from typing_extensions import TypedDict

from tiltcert.answers import KINDS
from tiltcert.answers.answer import Answer
from tiltcert.schema import certificate, replies


def _extended(name: str, base: Any, optional: dict[str, Any], **required: Any) -> Any:
    fields = get_type_hints(base, include_extras=True) | {key: NotRequired[kind] for key, kind in optional.items()}
    return TypedDict(name, fields | required)  # type: ignore[operator]


COLUMNS = {name: column for kind in KINDS for name, column in kind.columns.items()}
EVALUATED = {name: field for kind in KINDS for name, field in kind.evaluated.items()}
_OPTIONS = {
    name: field.annotation | None  # type: ignore[operator]
    for kind in KINDS
    for name, field in kind.model_fields.items()
    if name not in Answer.model_fields
}
_FIELDS = {name: field for kind in KINDS for name, field in kind.fields.items()}

StudyResult = _extended("StudyResult", certificate.StudyResult, COLUMNS)
StudyHeader = _extended("StudyHeader", certificate.StudyHeader, _OPTIONS | _FIELDS)
_RESULTS = list[StudyResult]  # type: ignore[valid-type]
StudyCertificate = _extended("StudyCertificate", StudyHeader, {}, results=_RESULTS, receipt=certificate.Receipt)
Evaluation = _extended("Evaluation", replies.Evaluation, {}, **EVALUATED)
