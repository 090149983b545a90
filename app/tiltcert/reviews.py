"""What can be done with a certificate once it is issued, whichever kind it is."""

from typing import Any

import numpy as np

from tiltcert.certificates import outcomes
from tiltcert.certificates.certificate import Certificate
from tiltcert.designs.review import DesignReview
from tiltcert.errors import TiltcertError
from tiltcert.orientation import bound_name, orient
from tiltcert.reports.wording import explain
from tiltcert.store import Store
from tiltcert.studies.review import StudyReview

Review = StudyReview | DesignReview


def review(store: Store, id: str) -> Review:
    certificate = Certificate.get(store, id)
    return (StudyReview if "study" in certificate.header else DesignReview)(store, certificate)


def evaluation(store: Store, review: Review) -> dict[str, Any] | None:
    measured = outcomes.measured(store, review.certificate)
    return None if measured is None else outcomes.evaluate(review.certificate, measured, review.levels(measured))


def advice(review: Review) -> dict[str, Any]:
    """What stands between the uncertified candidates and a certificate."""
    certificate, goal = review.certificate, review.certificate.header["goal"]
    reasons = [reason for reason in certificate.columns["reason"] if reason]
    bounds = orient(goal, certificate.numbers(bound_name(goal)))
    facts: dict[str, Any] = {
        "cause": max(sorted(set(reasons)), key=reasons.count, default=None),
        "best_bound": None if np.isnan(bounds).all() else orient(goal, float(np.nanmax(bounds))),
        "calibration_rows": None,
        "calibration_rows_needed": None,
        "nearest_misses": [],
    } | (review.shortfall() if isinstance(review, StudyReview) else {})
    return facts | {"explanation": explain(certificate.header, facts)}


def report(store: Store, review: Review, *, navigation: bool) -> str:
    # Imported here, so that a command which draws nothing does not wait for matplotlib.
    from tiltcert.reports.plots import History
    from tiltcert.reports.report import certificate_report

    certificate = review.certificate
    return certificate_report(
        certificate.header,
        certificate.columns,
        certificate.receipt,
        status=review.status(),
        advice=advice(review),
        evaluation=evaluation(store, review),
        history=History(*review.history()) if isinstance(review, StudyReview) else None,
        tradeoff=review.tradeoff() if isinstance(review, DesignReview) else (),
        navigation=navigation,
    )


def replay(review: Review) -> int:
    """The number of results, all of which came out again as they were certified."""
    stored, again = review.certificate.columns, review.replay()
    for name, values in stored.items():
        for id, certified, recomputed in zip(stored["id"], values, again[name], strict=True):
            if certified != recomputed and not _close(certified, recomputed):
                why = f"The {name} of {id!r} is {certified} in the certificate, and {recomputed} when recomputed."
                raise TiltcertError("not-verified", why)
    return len(stored["id"])


def _close(one: Any, other: Any) -> bool:
    """Another processor or library may round differently."""
    if isinstance(one, list):
        return len(one) == len(other) and all(a == b or _close(a, b) for a, b in zip(one, other, strict=True))
    return isinstance(one, float) and isinstance(other, float) and bool(np.isclose(one, other, 1e-9, 1e-12))
