"""Designs of any kind as a matrix, by a vocabulary that is fitted once and stored as plain data."""

from collections.abc import Sequence

import msgspec
import numpy as np

from tiltcert.featurisers import mutations, sequences, smiles
from tiltcert.featurisers.notation import Notation, Parts, Purpose
from tiltcert.numerics.arrays import Floats, Integers, Singles, blocks
from tiltcert.schema.vocabulary import DesignKind

NOTATIONS: dict[DesignKind, Notation] = {"sequence": sequences, "mutations": mutations, "smiles": smiles}

# A model keeps its commonest tokens. The weights fold theirs together, because it is the rare ones that show novelty.
_MOST_COLUMNS: dict[Purpose, int] = {"model": 2048, "weights": 256}
_ROWS_AT_ONCE = 2048


class Encoder(msgspec.Struct):
    kind: DesignKind
    purpose: Purpose
    reference: str
    vocabulary: Integers  # ascending tokens
    # Of the measures, which follow the counts of tokens and are standardised to weigh about as one of those.
    centres: Floats
    scales: Floats

    @classmethod
    def fit(
        cls, kind: DesignKind, designs: Sequence[str], purpose: Purpose, *, around: Sequence[str] = ()
    ) -> "Encoder":
        """From canonical designs. The reference comes from those `around`, if any are given."""
        notation = NOTATIONS[kind]
        reference = notation.reference(around or designs)
        parts = [notation.parts(designs[block], reference, purpose) for block in blocks(len(designs), _ROWS_AT_ONCE)]
        tokens, counts = np.unique(np.concatenate([part.tokens for part in parts]), return_counts=True)
        if purpose == "model":
            tokens = np.sort(tokens[np.argsort(-counts, kind="stable")[: _MOST_COLUMNS[purpose]]])
        measures = np.concatenate([part.measures for part in parts])
        spreads = measures.std(axis=0)
        if purpose == "weights":  # which scale their own features, and look for whole numbers among them
            return cls(kind, purpose, reference, tokens, np.zeros_like(spreads), np.ones_like(spreads))
        return cls(kind, purpose, reference, tokens, measures.mean(axis=0), np.where(spreads > 0, spreads, 1))

    @property
    def counted(self) -> int:
        """How many columns count tokens."""
        return min(len(self.vocabulary), _MOST_COLUMNS[self.purpose])

    def encode(self, designs: Sequence[str]) -> Singles:
        """(designs, counted + measures), of canonical designs. A token outside the vocabulary is not counted."""
        matrix = np.zeros((len(designs), self.counted + len(self.centres)), np.float32)
        for block in blocks(len(designs), _ROWS_AT_ONCE):
            self._fill(matrix[block], NOTATIONS[self.kind].parts(designs[block], self.reference, self.purpose))
        return matrix

    def _fill(self, matrix: Singles, parts: Parts) -> None:
        matrix[:, self.counted :] = (parts.measures - self.centres) / self.scales
        if self.counted:
            places = self.vocabulary.searchsorted(parts.tokens).clip(max=len(self.vocabulary) - 1)
            known = self.vocabulary[places] == parts.tokens
            np.add.at(
                matrix.reshape(-1), parts.rows[known] * matrix.shape[1] + places[known] % self.counted, np.float32(1)
            )
