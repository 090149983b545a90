"""A sound default surrogate, as a scikit-learn pipeline that can be uploaded."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.model_selection import GroupKFold, cross_val_predict
from sklearn.pipeline import make_pipeline

from tiltcert.numerics.arrays import Floats
from tiltcert.planning import estimators
from tiltcert.planning.history import Designs

_MOST_ROWS_COMPARED = 5000


@dataclass(frozen=True)
class Trained:
    model: Any
    errors: dict[str, float]  # each model's cross-validated RMSE
    rank_correlation: float  # of the best one


def fit_surrogate(designs: Designs, responses: Floats, name: str, seed: int, on_step: Callable[[str], None]) -> Trained:
    """The model that cross-validates better, with replicates kept together, fitted on all the rows."""
    estimators.require_enough(name, len(np.unique(designs.keys)))
    encoder = estimators.encoder(designs, is_canonical=False)
    rows = encoder.fit_transform(designs.frame)
    models = {"ridge": estimators.ridge(), "boosted trees": estimators.boosted_trees(len(rows), seed)}
    sample = np.random.default_rng(seed).permutation(len(rows))[:_MOST_ROWS_COMPARED]
    groups = designs.keys[sample]
    predictions = {}
    for kind, model in models.items():
        on_step(f"Trying {kind}")
        predictions[kind] = cross_val_predict(model, rows[sample], responses[sample], groups=groups, cv=GroupKFold(3))
    errors = {kind: float(np.sqrt(np.square(each - responses[sample]).mean())) for kind, each in predictions.items()}
    best = min(errors, key=errors.__getitem__)

    correlation = estimators.rank_correlation(predictions[best], responses[sample])
    if not estimators.has_learned(correlation, distinct := len(np.unique(groups))):
        raise estimators.nothing_learned(name, designs, correlation, distinct)
    on_step(f"Fitting {best}")
    pipeline = make_pipeline(encoder, models[best].fit(rows, responses))
    pipeline.takes_failed_descriptors_ = True  # so that the service reads its tables as this one was read
    return Trained(pipeline, errors, correlation)
