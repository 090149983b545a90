"""How a certificate's promises fared against later measurements."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from tiltcert.answers.phrases import share
from tiltcert.answers.reply_types import EVALUATED
from tiltcert.certificates.certificate import Certificate
from tiltcert.numerics.arrays import Flags, Floats
from tiltcert.schema.certificate import Header

ALPHAS = (0.05, 0.1, 0.15, 0.2, 0.3, 0.5)

_INTERVALS = (
    " Intervals are 95% Clopper-Pearson. They count chance in these candidates, and not in the calibration "
    "set that they share, so the true uncertainty is larger."
)
_ALL_MEASURED = "Every candidate was measured, so coverage can be compared with 1 − α."
_SOME_MEASURED = (
    "Only some candidates were measured. Unless they were picked at random they are a chosen subset, and "
    "coverage on a chosen subset is not what was promised."
)


@dataclass(frozen=True)
class Coverage:
    """What a certificate would have said at one α, set against the outcomes."""

    alpha: float
    covered: Flags
    bounded: Flags
    certified: Flags


def evaluate(
    certificate: Certificate[Header], outcomes: Floats, threshold: float, levels: Iterable[Coverage]
) -> dict[str, Any]:
    """`outcomes` and `threshold` are oriented, and either is NaN where there is none."""
    measured = ~np.isnan(outcomes)
    hit = outcomes >= threshold
    fared = dict.fromkeys(EVALUATED)
    for answer in certificate.question.answers:
        fared |= answer.evaluate(certificate.header, certificate.columns, measured, hit)
    return {
        "certificate": certificate.header["id"],
        "measured": int(measured.sum()),
        "measured_share": float(measured.mean()),
        "chosen_subset": not measured.all(),
        "note": (_ALL_MEASURED if measured.all() else _SOME_MEASURED) + _INTERVALS,
        **fared,
        "levels": [
            {
                "alpha": level.alpha,
                "covered": int(level.covered[measured].sum()),
                "unbounded": int((measured & ~level.bounded).sum()),
                **share("coverage", level.covered[measured]),
                **share("coverage_among_bounded", level.covered[measured & level.bounded]),
                "certified": int((measured & level.certified).sum()),
                **share("precision", hit[measured & level.certified]),
            }
            for level in levels
        ],
    }
