"""A bound for each candidate, which every certificate has."""

from typing import Any

import numpy as np

from tiltcert.answers import phrases
from tiltcert.answers.answer import Answer, Case, Columns, Fields, Findings
from tiltcert.conformal.bounds import METHODS_WITH_A_CEILING, REASONS
from tiltcert.numerics.arrays import Flags, Floats, Integers
from tiltcert.numerics.orientation import bound_name, orient
from tiltcert.schema.vocabulary import Goal, Method

_REASONS = np.array([*REASONS, "no-prediction"], object)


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
    chooses = "certified"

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
                "reason": _REASONS[np.where(case.candidate_designs.unpredicted, -1, verdicts.reason)],
            }
        )

    def promise(self, goal: Goal, method: Method) -> str:
        reach = "at least" if goal == "maximize" else "at most"
        confidence = phrases.percent(1 - self.alpha)
        if method in METHODS_WITH_A_CEILING:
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

    def order(self, header: Fields, columns: Columns) -> Integers:
        """By bound, and then by prediction. A design that was drawn twice is made once."""
        chosen = columns["certified"] if _has_target(header) else np.ones(len(columns["id"]))
        rows = list({columns["id"][row]: row for row in np.flatnonzero(chosen).tolist()}.values())
        mu, bound = (
            np.array([columns[name][row] for row in rows], float) for name in ("mu", bound_name(header["goal"]))
        )
        return np.array(rows, np.int64)[best_first(header["goal"], mu, bound)]

    def headline(self, header: Fields) -> str:
        if not (_has_target(header) and header["summary"]["certified"]):
            return self.verdict(header)
        certified = header["summary"]["certified"]
        return f"Make the {certified:,} certified: each has a bound that assures {phrases.target(header)}."

    def has_found(self, header: Fields) -> bool:
        return bool(header["summary"]["certified"]) or not _has_target(header)

    def summary(self, columns: Columns) -> dict[str, int]:
        bounds = columns.get("lower_bound") or columns["upper_bound"]
        return {"certified": sum(columns["certified"]), "unbounded": bounds.count(None)}

    def verdict(self, header: Fields) -> str:
        certified = header["summary"]["certified"]
        things = f"{header['summary']['candidates']:,} {'candidates' if 'study' in header else 'designs'}"
        if not _has_target(header):
            return f"{phrases.percent(1 - self.alpha)} confidence sets for the {header['response']} of {things}."
        count = f"{certified:,}" if certified else "None"
        return f"{count} of {things} {phrases.are(certified)} certified for {phrases.target(header)}."

    def outcome(self, header: Fields, evaluation: Fields) -> str:
        (level,) = (level for level in evaluation["levels"] if level["alpha"] == self.alpha)
        met = "met their bound" if "study" in header else "lay in their set"
        bounded = f" That includes {level['unbounded']:,} without a bound." if level["unbounded"] else ""
        counts = (
            f"{level['covered']:,} of {evaluation['measured']:,} {met}; {phrases.percent(1 - self.alpha)} was promised."
        )
        return f"{counts}{bounded} {phrases.missed('certified', evaluation)}".strip()

    def evaluate(self, header: Fields, columns: Columns, measured: Flags, hit: Flags) -> dict[str, Any]:
        return phrases.share("false_share_certified", ~hit[measured & columns["certified"]])


def best_first(goal: Goal, mu: Floats, bound: Floats) -> Integers:
    """By bound, and then those without one, which is NaN, by prediction."""
    return np.lexsort((-orient(goal, mu), -orient(goal, bound)))


def _has_target(header: Fields) -> bool:
    """A design problem may be asked for sets alone."""
    return "study" in header or header["threshold"] is not None
