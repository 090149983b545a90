"""A set of candidates with a controlled false discovery rate."""

from typing import Any

import numpy as np
from pydantic import Field

from tiltcert.answers import phrases
from tiltcert.answers.answer import Answer, Case, Columns, Fields, Findings
from tiltcert.conformal.selection import Score, select
from tiltcert.numerics.arrays import Flags
from tiltcert.schema.fields import Share
from tiltcert.schema.vocabulary import Goal, Method


class Selection(Answer):
    fdr: Share | None = Field(None, description="Also select a set with this false discovery rate.")
    fdr_score: Score = Field("clipped", description="The score behind the selection. `residual` selects far fewer.")

    name = "selection"
    depends_on_batch = True
    columns = {"selection_p_value": float, "selected": bool}
    evaluated = phrases.share_types("false_share_selected")
    chooses = "selected"

    def is_asked(self) -> bool:
        return self.fdr is not None

    def find(self, case: Case) -> Findings:
        assert self.fdr is not None
        count = len(case.candidates.mu)
        # A pilot speaks for its pool alone, so no other design may use up any of the rate.
        rows = np.flatnonzero(case.eligible()) if case.method == "pilot" else np.arange(count)
        p_value = np.ones(count)
        selected = np.zeros(count, bool)
        p_value[rows], selected[rows] = select(
            case.calibration,
            case.candidates.take(rows),
            threshold=case.threshold,
            fdr=self.fdr,
            score=self.fdr_score,
            xi=case.xi,
        )
        return Findings({"selection_p_value": p_value, "selected": selected})

    def promise(self, goal: Goal, method: Method) -> str:
        return (
            "of the candidates selected from the whole batch, the expected share that miss the threshold is at most "
            f"{phrases.percent(self.fdr or 0)}, {phrases.condition(method)}; a part of that set has no such promise."
        )

    def headline(self, header: Fields) -> str:
        rate = phrases.percent(header["fdr"])
        if not self.has_found(header):
            return f"None is selected for {phrases.target(header)} at a false discovery rate of {rate}."
        selected = header["summary"]["selected"]
        return f"Make the {selected:,} selected: on average, at most {rate} of them will miss {phrases.target(header)}."

    def has_found(self, header: Fields) -> bool:
        return bool(header["summary"]["selected"])

    def summary(self, columns: Columns) -> dict[str, int]:
        return {"selected": sum(columns["selected"])}

    def outcome(self, header: Fields, evaluation: Fields) -> str:
        return phrases.missed("selected", evaluation)

    def evaluate(self, header: Fields, columns: Columns, measured: Flags, hit: Flags) -> dict[str, Any]:
        return phrases.share("false_share_selected", ~hit[measured & columns["selected"]])
