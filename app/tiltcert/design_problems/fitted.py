"""One version of a design problem with its model fitted: confidence sets in the response's own direction."""

from collections.abc import Generator, Sequence
from typing import Any

import numpy as np

from tiltcert.answers.answer import Columns
from tiltcert.certificates.certificate import RULE, column
from tiltcert.conformal import ridge
from tiltcert.conformal.feedback import Campaign, ConfidenceSet, Interval, Rule
from tiltcert.core import limits
from tiltcert.core.errors import TiltcertError, quoted
from tiltcert.design_problems.problem import DesignProblem
from tiltcert.numerics.arrays import Floats, Integers
from tiltcert.numerics.orientation import bound_name, orient
from tiltcert.schema.design_problems import Grid, SetOptions
from tiltcert.schema.vocabulary import Side
from tiltcert.store import Store

_DEFAULT_GRID_VALUES = 201
_MIRRORED: dict[Side, Side] = {"both": "both", "lower": "upper", "upper": "lower"}


class FittedProblem:
    def __init__(self, store: Store, problem: DesignProblem, options: SetOptions, rule: int = RULE) -> None:
        self._has_ceiling = rule >= 2
        settings = problem.settings
        self.problem = problem
        self._options = options
        self._goal = settings.goal
        self._side = options.side if settings.goal == "maximize" else _MIRRORED[options.side]
        if options.threshold is not None and self._side == "upper":
            why = (
                f"Under goal {settings.goal!r} a threshold is met by the {bound_name(settings.goal).replace('_', ' ')}"
            )
            raise TiltcertError("invalid-request", f"{why}, which side {options.side!r} does not give.")
        self._grid = np.sort(orient(self._goal, _grid_values(options.grid))) if options.grid else None

        library = problem.rows(store, "library")
        measurements = problem.rows(store, "measurements")
        self.ids = library.ids
        self._row = {id: row for row, id in enumerate(library.ids)}
        terms = ridge.expand(library.numbers[:, :-1], settings.degree)
        responses = orient(self._goal, measurements.numbers[:, 0])
        if np.abs(terms).max() ** 2 > 1e12 * settings.penalty:
            why = "The penalty is so small beside the features that rounding would decide the sets."
            raise TiltcertError("invalid-request", f"{why} Scale the features down, or raise the penalty.")
        measured = self.rows_of(measurements.ids, "The measurements name")
        self.campaign = Campaign(terms, np.log(library.numbers[:, -1]), measured, responses, penalty=settings.penalty)

    def rows_of(self, ids: Sequence[str], source: str = "The request names") -> Integers:
        if strays := [id for id in ids if id not in self._row]:
            raise TiltcertError("invalid-request", f"{source} {quoted(strays)}, which the library does not hold.")
        return np.array([self._row[id] for id in ids])

    def require_resolvable(self, inverse_temperature: float) -> None:
        most = 1e12 / (np.abs(self.campaign.mu).max() or 1)
        if inverse_temperature > most:
            why = f"Above λ = {most:.1e}, the last digit of a prediction would decide the weights."
            raise TiltcertError("invalid-request", f"{why} Far less already draws only the best design.")

    def require_within_reach(self, sets: int, what: str) -> None:
        """By a rough count of the work, in seconds of one core."""
        (designs, terms) = self.campaign.library.shape
        rows = len(self.campaign.measured) + 1
        sweeps = 12 * designs * (8 + 0.06 * terms) if self._options.shift == "feedback" else 0
        each = 0.002 + 1e-9 * rows * (
            sweeps + terms**2 + 300 * (_DEFAULT_GRID_VALUES if self._grid is None else len(self._grid))
        )
        if sets * each > limits.DESIGN_SECONDS:
            most = int(limits.DESIGN_SECONDS / each)
            raise TiltcertError(
                "too-large",
                f"{sets:,} distinct sets would take about {sets * each / 60:,.0f} minutes, and the limit is "
                f"{limits.DESIGN_SECONDS // 60}. With this library and these measurements, {most:,} {what} would do.",
            )

    def results(self, designs: Integers, inverse_temperature: float) -> Generator[None, None, Columns]:
        """Yields after each distinct design."""
        rule = Rule(inverse_temperature, self._options.alpha, self._options.shift, self._side)
        sets = {}
        for design in np.unique(designs).tolist():
            sets[design] = ConfidenceSet(self.campaign, design, rule).intervals(self._grid_for(design))
            yield
        ceilings = self.campaign.ceilings(designs, rule.alpha) if self._has_ceiling else np.full(len(designs), np.inf)
        rows = [
            self._result(design, sets[design], ceiling)
            for design, ceiling in zip(designs.tolist(), ceilings, strict=True)
        ]
        return {name: [row[name] for row in rows] for name in rows[0]}

    def _grid_for(self, design: int) -> Floats:
        if self._grid is not None:
            return self._grid
        mu = self.campaign.mu[design]
        seen = np.append(self.campaign.ridge.responses, mu)
        margin = max(np.ptp(seen), 1e-6 * np.abs(seen).max()) or 1.0
        # μ itself is a grid value, or a set narrower than one step could fall between two and come out empty.
        return np.union1d(np.linspace(seen.min() - margin, seen.max() + margin, _DEFAULT_GRID_VALUES), [mu])

    def _result(self, design: int, intervals: list[Interval], ceiling: float) -> dict[str, Any]:
        threshold = self._options.threshold
        if not intervals:
            reason = "empty-set"
        elif threshold is None:
            reason = None
        elif intervals[0][0] == -np.inf:
            reason = "too-little-calibration"
        elif intervals[0][0] < orient(self._goal, threshold):
            reason = "misses-threshold"
        else:
            reason = "above-ceiling" if ceiling < orient(self._goal, threshold) else None
        ends = column(np.sort(orient(self._goal, np.ravel(intervals))))
        return {
            "id": self.ids[design],
            "mu": orient(self._goal, float(self.campaign.mu[design])) + 0.0,
            "intervals": [ends[start : start + 2] for start in range(0, len(ends), 2)],
            "lower_bound": ends[0] if ends else None,
            "upper_bound": ends[-1] if ends else None,
            "certified": threshold is not None and reason is None,
            "reason": reason,
        }


def _grid_values(grid: Grid) -> Floats:
    steps = (grid.stop - grid.start) / grid.step + 1e-9
    if steps >= limits.GRID_VALUES:
        step = (grid.stop - grid.start) / (limits.GRID_VALUES - 1)
        raise TiltcertError(
            "too-large", f"A grid may have {limits.GRID_VALUES:,} values. A step above {step:.3g} would do."
        )
    return grid.start + grid.step * np.arange(int(steps) + 1.0)


def widths(columns: Columns, side: Side) -> Floats:
    """The length of each set or, for a one-sided one, the distance from μ to its bound. inf where unbounded."""
    if side == "both":
        lengths = [np.diff(np.array(intervals, float).reshape(-1, 2)).sum() for intervals in columns["intervals"]]
    else:
        lengths = np.abs(np.array(columns[f"{side}_bound"], float) - columns["mu"])
    return np.nan_to_num(lengths, nan=np.inf, posinf=np.inf)
