"""What holds back the candidates that could pass, and what to do about it.

Advice leads to a plate, a pilot or more measurements. It never leads to another α or threshold, because one that
is picked from the results voids the promise.
"""

import shlex
from collections import Counter
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tiltcert.answers.answer import Fields
from tiltcert.answers.bounds import best_first
from tiltcert.answers.plate import THIN, plates_of
from tiltcert.conformal import pilot
from tiltcert.conformal.bounds import HALFWAY
from tiltcert.conformal.outlook import outlook
from tiltcert.core.errors import quoted
from tiltcert.follow_up.lookup import Issued
from tiltcert.numerics.orientation import bound_name, orient
from tiltcert.schema.replies import Advice, Pilot
from tiltcert.schema.vocabulary import KNOWN_WEIGHTS
from tiltcert.studies.issued import IssuedByStudy

_NEAREST_MISSES = 5
# At this hit rate, nine pilots of the usual size in ten hold two hits or more, and so give the plate a floor.
_WORTH_A_PILOT = 0.15
_CAUSES = {
    "misses-threshold": "The threshold is the cause: the designs have bounds, but those fall short of it.",
    "above-ceiling": "The threshold is the cause: of the measured designs that rank with the best, too many missed it.",
    "too-little-calibration": "The measurements are the cause: too few resemble the designs that could pass.",
    "too-many-missing-responses": "The missing responses are the cause: each counts as a failed assay.",
    "below-detection-limit": "The assay is the cause: the bounds lie past its detection limit.",
    "outside-support": "The candidates that could pass lie outside everything that the study has seen.",
    "empty-set": "No trial value conforms.",
    THIN: "The floor is poor for want of measured designs like the plate's.",
}


@dataclass(frozen=True)
class _Step:
    remedy: Any
    sentence: str
    cause: str | None = None  # if it is not the commonest reason
    pilot: Pilot | None = None


def advise(issued: Issued) -> Advice:
    certificate = issued.certificate
    header, columns = certificate.header, certificate.columns
    goal = header["goal"]
    mu = certificate.numbers("mu")
    bounds = certificate.numbers(bound_name(goal))
    misses = [
        row for row in best_first(goal, mu, bounds).tolist() if columns["reason"][row] not in (None, "no-prediction")
    ]
    could_pass = orient(goal, mu) >= issued.threshold
    reasons = Counter(columns["reason"][row] for row in misses if could_pass[row])
    cause = max(sorted(reasons), key=reasons.__getitem__, default="misses-threshold" if misses else None)

    adviser = _StudyAdviser(issued) if isinstance(issued, IssuedByStudy) else None
    step = adviser.next_step(cause) if adviser else _for_a_problem(cause)
    cause = (step and step.cause) or cause
    sentences = [_CAUSES[cause]] if cause else []
    if cause == "misses-threshold" and not could_pass.any():
        sentences = ["The threshold is the cause: no prediction reaches it."]
    return {
        "cause": cause,
        "remedy": step.remedy if step else None,
        "explanation": sentences + ([step.sentence] if step else []),
        "pilot": step.pilot if step else None,
        "assays_to_repeat": adviser.missing_ids if adviser else [],
        "best_bound": None if np.isnan(bounds).all() else orient(goal, float(np.nanmax(orient(goal, bounds)))),
        "calibration_rows": adviser.rows if adviser else None,
        "calibration_rows_needed": adviser.rows_needed() if adviser and cause == "too-little-calibration" else None,
        "nearest_misses": [
            {"id": columns["id"][row], "mu": columns["mu"][row], "bound": columns[bound_name(goal)][row]}
            for row in misses[:_NEAREST_MISSES]
        ],
    }


def _for_a_problem(cause: str | None) -> _Step | None:
    return {
        "too-little-calibration": _Step("other-settings", "Lower λ, or measure more of the library."),
        "empty-set": _Step("other-settings", "Use a finer or wider grid."),
    }.get(cause or "")


class _StudyAdviser:
    """Tries each remedy on what the study holds, and names the cheapest one that would work."""

    def __init__(self, issued: IssuedByStudy) -> None:
        self._issued = issued
        self._header: Fields = issued.certificate.header
        self._alpha: float = self._header["alpha"]
        self._case = case = issued.case
        self._missing = np.isneginf(case.calibration.responses)
        self.rows = len(self._missing)
        self.missing_ids = [issued.calibrated.rows.ids[row] for row in np.flatnonzero(self._missing)]
        asked = issued.certificate.question.options
        plates = plates_of(case, asked["wells"] or max(pilot.USUAL_WELLS, 2 * (asked["hits"] or 0)))
        self._plate = plates.of_size(plates.largest, self._alpha)

    def next_step(self, cause: str | None) -> _Step | None:
        header, question = self._header, self._issued.certificate.question
        asked_for_a_plate = "plate" in header
        if THIN in header["warnings"]:
            return self._pilot(THIN) or self._other_candidates()
        if question.leading.has_found(header):
            return None
        if self._missing.any() and self._repeats_would_help(asked_for_a_plate):
            ids = quoted(self.missing_ids)
            how = f"Repeat the {len(self.missing_ids):,} assays ({ids}), and send the results as corrections."
            return _Step("repeat-assays", how, "too-many-missing-responses")
        if cause == "outside-support" and self._case.method != "pilot":
            return _Step(
                "check-inputs", "Check the units of their columns. If those are right, freeze a study on them."
            )
        is_thin = pilot.would_do_better(self._plate, self._alpha)
        if not asked_for_a_plate and self._plate.floor and not is_thin:
            return self._ask_for_a_plate()
        if is_thin and (step := self._pilot(None)):
            return step
        return self._ask_for_a_plate() if self._plate.floor and not asked_for_a_plate else self._other_candidates()

    def rows_needed(self) -> int | None:
        case = self._case
        inside = case.candidates.log_weight[~case.candidates.outside]
        if case.method not in KNOWN_WEIGHTS or not len(inside):
            return None
        return outlook(case.calibration.rows.log_weight, inside, self._alpha)[1]

    def _ask_for_a_plate(self) -> _Step:
        return _Step(
            "plate",
            "A plate asks less than that, and can be promised some hits: "
            "give the number of wells that you have, as `wells` or --wells.",
        )

    def _other_candidates(self) -> _Step:
        return _Step(
            "other-candidates",
            "Too few of these designs are likely to hit for more calibration to help. "
            "Propose others, or improve the model.",
        )

    def _repeats_would_help(self, asked_for_a_plate: bool) -> bool:
        """If the missing rows came back with errors like those of the rows nearest to them in prediction."""
        case, old = self._case, self._case.calibration
        measured = np.flatnonzero(~self._missing)
        if not len(measured):
            return True
        measured = measured[np.argsort(old.rows.mu[measured])]
        nearest = measured[old.rows.mu[measured].searchsorted(old.rows.mu).clip(max=len(measured) - 1)]
        guessed = old.rows.mu + old.responses[nearest] - old.rows.mu[nearest]
        mended = replace(case, calibration=old.with_responses(np.where(self._missing, guessed, old.responses)))
        leading = self._issued.certificate.question.leading
        found = leading.find(mended)
        return bool(
            found.fields["plate"]["hits_at_least"] if asked_for_a_plate else found.columns[leading.chooses or ""].any()
        )

    def _pilot(self, cause: str | None) -> _Step | None:
        """None if the plate's designs are too unlikely to hit, going by the errors on the calibration rows."""
        case, wells = self._case, len(self._plate.members)
        scores = case.calibration.scores.values
        scores = scores[np.isfinite(scores)]
        evidence = case.candidates.evidence(case.threshold)[self._plate.members]
        chances = scores.searchsorted(evidence, "right") / len(scores) if len(scores) else np.ones(wells)
        if case.calibration.is_hit_or_miss:
            chances = evidence + HALFWAY
        if chances.mean() < _WORTH_A_PILOT:
            return None
        size = pilot.size_for(wells, self._alpha)
        if case.method != "pilot" and case.eligible().sum() <= size:
            return _Step("pilot", "There are so few candidates that a pilot would be all of them: measure them.", cause)
        wells = self._header.get("wells") or wells
        command = self._command(size, wells)
        how = f"Measure a pilot of {size:,}, drawn from the best predicted, and the answer will be exact: {command}"
        return _Step("pilot", how, cause, {"pilot": size, "among": size + wells, "command": command})

    def _command(self, size: int, wells: int) -> str:
        study = self._issued.study
        settings = study.settings
        if study.freeze and study.freeze.split == "cross-fitted":
            return f"tiltcert plan HISTORY LIBRARY … --wells {wells} --pilot {size} --order pilot.csv"
        words = ["tiltcert", "pilot", "--candidates", "CANDIDATES"]
        words += ["--surrogate", "MODEL"] if settings.surrogate else ["--features", ",".join(study.features)]
        words += [word for target in settings.targets for word in ("--target", target.as_text())] or [
            "--response",
            settings.response,
        ]
        words += ["--design", f"{settings.design.column}:{settings.design.kind}"] if settings.design else []
        words += ["--goal", settings.goal] * (settings.goal != "maximize")
        words += ["--id-column", settings.id_column] * (settings.id_column != "id")
        return shlex.join([*words, "--wells", str(wells), "--pilot", str(size), "--order", "pilot.csv"])
