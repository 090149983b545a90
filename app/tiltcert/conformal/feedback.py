"""Full conformal confidence sets under feedback covariate shift (Fannjiang et al., arXiv:2202.03613)."""

from dataclasses import dataclass

import numpy as np

from tiltcert.conformal.bounds import normalised_weights
from tiltcert.conformal.ceiling import RANK_TOLERANCE, Ceiling
from tiltcert.conformal.convex import ConvexBounds
from tiltcert.conformal.ridge import LeftOut, Ridge
from tiltcert.numerics.arrays import Flags, Floats, Integers, blocks
from tiltcert.schema.vocabulary import Shift, Side

Interval = tuple[float, float]

# Puts the end of a set within 3% of a grid step of where it lies.
_STEPS_BETWEEN_GRID_VALUES = 32
# A measured twin of the design ties with it exactly, which rounding must not undo.
_TIE_TOLERANCE = 1e-9


@dataclass(frozen=True)
class Rule:
    """How designs are drawn, in proportion to exp(λμ), and which set is wanted."""

    inverse_temperature: float
    alpha: float
    shift: Shift
    side: Side


class Campaign:
    """A library (L, p) of ridge terms, and one model fitted on all measurements of its rows `measured`."""

    def __init__(
        self, library: Floats, log_prior: Floats, measured: Integers, responses: Floats, *, penalty: float
    ) -> None:
        self.library = library
        self.log_prior = log_prior
        self.measured = measured
        self.ridge = Ridge(library[measured], responses, penalty)
        self.mu: Floats = library @ self.ridge.coefficients

    def draw(self, inverse_temperature: float, count: int, rng: np.random.Generator) -> Integers:
        """Rows of the library, with replacement, each with probability exp(λμ) / Σ exp(λμ)."""
        return rng.choice(len(self.mu), count, p=normalised_weights(inverse_temperature * self.mu))

    def ceilings(self, designs: Integers, alpha: float) -> Floats:
        """What the measurements that rank with each design came to, where those are ranked by μ₋ᵢ(xᵢ).

        They are weighted by 1/prior alone: the draw depends on μ only, and the ranking already follows that.
        """
        weights = normalised_weights(-self.log_prior[self.measured])
        return Ceiling.fit(self.ridge.left_out_predictions(), self.ridge.responses, weights, alpha)(self.mu[designs])


class ConfidenceSet:
    """The trial responses that conform, for one design."""

    def __init__(self, campaign: Campaign, design: int, rule: Rule) -> None:
        self._campaign = campaign
        self._rule = rule
        self._rows = np.append(campaign.measured, design)
        self._fits: LeftOut = campaign.ridge.with_trial_row(campaign.library[design])
        self._log_partition = ConvexBounds(self._exact_log_partition)

    def keeps(self, trials: Floats) -> Flags:
        """Which of the ascending `trials` are in the set.

        With the design as row n + 1 at the trial response, row i has the score |yᵢ − μ₋ᵢ(xᵢ)|, or one side of that, and
        the weight exp(λμ₋ᵢ(xᵢ)) / (priorᵢ Zᵢ). A trial is kept if the design's score is at most their 1 − α quantile.
        """
        rule = self._rule
        residuals = self._fits.residuals(trials)
        scores = {"both": np.abs(residuals), "lower": -residuals, "upper": residuals}[rule.side]
        responses = self._campaign.ridge.responses
        slack = _TIE_TOLERANCE * (np.ptp(responses) + 1e-3 * np.abs(responses).max())
        below = scores < scores[:, -1:] - slack

        log_prior = self._campaign.log_prior[self._rows]
        if rule.shift == "none":
            return self._conforms(below, np.zeros(below.shape))
        if rule.shift == "standard" or rule.inverse_temperature == 0:
            log_weight = rule.inverse_temperature * self._campaign.mu[self._rows] - log_prior
            return self._conforms(below, np.broadcast_to(log_weight, below.shape))
        left_out_mu = np.column_stack([np.tile(responses, (len(trials), 1)), trials]) - residuals
        return self._keeps_under_feedback(trials, below, rule.inverse_temperature * left_out_mu - log_prior)

    def intervals(self, grid: Floats) -> list[Interval]:
        """The runs of kept grid values, each end moved outward. One that reaches the grid's end is open."""
        edges = np.flatnonzero(np.diff(self.keeps(grid), prepend=False, append=False))
        return [
            (
                -np.inf if first == 0 else self._end(grid[first], grid[first - 1]),
                np.inf if past == len(grid) else self._end(grid[past - 1], grid[past]),
            )
            for first, past in edges.reshape(-1, 2)
        ]

    def _end(self, kept: float, dropped: float) -> float:
        """One small step past the outermost kept value between two grid values, and short of `dropped`."""
        steps = np.linspace(kept, dropped, _STEPS_BETWEEN_GRID_VALUES + 1)[1:]
        order = np.argsort(steps[:-1])
        inside = order[self.keeps(steps[order])]
        steps[-1] = dropped + (kept - dropped) * 1e-6
        return float(steps[inside.max() + 1 if len(inside) else 0])

    def _keeps_under_feedback(self, trials: Floats, below: Flags, numerator: Floats) -> Flags:
        """`below` (trials, n + 1) marks the scores under the design's, and `numerator` is log weight + log Zᵢ."""
        # Each log Zᵢ is convex in the trial value, so a few exact values bracket all the others. Where the
        # brackets' worst and best cases agree the answer is exact; elsewhere another value is computed.
        kept = np.zeros(len(trials), bool)
        undecided = np.arange(len(trials))
        self._log_partition.cover(trials[0], trials[-1])
        while len(undecided):
            least, most = self._log_partition.between(trials[undecided])
            heavy = numerator[undecided] - least
            light = numerator[undecided] - most
            lower = below[undecided]
            surely = self._conforms(lower, np.where(lower, heavy, light))
            possibly = self._conforms(lower, np.where(lower, light, heavy))
            kept[undecided] = surely
            undecided = undecided[surely != possibly]
            if len(undecided):
                self._log_partition.evaluate(trials[undecided[len(undecided) // 2]])
        return kept

    def _conforms(self, below: Flags, log_weight: Floats) -> Flags:
        """A score is at most the quantile exactly when the scores under it weigh less than 1 − α."""
        weight = np.exp(log_weight - log_weight.max(axis=1, keepdims=True))
        share = (weight * below).sum(axis=1) / weight.sum(axis=1)
        return np.asarray(share < (1 - self._rule.alpha) * (1 - RANK_TOLERANCE))

    def _exact_log_partition(self, trial: float) -> Floats:
        """(n + 1,): log Zᵢ = log Σ exp(λμ₋ᵢ(x)) over the library."""
        coefficients = self._rule.inverse_temperature * self._fits.coefficients(trial)
        library = self._campaign.library
        total = np.full(len(coefficients), -np.inf)
        for block in blocks(len(library), 512):
            energy = coefficients @ library[block].T
            peak = energy.max(axis=1)
            energy -= peak[:, None]
            total = np.logaddexp(total, peak + np.log(np.exp(energy, out=energy).sum(axis=1)))
        return total
