"""Seeded campaigns for the validity benchmark: a surrogate, a history, and candidates with known answers."""

import warnings
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy.stats import rankdata
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, WhiteKernel
from sklearn.linear_model import Ridge
from sklearn.metrics import pairwise_distances_argmin_min
from sklearn.neural_network import MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from benchmarks import datasets, optimisers
from tiltcert.conformal import repeats
from tiltcert.conformal.designs import Designs

DATA_SETS = ["superconductivity", "poelwijk-blue", "poelwijk-red", "gb1", "aqsoldb", "concrete"]
PROPOSALS = ["none", "gibbs", "top", "explore", "family", "unseen"]
SURROGATES = {
    "trees": lambda: HistGradientBoostingRegressor(
        max_iter=100, max_depth=4, min_samples_leaf=10, early_stopping=False, random_state=0
    ),
    "ridge": lambda: make_pipeline(StandardScaler(), Ridge(10.0)),
    "gp": lambda: GaussianProcessRegressor(RBF(1.7) + WhiteKernel(0.1), normalize_y=True, optimizer=None),
    "mlp": lambda: MLPRegressor(hidden_layer_sizes=[32], learning_rate_init=0.01, max_iter=40, random_state=0),
}
SEARCHES = {
    "short climb": partial(optimisers.hill_climb, steps=3),
    "long climb": partial(optimisers.hill_climb, steps=20),
    "genetic": partial(optimisers.genetic, generations=4),
}


@dataclass
class Campaign:
    training: Designs
    validation: Designs
    calibration: Designs
    candidates: Designs
    calibration_responses: np.ndarray
    candidate_responses: np.ndarray
    training_responses: np.ndarray

    def without_repeats(self, rng):
        """As a freeze under `auto` leaves it, or None if that would be refused."""
        known = {"training": self.training.keys, "candidates": self.candidates.keys}
        calibration, validation = (
            repeats.may_calibrate(part.keys, rng.permutation(len(part)), **known)
            for part in (self.calibration, self.validation)
        )
        if repeats.too_few_remain(calibration):
            return None
        return replace(
            self,
            calibration=self.calibration.take(np.flatnonzero(calibration)),
            calibration_responses=self.calibration_responses[calibration],
            validation=self.validation.take(np.flatnonzero(validation)),
        )


def settings():
    """Name → function of a seed."""
    proposed = {f"{data}, {way}": partial(propose, data, way) for data in DATA_SETS for way in PROPOSALS}
    optimised = {
        f"{data}, {search}, {model}": partial(optimise, data, search, model)
        for data in ("gb1", "poelwijk-blue")
        for search in SEARCHES
        for model in ("gp", "mlp", "trees")
    }
    small = {
        f"{data}, gibbs, {rows} rows": partial(propose, data, "gibbs", calibration_rows=rows)
        for data in ("superconductivity", "aqsoldb")
        for rows in (30, 60, 100)
    }
    return proposed | optimised | small


def propose(data, way, seed, calibration_rows=None):
    rng = np.random.default_rng(seed)
    x, y = datasets.arrays(data)
    history, pool = (part[:6000] for part in np.split(rng.permutation(len(y)), [int(0.65 * len(y))]))
    standard = StandardScaler().fit(x[history]).transform
    if way in ("family", "unseen"):
        direction = rng.standard_normal(x.shape[1])
        along_history, along_pool = standard(x[history]) @ direction, standard(x[pool]) @ direction
        edge = np.quantile(along_pool, 0.75)
        stays = rng.random(len(history)) < (0.1 if way == "family" else 0)
        history = history[(along_history < edge) | stays]
    if calibration_rows:
        history = history[: round(calibration_rows / 0.35)]
    parts = _split(history)
    model = SURROGATES["ridge" if seed % 3 == 2 else "trees"]().fit(x[parts[0]], y[parts[0]])

    t = model.predict(x[pool]) / model.predict(x[parts[0]]).std()
    if way == "explore":
        distance = pairwise_distances_argmin_min(standard(x[pool]), standard(x[parts[0]]))[1]
        energy = 2 * t + 6 * rankdata(distance) / len(pool)
    elif way in ("family", "unseen"):
        energy = np.where(along_pool >= edge, t, -np.inf)
    else:
        energy = {"none": 0, "gibbs": 3, "top": 1e9}[way] * t
    candidates = pool[datasets.gibbs_sample(energy, min(200, len(pool) // 8), rng)]
    return campaign_of(model, x, [*parts, candidates], y[parts[0]], y[parts[2]], y[candidates])


def optimise(data, search, surrogate, seed):
    rng = np.random.default_rng(seed)
    land = optimisers.landscape(data)
    x, parts = land.features, _split(rng.choice(len(land.features), 2000, replace=False))
    measured = land.measure(parts[0], rng)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        model = SURROGATES[surrogate]().fit(x[parts[0]], measured)
    starts = rng.choice(parts[0][np.argsort(-measured)[:250]], 200)
    candidates = SEARCHES[search](land, lambda rows: model.predict(x[rows]), starts, rng)
    responses = land.measure(parts[2], rng), land.measure(candidates, rng)
    return campaign_of(model, x, [*parts, candidates], measured, *responses)


def _split(history):
    return np.split(history, [round(0.5 * len(history)), round(0.65 * len(history))])


def campaign_of(model, x, parts, training_responses, *responses):
    def designs(rows):
        if isinstance(model, GaussianProcessRegressor):
            return Designs.of(x[rows], *model.predict(x[rows], return_std=True))
        return Designs.of(x[rows], model.predict(x[rows]))

    return Campaign(*map(designs, parts), *responses, training_responses)
