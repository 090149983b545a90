"""From a request to a draft certificate: bytes → table → predictions → log weights → bounds."""

import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from tiltcert import __version__
from tiltcert.arrays import Integers, pack
from tiltcert.certificates.certificate import RULE, Columns
from tiltcert.certificates.issuing import Caller, Draft, fingerprint
from tiltcert.conformal import drift
from tiltcert.conformal.bounds import Scored
from tiltcert.errors import TiltcertError
from tiltcert.store import Store
from tiltcert.store.documents import auditing_refusals
from tiltcert.store.entries import Blob
from tiltcert.studies import design_tables
from tiltcert.studies.artifacts import Artifact
from tiltcert.studies.calibrated import CalibratedStudy, CertifyOptions, summary
from tiltcert.studies.design_tables import DesignTable
from tiltcert.studies.predictions import checked_surrogate
from tiltcert.studies.study import Study
from tiltcert.studies.wording import guarantee
from tiltcert.surrogates.surrogate import Surrogate
from tiltcert.tables import Dialect, Source, Table, read_table

_QUICK_SECONDS = 0.002


@dataclass(slots=True)
class Order:
    """One request, read and checked. Without a table it asks about the frozen candidates."""

    options: CertifyOptions
    caller: Caller
    request: str  # its fingerprint
    table: Table | None
    designs: DesignTable | None
    inputs: Blob | None


class Certifier:
    """Issues drafts for one version of a study. A draft of a version that is no longer the latest does not commit."""

    def __init__(self, store: Store, study: Study) -> None:
        self._store, self._study, self.version = store, study, study.version
        self._calibrated = calibrated = CalibratedStudy(store, study)
        self._schema = design_tables.schema(study, "candidates", also_needs=tuple(calibrated.deciding))
        self._warnings = calibrated.warnings()
        settings = study.settings
        artifact = Artifact.get(store, settings.surrogate) if settings.surrogate else None
        self.size = calibrated.size + (artifact.description.size if artifact else 0)
        self._provenance = {
            "surrogate": settings.surrogate,
            "model_ref": settings.model_ref,
            "sigma_floor": artifact and artifact.description.sigma_floor,
            "split": calibrated.freeze.split,
            "repeats": calibrated.freeze.repeats and calibrated.freeze.repeats.model_dump(),
            "rule": RULE,
            "revision": study.revision,
            "study_version": study.version,
            "version": __version__,
            "responses": study.response_counts.model_dump(),
        }
        self._weights = calibrated.freeze.summary.model_dump(
            include={"method", "temperature", "effective_sample_size", "digest"}
        )
        self._seconds_a_row = self._time_one_row()

    def is_quick(self, rows: int) -> bool:
        """Whether so many designs take too little time to hold up other requests, and wait on no database."""
        return rows < drift.SMALLEST_BATCH and rows * self._seconds_a_row < _QUICK_SECONDS

    def read(self, options: CertifyOptions, source: Source | None, dialect: Dialect, caller: Caller) -> Order:
        table = designs = inputs = None
        if source is not None:
            table = read_table(source, self._schema, dialect)
            designs = DesignTable.of(table, self._study)
            inputs = Blob.of(pack(designs))
            if "sigma" in designs.given and "sigma" not in self._calibrated.deciding:
                why = "The study was calibrated without σ, so its scores do not apply to one. Leave this column out."
                table.refuse([0], "sigma", why)
        request = fingerprint(self._study.id, inputs and inputs.digest, options.levels, options.allow_drift)
        return Order(options, caller, request, table, designs, inputs)

    def drafts(self, orders: Sequence[Order]) -> list[Draft]:
        """Several orders are worked out as one batch, which costs little more than one of them alone.

        Those must be quick and ask for the same levels, without `fdr`: then no result depends on its batch.
        """
        study, calibrated, first = self._study, self._calibrated, orders[0]
        if study.withdrawn:
            raise TiltcertError(
                "study-withdrawn", f"The study was withdrawn, so it certifies no more: {study.withdrawn}"
            )
        warnings = self._warnings
        frozen_rows: Integers | None
        if first.table is None:
            ids, (scored, frozen_rows) = calibrated.frozen_ids, self._frozen_batch()
        else:
            designs = DesignTable.joined([order.designs for order in orders if order.designs])
            ids, (scored, frozen_rows) = designs.ids, self._score(designs, first.table if len(orders) == 1 else None)
        if len(orders) == 1:
            warnings = warnings + (
                self._check_batch(scored, first.options, first.caller) if frozen_rows is None else []
            )
            return [self._draft(first, calibrated.results(ids, scored, frozen_rows, first.options), warnings)]
        columns = calibrated.results(ids, scored, frozen_rows, first.options)
        spans = pairwise(accumulate((len(order.table or ()) for order in orders), initial=0))
        return [
            self._draft(order, {name: values[start:stop] for name, values in columns.items()}, warnings)
            for order, (start, stop) in zip(orders, spans, strict=True)
        ]

    def _draft(self, order: Order, columns: Columns, warnings: list[str]) -> Draft:
        study, settings, options = self._study, self._study.settings, order.options
        fields: dict[str, Any] = {
            "study": study.id,
            "name": settings.name,
            "response": settings.response,
            "unit": settings.unit,
            "goal": settings.goal,
            "threshold": options.threshold,
            "alpha": options.alpha,
            "fdr": options.fdr,
            "fdr_score": options.fdr and options.fdr_score,
            "guarantee": guarantee(settings.goal, self._weights["method"], options.alpha, options.fdr),
            "warnings": warnings,
            "ignored_columns": order.table.ignored_columns if order.table else [],
            "provenance": self._provenance | {"inputs": order.inputs and order.inputs.digest, "request": order.request},
            "weights": self._weights,
            "summary": summary(columns, settings.goal),
        }
        return Draft(self._store, order.caller, study.stamp, fields, columns, [order.inputs] if order.inputs else [])

    @cached_property
    def _surrogate(self) -> Surrogate:
        return checked_surrogate(self._store, self._study)

    def _frozen_batch(self) -> tuple[Scored, Integers]:
        if (frozen := self._calibrated.frozen) is None:
            raise TiltcertError("missing-table", "The study was frozen without candidates. Send some with the request.")
        return frozen, np.arange(len(frozen.mu))

    def _score(self, designs: DesignTable, table: Table | None) -> tuple[Scored, Integers | None]:
        calibrated = self._calibrated
        frozen_rows = calibrated.frozen_rows(designs)
        if calibrated.frozen and frozen_rows.min() >= 0:
            return calibrated.frozen.take(frozen_rows), frozen_rows
        if self._study.settings.surrogate:
            designs.predicted = design_tables.predict(
                self._surrogate, designs, self._study.features, table, range(len(designs))
            )
        return calibrated.score(designs, frozen_rows), None

    def _time_one_row(self) -> float:
        sample, seconds = self._calibrated.sample, [np.inf]
        # A surrogate that no longer loads must not keep the frozen candidates from being certified.
        with suppress(TiltcertError):
            for _ in range(3):
                started = time.thread_time()
                if self._study.settings.surrogate:
                    self._surrogate.predict(sample.numbers, sample.words)
                self._calibrated.weights.score(sample.designs(self._calibrated.goal))
                seconds.append(time.thread_time() - started)
        return min(seconds)

    def _check_batch(self, batch: Scored, options: CertifyOptions, caller: Caller) -> list[str]:
        """For a batch with designs that were not frozen: the warnings that it earns."""
        frozen, can_tell = self._calibrated.frozen, len(batch.mu) >= drift.SMALLEST_BATCH
        if frozen and options.fdr and not can_tell:
            raise TiltcertError(
                "invalid-request",
                f"With fdr, send only frozen candidates, or a whole new batch of {drift.SMALLEST_BATCH} or more, so "
                "that it can be checked against them. A shortlist of new designs voids the rate.",
            )
        if not (frozen and can_tell and drift.has_drifted(batch, frozen)):
            return []
        if not options.allow_drift:
            with auditing_refusals(self._store, self._study.id, caller.key.actor):
                raise TiltcertError(
                    "proposal-mismatch",
                    "This batch does not look like the frozen candidates, so the weights do not fit it. Freeze a new "
                    "study on it, or on several runs of the optimiser together. allow_drift: true certifies it anyway.",
                )
        return ["proposal-mismatch"]
