"""Fitting a study's weights, once."""

import hashlib
from collections.abc import Mapping

import msgspec
import numpy as np

from tiltcert.conformal import pilot
from tiltcert.conformal.bounds import effective_size
from tiltcert.conformal.designs import Designs
from tiltcert.conformal.outlook import outlook
from tiltcert.conformal.weights import FEWEST_CANDIDATES, WeightRecipe, Weights, fit_weights, tilt_misfit
from tiltcert.core.errors import TiltcertError
from tiltcert.numerics.arrays import Keys, pack
from tiltcert.schema.studies import FreezeRequest
from tiltcert.schema.vocabulary import KNOWN_WEIGHTS, TableRole
from tiltcert.store import Store, documents
from tiltcert.store.documents import Change
from tiltcert.store.entries import Blob
from tiltcert.studies import leakage
from tiltcert.studies.design_tables import DesignTable
from tiltcert.studies.repeats import rows_to_keep
from tiltcert.studies.study import Freeze, Outlook, Recipe, Study, WeightSummary

_OUTLOOK_LEVELS = (0.05, 0.1, 0.2)


def freeze(store: Store, study: Study, request: FreezeRequest, actor: str) -> Study:
    def decide(study: Study) -> Change | None:
        if _is_rerun(study, request):
            return None
        study.require_not_withdrawn()
        return _fit(store, study, request)

    return documents.update(store, study, actor, decide)


def dry_run(store: Store, study: Study, request: FreezeRequest, actor: str) -> Study:
    """The study as it would be."""
    with documents.auditing_refusals(store, study.id, actor):
        return study if _is_rerun(study, request) else study.model_copy(update=_fit(store, study, request).fields)


def _is_rerun(study: Study, request: FreezeRequest) -> bool:
    if study.freeze and study.freeze.recipe != Recipe.model_validate(request.recipe()):
        why = f"The weights are already frozen, by method {study.freeze.recipe.method!r} and its settings."
        raise TiltcertError("weights-frozen", f"{why} For other weights, start a new study.")
    return study.freeze is not None


def _fit(store: Store, study: Study, request: FreezeRequest) -> Change:
    tables = {role: table for role in study.tables if (table := DesignTable.stored(store, study, role))}
    _check_tables(study, tables, request)
    change = Change("weights-frozen", {})
    pool = None
    if request.method == "pilot":
        tables["calibration"], pool = _draw_pilot(tables["candidates"], study, request)
        stored, blob = tables["calibration"].packed()
        change = Change(change.action, {"tables": study.tables | {"calibration": stored}}, blobs=[blob])
    split = leakage.check_split(store, study, tables, request)
    reused = leakage.check_reuse(store, study, tables["calibration"], request)
    warnings = ["calibration-reused"] * reused.was_allowed
    unpredicted = tables["candidates"].unpredicted if "candidates" in tables else np.zeros(0, bool)
    if unpredicted.any():
        tables["candidates"] = tables["candidates"].take(np.flatnonzero(~unpredicted))

    kept, repeats = rows_to_keep(tables) if request.method == "auto" else ({}, None)
    tables |= {role: tables[role].take(np.flatnonzero(rows)) for role, rows in kept.items()}
    # Whoever attests a split answers for it. A table of ids looks like a check, and cannot show a replicate.
    if repeats and (repeats.checked == "none" or (repeats.checked != "all" and split == "checked")):
        warnings.append("repeats-unchecked")

    designs = {role: table.designs(study.settings) for role, table in tables.items() if role != "training"}
    calibration = designs["calibration"]
    weights = fit_weights(
        msgspec.convert(request.recipe(), WeightRecipe),
        calibration,
        designs.get("candidates", calibration.take(np.empty(0, np.int64))),
        validation=designs.get("validation"),
        support=designs.get("support"),
    )
    weights.pool = pool
    if repeats and repeats.left_out:
        weights.rows_in_use = np.flatnonzero(kept["calibration"])

    summary = _summary(request, weights, calibration)
    weights.candidates = np.insert(weights.candidates, np.flatnonzero(unpredicted) - np.arange(unpredicted.sum()), 0)

    packed = Blob.of(pack(weights))
    frozen = Freeze(
        recipe=Recipe.model_validate(request.recipe()),
        blob=packed.digest,
        summary=summary,
        rows_used_again=reused.cross_fitted_rows,
        split=split,
        warnings=warnings,
        repeats=repeats,
    )
    details = {"request": request.model_dump(), **frozen.model_dump(include={"split", "warnings", "repeats"})}
    details |= frozen.summary.model_dump(include={"temperature", "effective_sample_size", "digest"})
    return Change(change.action, change.fields | {"freeze": frozen}, details, [*change.blobs, packed])


def _draw_pilot(candidates: DesignTable, study: Study, request: FreezeRequest) -> tuple[DesignTable, Keys]:
    """The designs to measure, and the identities of those that they speak for."""
    assert request.pilot and request.among
    mu = candidates.designs(study.settings).mu
    drawn, rest = pilot.draw(
        mu,
        candidates.identities,
        candidates.distinct & ~candidates.unpredicted,
        size=request.pilot,
        among=request.among,
    )
    if not len(rest):
        why = (
            f"A pilot of {request.pilot:,} would take all {len(drawn):,} distinct candidates, and leave none to order."
        )
        raise TiltcertError("invalid-request", f"{why} Draw fewer, or simply measure them all.")
    return candidates.take(drawn), np.sort(candidates.identities[rest])


def _check_tables(study: Study, tables: Mapping[TableRole, DesignTable], request: FreezeRequest) -> None:
    method = request.method
    needed: dict[TableRole, bool] = {
        "calibration": method != "pilot",
        "candidates": FEWEST_CANDIDATES[method] > 0,
        "support": method == "grid",
    }
    for role, is_needed in needed.items():
        if is_needed and role not in tables:
            raise TiltcertError("missing-table", f"Method {method!r} needs the {role} table. Upload it, then freeze.")
    if request.cross_fitted and study.settings.surrogates:
        raise TiltcertError(
            "invalid-request", "One surrogate cannot be cross-fitted. Give each row's out-of-fold `mu`."
        )
    if method == "pilot" and "calibration" in tables:
        raise TiltcertError(
            "invalid-request", "A pilot draws its own calibration designs. Start a study without that table."
        )
    if "candidates" in tables and len(tables["candidates"]) < FEWEST_CANDIDATES[method]:
        why = f"Method {method!r} needs at least {FEWEST_CANDIDATES[method]} candidates to learn the proposal from."
        raise TiltcertError("invalid-request", f"{why} Upload all of the optimiser's proposals, not a shortlist.")

    scored = {role: table for role, table in tables.items() if role in ("calibration", "candidates", "validation")}
    for sigma in sorted({name for table in scored.values() for name in table.given if name.startswith("sigma")}):
        if lacking := " and ".join(role for role, table in scored.items() if sigma not in table.given):
            raise TiltcertError(
                "invalid-table", f"The {lacking} table has no {sigma!r} column. Give it to all tables, or to none."
            )
    for role, table in scored.items():
        if method == "supplied" and role != "validation" and "log_weight" not in table.given:
            raise TiltcertError("invalid-table", f"Method 'supplied' needs a 'log_weight' column in the {role} table.")


def _summary(request: FreezeRequest, weights: Weights, calibration: Designs) -> WeightSummary:
    # Sorted by content, so that the digest and the sums do not depend on the order of the rows.
    order = np.lexsort((weights.calibration, calibration.sigma, calibration.mu))
    in_use = weights.calibration[order]
    candidates = np.sort(weights.candidates)
    scored = [calibration.mu[order], calibration.sigma[order], in_use]
    levels = {alpha: outlook(in_use, candidates, alpha) for alpha in _OUTLOOK_LEVELS if len(candidates)}
    return WeightSummary(
        method=request.method,
        temperature=weights.temperature,
        temperature_at_bound=weights.temperature_at_bound,
        effective_sample_size=effective_size(in_use),
        tilt_misfit=tilt_misfit(in_use, scored[0], weights.temperature) if weights.temperature else None,
        digest=hashlib.sha256(pack([weights.rule, *scored])).hexdigest(),
        outlook=[
            Outlook(
                alpha=a, bounded_share=share, calibration_rows_needed=rows if request.method in KNOWN_WEIGHTS else None
            )
            for a, (share, rows) in levels.items()
        ],
    )
