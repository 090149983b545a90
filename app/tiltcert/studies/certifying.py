"""From a request to a draft certificate: bytes → table → predictions → log weights → bounds."""

import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import accumulate, pairwise
from typing import Any

import msgspec
import numpy as np

from tiltcert import __version__
from tiltcert.answers.answer import Columns
from tiltcert.answers.question import CertifyRequest, Question
from tiltcert.certificates.certificate import RULE
from tiltcert.certificates.issuing import Caller, Draft, fingerprint
from tiltcert.conformal import drift
from tiltcert.core.errors import TiltcertError
from tiltcert.numerics.arrays import pack
from tiltcert.schema.certificate import Weights
from tiltcert.schema.files import FileOptions
from tiltcert.store import Store
from tiltcert.store.documents import auditing_refusals
from tiltcert.store.entries import Blob
from tiltcert.studies import design_tables
from tiltcert.studies.calibrated import Batch, CalibratedStudy
from tiltcert.studies.design_tables import DesignTable
from tiltcert.studies.predictions import Model, checked_models, predict
from tiltcert.studies.stored_surrogates import StoredSurrogate
from tiltcert.studies.study import Study
from tiltcert.tables.columns import Schema
from tiltcert.tables.reader import Source, read_table
from tiltcert.tables.table import Table

_QUICK_SECONDS = 0.002


@dataclass(slots=True)
class Inquiry:
    """One request, read and checked. Without a table it asks about the frozen candidates."""

    request: CertifyRequest
    caller: Caller
    fingerprint: str
    table: Table | None
    designs: DesignTable | None
    inputs: Blob | None


class Certifier:
    """Issues drafts for one version of a study. A draft of a version that is no longer the latest does not commit."""

    def __init__(self, store: Store, study: Study) -> None:
        self._store = store
        self._study = study
        self.version = study.version
        self._calibrated = calibrated = CalibratedStudy(store, study)
        self._schema = self._schema_for(None)
        self._warnings = calibrated.warnings()
        settings = study.settings
        models = [StoredSurrogate.get(store, id).description for id in settings.surrogates.values()]
        self.size = calibrated.size + sum(model.size for model in models)
        self._provenance = {
            "surrogate": settings.surrogate,
            "model_ref": settings.model_ref,
            "sigma_floor": models[0].sigma_floor if settings.surrogate else None,
            **calibrated.freeze.model_dump(include={"split", "repeats", "rows_used_again"}),
            "rule": RULE,
            "hit_or_miss": calibrated.calibration.is_hit_or_miss,
            "revision": study.revision,
            "study_version": study.version,
            "version": __version__,
            "responses": study.response_counts.model_dump(),
        }
        self._fields_for = lru_cache(maxsize=64)(self._constant_fields)
        self._seconds_a_row = self._time_one_row()

    def is_quick(self, rows: int) -> bool:
        """Whether so many designs take too little time to hold up other requests, and wait on no database."""
        return rows < drift.SMALLEST_BATCH and rows * self._seconds_a_row < _QUICK_SECONDS

    def read(self, request: CertifyRequest, source: Source | None, reading: FileOptions, caller: Caller) -> Inquiry:
        table = designs = inputs = None
        if source is not None:
            schema = self._schema_for(reading) if reading.no_value else self._schema
            table = read_table(source, schema, reading)
            designs = DesignTable.of(table, self._study)
            inputs = Blob.of(pack(designs))
            for name in designs.given.keys() - {*self._calibrated.deciding, "log_weight"}:
                why = "The study was calibrated without σ, so its scores do not apply to one. Leave this column out."
                table.refuse([0], name, why)
        asked = msgspec.Raw(request.question.key)
        digest = fingerprint(self._study.id, inputs and inputs.digest, asked, request.allow_drift)
        return Inquiry(request, caller, digest, table, designs, inputs)

    def drafts(self, inquiries: Sequence[Inquiry]) -> list[Draft]:
        """Several inquiries are worked out as one batch, which costs little more than one of them alone.

        Those must be quick and ask the same question, whose answers do not depend on the batch.
        """
        self._study.require_not_withdrawn()
        first = inquiries[0]
        batch = self._batch(inquiries)
        warnings = self._check_batch(batch, first) if len(inquiries) == 1 else []
        found = self._calibrated.answer(first.request.question, batch)
        if len(inquiries) == 1:
            return [self._draft(first, found.columns, found.fields, warnings + found.warnings)]
        spans = pairwise(accumulate((len(inquiry.table or ()) for inquiry in inquiries), initial=0))
        return [
            self._draft(
                inquiry,
                {name: values[start:stop] for name, values in found.columns.items()},
                found.fields,
                found.warnings,
            )
            for inquiry, (start, stop) in zip(inquiries, spans, strict=True)
        ]

    def _schema_for(self, reading: FileOptions | None) -> Schema:
        return design_tables.schema(self._study, "candidates", also_needs=self._calibrated.deciding, reading=reading)

    def _constant_fields(self, question: Question) -> dict[str, Any]:
        study = self._study
        calibrated = self._calibrated
        return {
            "study": study.id,
            **study.settings.model_dump(include={"name", "response", "unit", "goal"}),
            **{
                name: listed
                for name, listed in study.settings.model_dump(include={"targets", "conversions"}).items()
                if listed
            },
            **question.options,
            **question.wording(calibrated.goal, calibrated.method),
            "weights": calibrated.freeze.summary.model_dump(include=set(Weights.__annotations__)),
        }

    def _draft(self, inquiry: Inquiry, columns: Columns, found: dict[str, Any], warnings: list[str]) -> Draft:
        question = inquiry.request.question
        inputs = inquiry.inputs
        fields = {
            **self._fields_for(question),
            **found,
            "warnings": self._warnings + warnings,
            "ignored_columns": inquiry.table.ignored_columns if inquiry.table else [],
            "provenance": self._provenance | {"inputs": inputs and inputs.digest, "request": inquiry.fingerprint},
            "summary": question.summary(columns),
        }
        return Draft(self._store, inquiry.caller, self._study.stamp, fields, columns, [inputs] if inputs else [])

    @cached_property
    def _models(self) -> list[Model]:
        return checked_models(self._store, self._study)

    def _batch(self, inquiries: Sequence[Inquiry]) -> Batch:
        calibrated = self._calibrated
        if inquiries[0].table is None:
            if calibrated.remaining is None:
                why = "The study was frozen without candidates. Send some with the request."
                raise TiltcertError("missing-table", why)
            return calibrated.remaining
        designs = DesignTable.joined([inquiry.designs for inquiry in inquiries if inquiry.designs])
        frozen_rows = calibrated.frozen_rows(designs)
        if frozen_rows.min() < 0:
            source = inquiries[0].table if len(inquiries) == 1 else None
            designs.predicted = predict(self._models, designs, source, range(len(designs)))
        return calibrated.batch(designs, frozen_rows)

    def _time_one_row(self) -> float:
        sample = self._calibrated.rows.take(np.arange(1))
        seconds = [np.inf]
        # A surrogate that no longer loads must not keep the frozen candidates from being certified.
        with suppress(TiltcertError):
            for _ in range(3):
                started = time.thread_time()
                predict(self._models, sample, None, range(1))
                self._calibrated.weights.score(sample.designs(self._study.settings))
                seconds.append(time.thread_time() - started)
        return min(seconds)

    def _check_batch(self, batch: Batch, inquiry: Inquiry) -> list[str]:
        """The warnings that a batch earns if it holds designs that were not frozen."""
        frozen = self._calibrated.frozen
        if frozen is None or batch.frozen_rows is not None:
            return []
        if self._calibrated.method == "pilot":
            if inquiry.request.question.depends_on_batch:
                raise TiltcertError(
                    "invalid-request", "A pilot speaks for its own pool alone, so send only frozen candidates."
                )
            return []
        if (~batch.designs.unpredicted).sum() < drift.SMALLEST_BATCH:
            if not inquiry.request.question.depends_on_batch:
                return []
            raise TiltcertError(
                "invalid-request",
                "This answer depends on the batch, so send only frozen candidates, or a whole new batch of "
                f"{drift.SMALLEST_BATCH} or more, which can be checked against them. A shortlist of new designs voids "
                "the promise.",
            )
        if not drift.has_drifted(batch.predicted(), frozen.predicted()):
            return []
        if not inquiry.request.allow_drift:
            with auditing_refusals(self._store, self._study.id, inquiry.caller.key.actor):
                raise TiltcertError(
                    "proposal-mismatch",
                    "This batch does not look like the frozen candidates, so the weights do not fit it. Freeze a new "
                    "study on it, or on several runs of the optimiser together. allow_drift: true certifies it anyway.",
                )
        return ["proposal-mismatch"]
