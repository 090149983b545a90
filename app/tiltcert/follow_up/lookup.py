"""A certificate beside the version of the study or design problem that issued it."""

from typing import Any

from tiltcert.certificates.certificate import Certificate
from tiltcert.certificates.evaluation import evaluate
from tiltcert.certificates.outcomes import OutcomeBook
from tiltcert.design_problems.issued import IssuedByProblem
from tiltcert.store import Store
from tiltcert.studies.issued import IssuedByStudy
from tiltcert.studies.study import Study

Issued = IssuedByStudy | IssuedByProblem


def look_up(store: Store, id: str) -> Issued:
    certificate = Certificate.get(store, id)
    return (IssuedByStudy if Study.find(store, certificate.subject) else IssuedByProblem)(store, certificate)


def evaluation(store: Store, issued: Issued) -> dict[str, Any] | None:
    """None until some candidate has an outcome."""
    if (measured := OutcomeBook(store, issued.certificate, issued.assays).measured()) is None:
        return None
    return evaluate(issued.certificate, measured, issued.threshold, issued.levels(measured))
