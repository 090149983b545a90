"""Designs as the weights see them, and their features as one numeric matrix."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import cast

import msgspec
import numpy as np

from tiltcert.featurisers.encoder import Encoder
from tiltcert.numerics.arrays import Flags, Floats, Integers, Keys, Text
from tiltcert.numerics.row_keys import row_keys
from tiltcert.schema.vocabulary import DesignKind

# A text column with a new value on every row, such as a sequence, would otherwise make a square matrix.
_MOST_LEVELS = 256


@dataclass(frozen=True, slots=True)
class Designs:
    """Every array has a row for each design."""

    numbers: Floats  # (n, d), NaN where missing
    text: Sequence[Text]
    keys: Keys  # row_keys(numbers, text)
    mu: Floats
    sigma: Floats
    log_weight: Floats | None = None
    written: tuple[int, DesignKind] | None = None  # which of `text` holds the designs themselves, and as what

    @classmethod
    def of(
        cls, numbers: Floats, mu: Floats, sigma: Floats | None = None, log_weight: Floats | None = None
    ) -> "Designs":
        """With numeric features alone, and σ = 1 unless it is given."""
        sigma = np.ones(len(mu)) if sigma is None else sigma
        return cls(numbers, (), row_keys(numbers), mu, sigma, log_weight)

    def __len__(self) -> int:
        return len(self.mu)

    @property
    def has_features(self) -> bool:
        return bool(self.numbers.shape[1] or self.text)

    def take(self, rows: Integers) -> "Designs":
        """These rows, in this order."""
        text = [[column[row] for row in rows.tolist()] for column in self.text]
        log_weight = None if self.log_weight is None else self.log_weight[rows]
        return Designs(
            self.numbers[rows], text, self.keys[rows], self.mu[rows], self.sigma[rows], log_weight, self.written
        )

    def sample(self, size: int, seed: int) -> "Designs":
        """At most `size` rows, chosen and ordered by their content and not by their position."""
        order = np.lexsort((self.sigma, self.mu, self.keys))
        if len(order) > size:
            order = order[np.sort(np.random.default_rng(seed).choice(len(order), size, replace=False))]
        return self.take(order)


def stack(*parts: Designs) -> Designs:
    """End to end, without their supplied weights."""
    return Designs(
        np.concatenate([part.numbers for part in parts]),
        [[word for column in columns for word in column] for columns in zip(*(p.text for p in parts), strict=True)],
        np.concatenate([part.keys for part in parts]),
        np.concatenate([part.mu for part in parts]),
        np.concatenate([part.sigma for part in parts]),
        written=parts[0].written,
    )


class Encoding(msgspec.Struct):
    """Text becomes one-hot columns, and a missing number the median beside an indicator."""

    medians: Floats
    sometimes_missing: Flags
    levels: list[list[str | None]]
    of_designs: Encoder | None = None

    @classmethod
    def fit(cls, designs: Designs, history_rows: int) -> "Encoding":
        """From the history, which comes first, and the candidates together."""
        missing = np.isnan(designs.numbers)
        medians = np.nanmedian(np.where(missing.all(axis=0), 0.0, designs.numbers), axis=0)
        encoding = cls(medians, np.asarray(missing.any(axis=0)), [_commonest(column) for column in designs.text])
        if designs.written:
            slot, kind = designs.written
            written = cast(list[str], designs.text[slot])
            encoding.levels[slot] = []
            encoding.of_designs = Encoder.fit(kind, written, "weights", around=written[:history_rows])
        return encoding

    def apply(self, designs: Designs) -> Floats:
        """(n, columns), with no missing value."""
        missing = np.isnan(designs.numbers)
        columns = [np.where(missing, self.medians, designs.numbers), missing[:, self.sometimes_missing]]
        for levels, words in zip(self.levels, designs.text, strict=True):
            position = {level: index for index, level in enumerate(levels)}
            codes = np.array([position.get(word, -1) for word in words])
            columns.append(codes[:, None] == np.arange(len(levels)))
        if self.of_designs and designs.written:
            columns.append(self.of_designs.encode(cast(list[str], designs.text[designs.written[0]])))
        return np.concatenate(columns, axis=1)


def _commonest(words: Text) -> list[str | None]:
    """With ties in alphabetical order, so that the order of the rows does not matter."""
    counts = Counter(words)
    return sorted(counts, key=lambda word: (-counts[word], word or ""))[:_MOST_LEVELS]
