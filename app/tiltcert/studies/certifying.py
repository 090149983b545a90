"""From a request to a draft certificate: bytes → table → predictions → log weights → bounds."""

import threading
import time
from contextlib import suppress
from functools import cached_property
from typing import Any

import cachetools
import numpy as np

from tiltcert import __version__
from tiltcert.arrays import Integers, pack
from tiltcert.certificates.issuing import Caller, Draft, Repeated, earlier_answer, fingerprint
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

_CACHE_BYTES = 2**31
_QUICK_SECONDS = 0.002


class Certifier:
    """Issues drafts for one version of a study. A draft of a version that is no longer the latest does not commit."""

    def __init__(self, store: Store, study: Study) -> None:
        self._store, self._study = store, study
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
        return not self._study.withdrawn and rows < drift.SMALLEST_BATCH and rows * self._seconds_a_row < _QUICK_SECONDS

    def draft(self, options: CertifyOptions, source: Source | None, dialect: Dialect, caller: Caller) -> Draft:
        study, calibrated = self._study, self._calibrated
        table = None if source is None else read_table(source, self._schema, dialect)
        designs = None if table is None else self._designs(table)
        sent = None if designs is None else Blob.of(pack(designs))
        inputs = sent and sent.digest
        request = fingerprint(
            study.id,
            inputs,
            options.threshold,
            options.alpha,
            options.fdr,
            options.fdr_score,
            options.allow_drift,
        )
        if study.withdrawn:
            if first := earlier_answer(self._store, caller, request):
                raise Repeated(first)
            raise TiltcertError(
                "study-withdrawn",
                f"The study was withdrawn, and gives no more certificates: {study.withdrawn}",
            )

        scored, frozen_rows = self._frozen_batch() if table is None or designs is None else self._score(designs, table)
        warnings = self._warnings + (self._check_batch(scored, options, caller) if frozen_rows is None else [])
        columns = calibrated.results(designs.ids if designs else calibrated.frozen_ids, scored, frozen_rows, options)
        settings = study.settings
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
            "guarantee": guarantee(settings.goal, calibrated.freeze.request.method, options.alpha, options.fdr),
            "warnings": warnings,
            "ignored_columns": table.ignored_columns if table else [],
            "provenance": self._provenance | {"inputs": inputs, "request": request},
            "weights": self._weights,
            "summary": summary(columns, settings.goal),
        }
        return Draft(self._store, caller, study.stamp, fields, columns, [sent] if sent else [])

    @cached_property
    def _surrogate(self) -> Surrogate:
        return checked_surrogate(self._store, self._study)

    def _designs(self, table: Table) -> DesignTable:
        designs = DesignTable.of(table, self._study)
        if "sigma" in designs.given and "sigma" not in self._calibrated.deciding:
            why = "The study was calibrated without σ, so its scores do not apply to one. Leave this column out."
            table.refuse([0], "sigma", why)
        return designs

    def _frozen_batch(self) -> tuple[Scored, Integers]:
        if (frozen := self._calibrated.frozen) is None:
            raise TiltcertError("missing-table", "The study was frozen without candidates. Send some with the request.")
        return frozen, np.arange(len(frozen.mu))

    def _score(self, designs: DesignTable, table: Table) -> tuple[Scored, Integers | None]:
        calibrated = self._calibrated
        frozen_rows = calibrated.frozen_rows(designs)
        if calibrated.frozen and frozen_rows.min() >= 0:
            return calibrated.frozen.take(frozen_rows), frozen_rows
        if self._study.settings.surrogate:
            designs.predicted = design_tables.predict(
                self._surrogate, designs, self._study.features, table, range(len(table))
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


class Certifiers:
    """The most recently used, by the id or name that was asked for."""

    def __init__(self, store: Store) -> None:
        self._store, self._lock = store, threading.Lock()
        self._cache = cachetools.LRUCache[str, Certifier](_CACHE_BYTES, lambda one: min(one.size + 2**22, _CACHE_BYTES))

    def cached(self, reference: str) -> Certifier | None:
        with self._lock:
            return self._cache.get(reference)

    def load(self, reference: str) -> Certifier:
        certifier = Certifier(self._store, Study.get(self._store, reference))
        with self._lock:
            self._cache[reference] = certifier
        return certifier
