"""The encoder as a step of a scikit-learn pipeline. Saved models name this module, so it stays where it is."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin

from tiltcert.featurisers import spelling
from tiltcert.featurisers.encoder import Encoder
from tiltcert.numerics.arrays import Singles, pack, unpack
from tiltcert.schema.vocabulary import DesignKind


class DesignEncoder(TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Turns one column of sequences, mutation lists or SMILES into numbers. What it learns is plain data."""

    def __init__(self, kind: DesignKind, is_canonical: bool = False) -> None:
        self.kind = kind
        self.is_canonical = is_canonical

    def fit(self, column: Any, _responses: Any = None) -> Self:
        designs = self._designs(column)
        encoder = Encoder.fit(self.kind, designs, "model")
        self.packed_ = pack(encoder)
        self.example_ = designs[0]
        return self

    def transform(self, column: Any) -> Singles:
        return unpack(self.packed_, Encoder).encode(self._designs(column))

    def _designs(self, column: Any) -> list[str]:
        cells = np.asarray(column, object).ravel().tolist()
        return cells if self.is_canonical else spelling.canonical(self.kind, cells)
