"""A bound for each candidate, which every certificate has."""

from typing import Any

import numpy as np

from tiltcert.answers import phrases
from tiltcert.answers.answer import Answer, Case, Columns, Fields, Findings
from tiltcert.conformal.bounds import REASONS
from tiltcert.numerics.arrays import Flags
from tiltcert.numerics.orientation import bound_name, orient
from tiltcert.schema.vocabulary import Goal, Method

_REASONS = np.array(REASONS, object)


class Bounds(Answer):
    name = "bounds"
    depends_on_batch = False
    columns = {
        "lower_bound": float | None,
        "upper_bound": float | None,
        "test_atom_mass": float,
        "p_value": float,
        "certified": bool,
        "reason": str | None,
    }
    evaluated = phrases.share_types("false_share_certified")

    def is_asked(self) -> bool:
        return True

    def find(self, case: Case) -> Findings:
        verdicts = case.calibration.judge(case.candidates, threshold=case.threshold, alpha=self.alpha)
        return Findings(
            {
                bound_name(case.goal): orient(case.goal, verdicts.lower_bound),
                "test_atom_mass": verdicts.atom,
                "p_value": verdicts.p_value,
                "certified": verdicts.certified,
                "reason": _REASONS[verdicts.reason],
            }
        )

    def promise(self, goal: Goal, method: Method) -> str:
        reach = "at least" if goal == "maximize" else "at most"
        confidence = phrases.percent(1 - self.alpha)
        if method == "auto":
            return (
                f"a candidate measures {reach} its bound about {confidence} of the time or more, among the best ranked "
                f"too, and on average at most {phrases.percent(self.alpha)} of a certified list misses the threshold, "
                "where an empty list counts as no misses. That is measured on benchmarks and not proved, and is no "
                "promise about one given candidate or one given list."
            )
        return (
            f"on average over candidates from this proposal, the measured response is {reach} its bound with "
            f"probability {confidence} or more, {phrases.condition(method)}; that is no promise about one given "
            "candidate, all of them at once, the certified or bounded ones alone, or the noise-free objective."
        )

    def summary(self, columns: Columns) -> dict[str, int]:
        bounds = columns.get("lower_bound") or columns["upper_bound"]
        return {"certified": sum(columns["certified"]), "unbounded": bounds.count(None)}

    def verdict(self, header: Fields) -> str:
        certified = header["summary"]["certified"]
        things = f"{header['summary']['candidates']:,} {'candidates' if 'study' in header else 'designs'}"
        if header["threshold"] is None:
            return f"{phrases.percent(1 - self.alpha)} confidence sets for the {header['response']} of {things}."
        count = f"{certified:,}" if certified else "None"
        return f"{count} of {things} {phrases.are(certified)} certified for {phrases.target(header)}."

    def evaluate(self, header: Fields, columns: Columns, measured: Flags, hit: Flags) -> dict[str, Any]:
        return phrases.share("false_share_certified", ~hit[measured & columns["certified"]])
