"""What stands between the uncertified candidates and a certificate."""

from typing import Any, cast

import numpy as np

from tiltcert.follow_up.lookup import Issued
from tiltcert.numerics.orientation import bound_name, orient
from tiltcert.reports.wording import explain
from tiltcert.schema.replies import Advice
from tiltcert.studies.issued import IssuedByStudy


def advise(issued: Issued) -> Advice:
    certificate = issued.certificate
    goal = issued.certificate.header["goal"]
    reasons = [reason for reason in certificate.columns["reason"] if reason]
    bounds = orient(goal, certificate.numbers(bound_name(goal)))
    facts: dict[str, Any] = {
        "cause": max(sorted(set(reasons)), key=reasons.count, default=None),
        "best_bound": None if np.isnan(bounds).all() else orient(goal, float(np.nanmax(bounds))),
        "calibration_rows": None,
        "calibration_rows_needed": None,
        "nearest_misses": [],
    } | (issued.shortfall() if isinstance(issued, IssuedByStudy) else {})
    return cast(Advice, facts | {"explanation": explain(certificate.header, facts)})
