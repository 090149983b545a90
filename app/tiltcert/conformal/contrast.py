"""How much a design looks like a candidate rather than history, judged only by rows of other folds.

Folds follow a hash of the features, so each measure is a fixed function of the design, and no row is
scored by a model that saw it or its twin.
"""

from functools import cached_property

import msgspec
import numpy as np

from tiltcert import trees
from tiltcert.arrays import Floats, Integers, blocks
from tiltcert.conformal.designs import Designs, Encoding, stack
from tiltcert.conformal.novelty import Neighbours
from tiltcert.hashing import row_keys

FOLDS = 5
_LOG_ODDS_LIMIT = float(np.log(0.998 / 0.002))


class Contrast(msgspec.Struct, dict=True):
    encoding: Encoding
    classifiers: list[trees.Forest]
    low: Floats
    scale: Floats  # 1 over each feature's range, and 0 for one that does not vary
    history: Floats  # scaled to [0, 1]
    history_folds: Integers

    @classmethod
    def fit(cls, history: Designs, candidates: Designs) -> "Contrast":
        both = stack(history, candidates)
        encoding = Encoding.fit(both)
        features, folds = encoding.apply(both), _folds(both)
        inputs = _classifier_inputs(features, both.mu, both.sigma)
        is_candidate = np.arange(len(both)) >= len(history)
        classifiers = [_boost(inputs[folds != fold], is_candidate[folds != fold]) for fold in range(FOLDS)]
        low, width = features.min(axis=0), np.ptp(features, axis=0)
        scale = np.divide(1, width, out=np.zeros_like(width), where=width > 1e-100)
        return cls(encoding, classifiers, low, scale, (features[~is_candidate] - low) * scale, folds[~is_candidate])

    def measure(self, designs: Designs) -> Floats:
        """(2, n): the classifier's log odds, and the novelty."""
        features, folds = self.encoding.apply(designs), _folds(designs)
        measures = np.empty((2, len(designs)))
        for block in blocks(len(designs), 4096):
            inputs = _classifier_inputs(features[block], designs.mu[block], designs.sigma[block])
            for fold in set(folds[block].tolist()):
                members = folds[block] == fold
                measures[0, block][members] = self.classifiers[fold].predict(inputs[members])
            measures[1, block] = self._neighbours.novelty((features[block] - self.low) * self.scale, folds[block])
        np.minimum(np.maximum(measures[0], -_LOG_ODDS_LIMIT), _LOG_ODDS_LIMIT, out=measures[0])
        return measures

    @cached_property
    def _neighbours(self) -> Neighbours:
        return Neighbours(self.history, self.history_folds, FOLDS)


def _folds(designs: Designs) -> Integers:
    keys = designs.keys if designs.has_features else row_keys(designs.mu[:, None])
    return (keys % FOLDS).astype(np.int64)


def _classifier_inputs(features: Floats, mu: Floats, sigma: Floats) -> Floats:
    return np.concatenate([features, mu[:, None], sigma[:, None]], axis=1)


def _boost(inputs: Floats, is_candidate: np.ndarray) -> trees.Forest:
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
    fitted = [trees.histogram_tree(tree.nodes, tree.raw_left_cat_bitsets) for (tree,) in model._predictors]
    return trees.join(fitted, start=model._baseline_prediction.item(), features=features)
