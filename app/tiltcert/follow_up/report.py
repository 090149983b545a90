"""The certificate report: one printable file that needs nothing else."""

import base64
from typing import Any

import numpy as np
from markupsafe import Markup

from tiltcert.answers.plate import plates_of
from tiltcert.certificates.formats import to_csv
from tiltcert.conformal import floor, pilot
from tiltcert.conformal.bounds import normalised_weights
from tiltcert.follow_up.advice import advise
from tiltcert.follow_up.lookup import Issued, evaluation
from tiltcert.follow_up.status import status
from tiltcert.numerics.orientation import bound_name, orient
from tiltcert.reports import plots, result_tables, wording
from tiltcert.reports.templates import render
from tiltcert.store import Store
from tiltcert.studies.issued import IssuedByStudy

_OTHERS_SHOWN = 50


def report(store: Store, issued: Issued, *, navigation: bool) -> str:
    certificate = issued.certificate
    header, columns = certificate.header, certificate.columns
    standing = status(store, header["id"])
    order = [] if standing["status"] == "withdrawn" else certificate.question.leading.order(header, columns).tolist()
    evaluated = evaluation(store, issued)
    figures = _study_figures(issued) if isinstance(issued, IssuedByStudy) else {}
    sweep = None
    if not isinstance(issued, IssuedByStudy):
        mu, bound = map(certificate.numbers, ("mu", bound_name(header["goal"])))
        figures["sets"] = plots.sets(header, mu, bound, columns["intervals"])
        if sweep := issued.tradeoff():
            figures["tradeoff"] = plots.tradeoff(header, sweep)
    if evaluated:
        figures["coverage"] = plots.coverage(evaluated["levels"])
    return render(
        "certificate.html",
        certificate=header,
        receipt=certificate.receipt,
        status=standing,
        wording=wording,
        advice=advise(issued) if wording.needs_advice(header) else None,
        order=result_tables.results(header, columns, order),
        order_file=base64.b64encode(to_csv(certificate.order())).decode() if order else None,
        others=result_tables.results(header, columns, result_tables.best_others(header, columns, order, _OTHERS_SHOWN)),
        figures=figures,
        tradeoff=result_tables.tradeoff(sweep) if sweep else None,
        evaluation=evaluated,
        navigation=navigation,
    )


def _study_figures(issued: IssuedByStudy) -> dict[str, Markup]:
    certificate = issued.certificate
    header: Any = certificate.header
    goal = header["goal"]
    mu, bound = map(certificate.numbers, ("mu", bound_name(goal)))
    figures = {}

    asked = header.get("plate", {}).get("wells", 0)
    plates = plates_of(issued.case, 2 * max(asked, pilot.USUAL_WELLS))
    if plates.largest:
        wells = floor.sizes(plates.largest)
        figures["plate"] = plots.plate(
            header, wells, [plates.of_size(size, header["alpha"]).expected for size in wells]
        )

    calibration = issued.calibrated.calibration
    temperature = issued.calibrated.weights.temperature
    history = plots.History(
        mu=orient(goal, calibration.rows.mu),
        responses=orient(goal, calibration.responses),
        weights=normalised_weights(calibration.rows.log_weight),
        gibbs_weights=normalised_weights(calibration.rows.mu / temperature) if temperature else None,
    )
    figures["bounds"] = plots.bounds(header, mu, bound, np.array(certificate.columns["certified"]))
    figures["calibration"] = plots.calibration(header, history)
    # A pilot speaks for its pool, and so is set beside that.
    figures["overlap"] = plots.overlap(
        header,
        history,
        mu[~issued.scored.outside] if issued.case.method == "pilot" and not issued.scored.outside.all() else mu,
    )
    return figures
