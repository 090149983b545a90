"""Importance weights, fitted from designs alone and then frozen."""

from collections.abc import Sequence

import msgspec
import numpy as np

from tiltcert.conformal import overlap, temperature
from tiltcert.conformal.auto import Auto, fit_auto
from tiltcert.conformal.bounds import Scored, normalised_weights
from tiltcert.conformal.contrast import Contrast
from tiltcert.conformal.designs import Designs, stack
from tiltcert.numerics.arrays import Floats, Integers, Keys
from tiltcert.schema.vocabulary import Method

# A classifier needs two candidates a fold, and matching a mean needs one.
FEWEST_CANDIDATES: dict[Method, int] = {
    "auto": 10,
    "classifier": 10,
    "pooled": 1,
    "validation": 1,
    "ess": 1,
    "grid": 1,
    "fixed": 0,
    "uniform": 0,
    "supplied": 0,
    "pilot": 2,
}
# On each side. More would hardly steady the weights, and every request pays for each history row in its novelty.
_MOST_ROWS_FITTED = 5000


class WeightRecipe(msgspec.Struct, frozen=True):
    """What decides the weights, beside the designs."""

    method: Method = "auto"
    temperature: float | None = None
    candidate_fraction: float = 0.5
    temperature_bounds: tuple[float, float] | None = None
    seed: int = 0


class Uniform(msgspec.Struct, tag="uniform"):
    """log w = 0: plain split conformal."""

    def log_weight(self, designs: Designs) -> Floats:
        return np.zeros(len(designs))


class Supplied(msgspec.Struct, tag="supplied"):
    """log w as the tables give it."""

    def log_weight(self, designs: Designs) -> Floats:
        assert designs.log_weight is not None
        return designs.log_weight


class Tilt(msgspec.Struct, tag="tilt"):
    """log w = μ/T: the density ratio of a Gibbs proposal to the history that it tilts."""

    temperature: float

    def log_weight(self, designs: Designs) -> Floats:
        return designs.mu / self.temperature


class Classified(msgspec.Struct, tag="classifier"):
    """log w = a classifier's log odds of being a candidate."""

    contrast: Contrast

    def log_weight(self, designs: Designs) -> Floats:
        return np.asarray(self.contrast.measure(designs)[0])


class Weights(msgspec.Struct):
    """All that a freeze produces. Nothing is ever refitted or redrawn from a seed."""

    rule: Uniform | Supplied | Tilt | Classified | Auto
    temperature: float | None
    temperature_at_bound: bool
    calibration: Floats  # log weights in use, after any cap and margin
    candidates: Floats
    support: overlap.Support | None
    rows_in_use: Integers | None = None  # of the calibration table, if repeats were left out
    pool: Keys | None = None  # the designs that a pilot speaks for

    def score(self, designs: Designs) -> Scored:
        """For designs that took no part in the freeze."""
        outside = self.support.excludes(designs) if self.support else np.zeros(len(designs), bool)
        return Scored(designs.mu, designs.sigma, self.rule.log_weight(designs), outside)


def tilt_misfit(log_weight: Floats, mu: Floats, fitted: float) -> float:
    """½ Σ|pᵢ − qᵢ|, between the normalised weights in use and those of μ/T̂."""
    return float(np.abs(normalised_weights(log_weight) - normalised_weights(mu / fitted)).sum() / 2)


def frozen(designs: Designs, log_weight: Floats) -> Scored:
    """Designs that took part in a freeze, which are inside its support by definition."""
    return Scored(designs.mu, designs.sigma, log_weight, np.zeros(len(designs), bool))


def fit_weights(
    recipe: WeightRecipe,
    calibration: Designs,
    candidates: Designs,
    *,
    validation: Designs | None = None,
    support: Designs | None = None,
) -> Weights:
    """`candidates` has at least FEWEST_CANDIDATES rows, and `grid` needs `support`."""
    reference = (validation or calibration).mu
    within = recipe.temperature_bounds or temperature.default_range(reference)
    fitted = _temperature(recipe, reference, candidates.mu, support, within)
    history = [calibration] if validation is None else [validation, calibration]
    rule = _rule(recipe, fitted, history, candidates)

    in_use = rule.log_weight(calibration)
    of_candidates = rule.log_weight(candidates)
    if isinstance(rule, Auto | Classified):
        in_use = overlap.cap(in_use, of_candidates)
    if isinstance(rule, Auto):
        in_use = overlap.add_margin(in_use, of_candidates)
    return Weights(
        rule=rule,
        temperature=fitted,
        temperature_at_bound=recipe.method != "fixed" and fitted in within,
        calibration=in_use,
        candidates=of_candidates,
        support=overlap.Support.around(calibration, candidates) if isinstance(rule, Auto) else None,
    )


def _temperature(
    recipe: WeightRecipe, reference: Floats, candidates: Floats, support: Designs | None, within: temperature.Range
) -> float | None:
    """By the method's estimator. `auto` and `classifier` only report it."""
    match recipe.method:
        case "uniform" | "supplied" | "pilot":
            return None
        case "fixed":
            return recipe.temperature
        case "validation":
            return temperature.match(reference, candidates, within)
        case "ess":
            floor = temperature.effective_size_floor(reference, within)
            return max(floor, temperature.match(reference, candidates, within))
        case "grid":
            assert support is not None
            return temperature.match(support.mu, candidates, within)
        case "pooled" | "auto" | "classifier":
            pooled = temperature.pool(reference, candidates, fraction=recipe.candidate_fraction, seed=recipe.seed)
            return temperature.match(pooled, candidates, within)


def _rule(
    recipe: WeightRecipe, fitted: float | None, history: Sequence[Designs], candidates: Designs
) -> Uniform | Supplied | Tilt | Classified | Auto:
    """The function of a design that gives its log weight."""
    if fitted is None:
        return Supplied() if recipe.method == "supplied" else Uniform()
    if recipe.method not in ("auto", "classifier"):
        return Tilt(fitted)
    sides = [side.sample(_MOST_ROWS_FITTED, recipe.seed) for side in (stack(*history), candidates)]
    return fit_auto(*sides) if recipe.method == "auto" else Classified(Contrast.fit(*sides))
