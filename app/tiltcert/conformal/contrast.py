"""How much a design looks like a candidate rather than history, judged only by rows of other folds.

Folds follow a hash of the features, so each measure is a fixed function of the design, and no row is
scored by a model that saw it or its twin.
"""

from functools import cached_property

import msgspec
import numpy as np

from tiltcert.conformal.designs import Designs, Encoding, stack
from tiltcert.conformal.novelty import Neighbours
from tiltcert.numerics import trees
from tiltcert.numerics.arrays import Floats, Integers, blocks, rounded
from tiltcert.numerics.row_keys import row_keys

FOLDS = 5
_ROWS_AT_ONCE = 4096
# One over anything less could overflow when it is squared.
_NARROWEST_RANGE = 1e-100
# Probabilities are kept within 0.002 and 0.998, so that a leaf of a few rows cannot give a weight without limit.
_LOG_ODDS_LIMIT = float(np.log(0.998 / 0.002))


class Contrast(msgspec.Struct, dict=True):
    encoding: Encoding
    classifiers: list[trees.Forest]
    low: Floats
    scale: Floats  # 1 over each feature's range, and 0 for one that does not vary
    history: Floats  # scaled to [0, 1]
    history_folds: Integers
    typical: Floats | None = None  # the history's median, scaled, and NaN for a feature that is not whole numbers

    @classmethod
    def fit(cls, history: Designs, candidates: Designs) -> "Contrast":
        """A classifier for each fold, and the scaled history that novelty is measured from."""
        both = stack(history, candidates)
        encoding = Encoding.fit(both, len(history))
        features = encoding.apply(both)
        folds = _folds(both)
        is_candidate = np.arange(len(both)) >= len(history)
        low = features.min(axis=0)
        width = np.ptp(features, axis=0)
        scale = np.divide(1, width, out=np.zeros_like(width), where=width > _NARROWEST_RANGE)
        scaled = (features - low) * scale
        is_count = (features == features.round()).all(axis=0)
        typical = np.where(is_count, np.median(scaled[~is_candidate], axis=0), np.nan) if is_count.any() else None

        contrast = cls(encoding, [], low, scale, scaled[~is_candidate], folds[~is_candidate], typical)
        inputs = contrast._classifier_inputs(features, scaled, both)
        contrast.classifiers = [_boost(inputs[folds != fold], is_candidate[folds != fold]) for fold in range(FOLDS)]
        return contrast

    def measure(self, designs: Designs) -> Floats:
        """(2, n): the classifier's log odds of being a candidate, and the novelty."""
        measures = np.empty((2, len(designs)))
        for block in blocks(len(designs), _ROWS_AT_ONCE):
            some = designs if len(designs) <= _ROWS_AT_ONCE else designs.take(np.arange(len(designs))[block])
            features = self.encoding.apply(some)
            scaled = (features - self.low) * self.scale
            folds = _folds(some)
            inputs = self._classifier_inputs(features, scaled, some)
            for fold in set(folds.tolist()):
                members = folds == fold
                measures[0, block][members] = self.classifiers[fold].predict(inputs[members])
            measures[1, block] = self._neighbours.novelty(scaled, folds)
        np.minimum(np.maximum(measures[0], -_LOG_ODDS_LIMIT), _LOG_ODDS_LIMIT, out=measures[0])
        return measures

    def _classifier_inputs(self, features: Floats, scaled: Floats, designs: Designs) -> Floats:
        """The features, μ, σ, and Σⱼ|xⱼ − median(xⱼ)| over the features that are whole numbers.

        That sum counts a mutant's mutations, which shallow trees cannot do, and so shows a deeper library.
        """
        columns = [features, designs.mu[:, None], designs.sigma[:, None]]
        if self.typical is not None:
            # Rounded, so that the order of the additions cannot move a count across a split.
            columns.append(rounded(np.nansum(np.abs(scaled - self.typical), axis=1, keepdims=True)))
        return np.concatenate(columns, axis=1)

    @cached_property
    def _neighbours(self) -> Neighbours:
        return Neighbours(self.history, self.history_folds, FOLDS)


def _folds(designs: Designs) -> Integers:
    """From a hash of the features, or of μ where there are none."""
    keys = designs.keys if designs.has_features else row_keys(designs.mu[:, None])
    return (keys % FOLDS).astype(np.int64)


def _boost(inputs: Floats, is_candidate: np.ndarray) -> trees.Forest:
    """Small on purpose: a classifier that can tell single rows apart gives noisy weights."""
    # Imported here because certifying from frozen weights needs none of scikit-learn's second of loading.
    from sklearn.ensemble import HistGradientBoostingClassifier

    features = inputs.shape[1]
    if is_candidate.all() or not is_candidate.any():
        return trees.join([], start=_LOG_ODDS_LIMIT * (1 if is_candidate.any() else -1), features=features)
    model = HistGradientBoostingClassifier(
        max_iter=40,
        max_depth=3,
        learning_rate=0.15,
        min_samples_leaf=10,
        l2_regularization=1.0,
        max_bins=32,
        early_stopping=False,
        random_state=0,
    ).fit(inputs, is_candidate)
    return trees.of_boosting(model)
