"""Gathers all that a certificate's report shows."""

from tiltcert.design_problems.issued import IssuedByProblem
from tiltcert.follow_up.advice import advise
from tiltcert.follow_up.lookup import Issued, evaluation
from tiltcert.store import Store
from tiltcert.studies.issued import IssuedByStudy


def report(store: Store, issued: Issued, *, navigation: bool) -> str:
    # Imported here, so that a command which draws nothing does not wait for matplotlib.
    from tiltcert.reports.plots import History
    from tiltcert.reports.report import certificate_report

    certificate = issued.certificate
    return certificate_report(
        certificate.header,
        certificate.columns,
        certificate.receipt,
        status=issued.status(),
        advice=advise(issued),
        evaluation=evaluation(store, issued),
        history=History(*issued.history()) if isinstance(issued, IssuedByStudy) else None,
        tradeoff=issued.tradeoff() if isinstance(issued, IssuedByProblem) else (),
        navigation=navigation,
    )
