"""From a table of measurements and a library to an order, in one call."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

import pandas as pd

from tiltcert.answers.question import AnswerOptions
from tiltcert.client import Certificate, Client
from tiltcert.client.client import refuse_unknown
from tiltcert.client.payloads import TableLike, table_bytes
from tiltcert.conformal.pilot import USUAL_WELLS
from tiltcert.core.errors import TiltcertError
from tiltcert.planning.campaign import Campaign
from tiltcert.planning.options import PlanOptions
from tiltcert.schema.files import FileOptions, MeasurementOptions
from tiltcert.schema.replies import Study
from tiltcert.schema.studies import StudySettings

STUDY_SETTINGS = ("response", "targets", "conversions", "goal", "unit", "name", "id_column", "features")


@dataclass(frozen=True)
class Round:
    campaign: Campaign
    study: Study
    certificate: Certificate | None  # None while a pilot is still to be measured
    pilot_ids: list[str]  # the designs to measure, then


class Plan(Certificate):
    """A certificate whose `order()` has the library's own columns too."""

    _own: pd.DataFrame

    def order(self) -> pd.DataFrame:
        """Returns the designs to make, best first, with the library's columns and then the results."""
        results = super().order().drop(columns="id")
        return self._own.rename(columns=lambda name: f"your {name}" if name in results else name).join(results)


@dataclass(frozen=True, repr=False)
class Pilot:
    """The designs to measure first. Then call `plan` again, with their results as `responses` or in the history."""

    study: str
    designs: pd.DataFrame

    def order(self) -> pd.DataFrame:
        """Returns the designs to measure, with the library's columns."""
        return self.designs

    def __repr__(self) -> str:
        return f"Measure the {len(self.designs):,} designs of .order(), and call plan again with them as responses=."


def plan(
    history: TableLike,
    library: TableLike,
    *,
    model: Any = None,
    design: str | None = None,
    chosen: TableLike | None = None,
    responses: TableLike | None = None,
    client: Client | None = None,
    reading: Mapping[str, Any] | None = None,
    on_step: Callable[[str], None] = lambda step: None,
    **options: Any,
) -> Plan | Pilot:
    """Fits a model to the `history`, and says which designs of the `library` to make and how many will be hits.

    `options` are the flags of `tiltcert plan`, such as `response`, `threshold`, `wells`, `targets` and `pilot`. `model`
    is any scikit-learn estimator. `chosen` lists history rows that a model chose, beyond those on earlier orders.
    It works with the server at TILTCERT_URL, or else with none, unless it is given a `client`.
    """
    refuse_unknown(options.keys() - set(STUDY_SETTINGS), PlanOptions, AnswerOptions)
    tables = {"history": history, "library": library, "chosen": chosen}
    with ExitStack() as stack:
        planned = run_round(
            lambda: client or stack.enter_context(Client.configured()),
            {role: table_bytes(table) for role, table in tables.items() if table is not None},
            [] if responses is None else [responses],
            options | {"design": design},
            reading or {},
            on_step,
            model,
        )
        if planned.certificate is None:
            return Pilot(planned.study["id"], _typed(planned.campaign.own_rows(planned.pilot_ids)))
    result = Plan(planned.certificate)
    result._own = _typed(planned.campaign.own_rows(planned.certificate.order()["id"].tolist()))
    return result


def run_round(
    connect: Callable[[], Client],
    tables: Mapping[str, bytes],
    responses: Sequence[TableLike],
    options: Mapping[str, Any],
    reading: Mapping[str, Any],
    on_step: Callable[[str], None],
    estimator: Any = None,
) -> Round:
    """Every option and table is checked before the service is reached."""
    settings = StudySettings.picked_from({name: options.get(name) for name in STUDY_SETTINGS})
    own = PlanOptions.picked_from(options)
    is_sized = any(options.get(name) for name in ("wells", "hits", "fdr"))
    asked = AnswerOptions.picked_from({**options, **({} if is_sized else {"wells": USUAL_WELLS})})
    if (responses or own.among) and not own.pilot:
        raise TiltcertError("invalid-request", "Responses and a pool are a pilot's, so give its size as `pilot`.")
    among = own.pilot and (own.among or own.pilot + (options.get("wells") or USUAL_WELLS))
    campaign = Campaign(tables, settings, own, options.get("design"), FileOptions.picked_from(reading), on_step)
    if not (own.pilot or settings.targets or campaign.is_hit_or_miss) and options.get("threshold") is None:
        raise TiltcertError("invalid-request", "Give the `threshold` that a design must reach.")

    client = connect()
    study = campaign.study(client, estimator, among)
    if responses:
        study = client.calibrate(
            study, responses, blanks=own.blanks, **MeasurementOptions.picked_from(reading).model_dump()
        )
    if study["state"] != "calibrated":
        return Round(campaign, study, None, [row[study["id_column"]] for row in client.rows(study, "calibration")])
    on_step("Certifying")
    return Round(campaign, study, client.certify(study, **asked.model_dump()), [])


def _typed(cells: Mapping[str, list[Any]]) -> pd.DataFrame:
    """Columns of numbers as numbers. The first column is ids, which stay text."""
    frame = pd.DataFrame(cells)
    for name in frame.columns[1:]:
        numbers = pd.to_numeric(frame[name], errors="coerce")
        if numbers.count() == frame[name].count() and not frame[name].astype(str).str.match(r"0\d").any():
            frame[name] = numbers
    return frame
