"""From a table's features to the rows that a model was fitted on."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tiltcert.core import limits
from tiltcert.numerics.arrays import Floats, Text
from tiltcert.surrogates.joblib_files.building_blocks import Levels, Matrix
from tiltcert.surrogates.joblib_files.saved_objects import Saved

# What pandas reads as missing, and so what a model fitted on the same file saw as missing.
_MISSING_TO_PANDAS = ("NA", "N/A", "n/a", "#N/A", "#NA", "<NA>", "NaN", "nan", "NULL", "null", "None")


class Inputs:
    """`columns` are the model's inputs that are features. One that its first step drops, such as a name, is not."""

    def __init__(self, first: Saved, levels: Levels) -> None:
        width = int(first["n_features_in_"])
        names = first.get("feature_names_in_")
        limits.require_table_size(0, width)
        if names is not None and len(set(names)) != width:
            raise ValueError("its feature names do not match its features")
        self.columns = list(range(width))
        if names is not None and first.kind == "ColumnTransformer":
            kept = (name for name, step, _ in first["transformers_"] if step != "drop")
            self.columns = sorted({int(at) for name in kept for at in first["_transformer_to_input_indices"][name]})
        self.names = None if names is None else [str(names[column]) for column in self.columns]

        text = {column: known for column, known in levels.items() if any(isinstance(level, str) for level in known)}
        self.text_features = [index for index, column in enumerate(self.columns) if column in text]
        self._spellings = {column: _spellings(text[column]) for column in self.columns if column in text}
        self._numeric = [column for column in self.columns if column not in text]
        # One row that the model accepts.
        self.example = np.ones((1, width), object if text else float)
        for column, known in levels.items():
            self.example[0, column] = known[0]

    def rows(self, numbers: Floats, text: Sequence[Text]) -> Matrix:
        if numbers.shape[1] == self.example.shape[1]:
            return numbers
        rows = self.example.repeat(len(numbers), axis=0)
        rows[:, self._numeric] = numbers
        for (column, spellings), words in zip(self._spellings.items(), text, strict=True):
            rows[:, column] = [spellings.get(word, word) for word in words]
        return rows


def _spellings(levels: Sequence[Any]) -> dict[str | None, Any]:
    """The fitted value for each cell, which arrives without outer spaces and as None if it was empty."""
    words = [level for level in levels if isinstance(level, str)]
    absent = [level for level in levels if not isinstance(level, str) and (level is None or level != level)]
    missing = [*absent, *(word for word in words if not word.strip()), np.nan][0]
    return dict.fromkeys((None, *_MISSING_TO_PANDAS), missing) | {w.strip(): w for w in words} | {w: w for w in words}
