"""The certificate report: one printable file that needs nothing else."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from tiltcert.answers.answer import Fields
from tiltcert.receipts.signatures import Receipt
from tiltcert.reports import plots, wording
from tiltcert.reports.templates import render

_ROWS_SHOWN = 100


def certificate_report(
    header: Fields,
    columns: Mapping[str, list[Any]],
    receipt: Receipt,
    *,
    status: Fields,
    advice: Fields,
    evaluation: Fields | None,
    history: plots.History | None,
    tradeoff: Sequence[Fields],
    navigation: bool,
) -> str:
    """`history` is given for a study's certificate, and `tradeoff` may be for a design problem's."""
    mu = np.array(columns["mu"], float)
    bound = np.array(columns[wording.bound_field(header)], float)
    if history:
        figures = {
            "bounds": plots.bounds(header, mu, bound),
            "alpha": plots.certified_by_alpha(header, np.array(columns["p_value"])),
            "calibration": plots.calibration(header, history),
            "overlap": plots.overlap(header, history, mu),
        }
    else:
        figures = {"sets": plots.sets(header, mu, bound, columns["intervals"])}
    if tradeoff:
        figures["tradeoff"] = plots.tradeoff(header, tradeoff)
    if evaluation:
        figures["coverage"] = plots.coverage(evaluation["levels"])

    results = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    return render(
        "certificate.html",
        certificate=header,
        receipt=receipt,
        status=status,
        warnings=wording.warnings(header),
        advice=advice,
        candidates=wording.candidate_table(header, results, _ROWS_SHOWN),
        which_to_order=wording.which_to_order(results),
        figures=figures,
        tradeoff=wording.tradeoff_table(tradeoff) if tradeoff else None,
        evaluation=evaluation,
        navigation=navigation,
    )
