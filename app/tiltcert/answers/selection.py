"""A set of candidates with a controlled false discovery rate."""

from typing import Any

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

    def is_asked(self) -> bool:
        return self.fdr is not None

    def find(self, case: Case) -> Findings:
        assert self.fdr is not None
        p_value, selected = select(
            case.calibration, case.candidates, threshold=case.threshold, fdr=self.fdr, score=self.fdr_score, xi=case.xi
        )
        return Findings({"selection_p_value": p_value, "selected": selected})

    def promise(self, goal: Goal, method: Method) -> str:
        return (
            "of the candidates selected from the whole batch, the expected share that miss the threshold is at most "
            f"{phrases.percent(self.fdr or 0)}, {phrases.condition(method)}; a part of that set has no such promise."
        )

    def summary(self, columns: Columns) -> dict[str, int]:
        return {"selected": sum(columns["selected"])}

    def verdict(self, header: Fields) -> str:
        selected = header["summary"]["selected"]
        count = f"{selected:,}" if selected else "None"
        return (
            f"{count} {phrases.are(selected)} selected at a false discovery rate of {phrases.percent(header['fdr'])}."
        )

    def evaluate(self, header: Fields, columns: Columns, measured: Flags, hit: Flags) -> dict[str, Any]:
        return phrases.share("false_share_selected", ~hit[measured & columns["selected"]])
