"""What a format's loader gives: a predictor, and how a table's features become its rows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from importlib import import_module
from typing import Any

import numpy as np

from tiltcert.core import limits
from tiltcert.core.errors import TiltcertError
from tiltcert.numerics.arrays import Floats, Keys, Text
from tiltcert.schema.vocabulary import DesignKind

# Rows as a model takes them: floats, objects where some columns are text, or a sparse matrix.
Matrix = Any
# The values that each categorical input was fitted on, by column.
Levels = dict[int, Sequence[Any]]

_OTHER_ROUTE = (
    "Any model can be used by leaving the surrogate out, and giving the design tables its predictions as a `mu` column."
)
# What pandas reads as missing, and so what a model fitted on the same file saw as missing.
_MISSING_TO_PANDAS = ("NA", "N/A", "n/a", "#N/A", "#NA", "<NA>", "NaN", "nan", "NULL", "null", "None")


@dataclass(frozen=True)
class Regressor:
    predict: Callable[[Matrix], Floats]  # (n,) for μ, or (2, n) for μ and σ
    levels: Levels = field(default_factory=dict)
    fitted_rows: int = 0
    sigma_floor: float | None = None  # set exactly when there is a σ
    # For a model that stores its inputs: a key for each row that is one of them once transformed, and else 0.
    memorised: Callable[[Matrix], Keys] | None = None


class Inputs:
    """`columns` are the model's inputs that are features. One that it drops, such as a name, is not."""

    def __init__(
        self,
        width: int,
        names: Sequence[str] | None,
        levels: Levels,
        columns: list[int] | None = None,
        design: tuple[int, DesignKind] | None = None,
    ) -> None:
        limits.require_table_size(0, width)
        if names is not None and len(set(names)) != width:
            raise ValueError("its feature names do not match its features")
        self.columns = list(range(width)) if columns is None else columns
        self.names = None if names is None else [str(names[column]) for column in self.columns]
        self.design = design and (self.columns.index(design[0]), design[1])
        self.levels = levels

        text = {column: known for column, known in levels.items() if any(isinstance(level, str) for level in known)}
        self.text_features = [index for index, column in enumerate(self.columns) if column in text]
        self._spellings = {column: _spellings(text[column]) for column in self.columns if column in text}
        if design:
            self._spellings[design[0]] = {}  # "NA" is a sequence
        self._numeric = [column for column in self.columns if column not in text]
        # One row that the model accepts.
        self.example = np.ones((1, width), object if text else float)
        for column, known in levels.items():
            self.example[0, column] = known[0]

    def rows(self, numbers: Floats, text: Sequence[Text]) -> Matrix:
        if numbers.shape[1] == self.example.shape[1]:
            return numbers
        rows = self.example.repeat(len(numbers), axis=0)
        if rows.dtype != object:
            rows = rows.astype(numbers.dtype)
        elif numbers.dtype == np.float32:  # a plain assignment would turn those into Python's doubles
            numbers = np.fromiter(numbers.flat, object).reshape(numbers.shape)
        rows[:, self._numeric] = numbers
        for (column, spellings), words in zip(self._spellings.items(), text, strict=True):
            rows[:, column] = [spellings.get(word, word) for word in words]
        return rows


@dataclass(frozen=True)
class Loaded:
    kind: str
    regressor: Regressor
    inputs: Inputs
    single_precision: bool = False  # the file shows that it was fitted on float32
    takes_failed_descriptors: bool = False


def extra(module: str, name: str) -> Any:
    """A library that only some servers have, by the extra of this `name`."""
    try:
        return import_module(module)
    except ImportError:
        raise unsupported(f"This server cannot run {name} models: install tiltcert with its `{name}` extra.") from None


def unsupported(why: str) -> TiltcertError:
    return TiltcertError("unsupported-surrogate", f"{why} {_OTHER_ROUTE}")


def invalid(why: str) -> TiltcertError:
    return TiltcertError("invalid-surrogate", f"{why} {_OTHER_ROUTE}")


def _spellings(levels: Sequence[Any]) -> dict[str | None, Any]:
    """The fitted value for each cell, which arrives without outer spaces and as None if it was empty."""
    words = [level for level in levels if isinstance(level, str)]
    absent = [level for level in levels if not isinstance(level, str) and (level is None or level != level)]
    missing = [*absent, *(word for word in words if not word.strip()), np.nan][0]
    # A column of categories may mix numbers with words, and then all its cells arrive as text.
    numbers = [level for level in levels if not isinstance(level, str) and level is not None and level == level]
    as_text: dict[str | None, Any] = {form: level for level in numbers for form in (str(level), f"{level:.15g}")}
    return (
        dict.fromkeys((None, *_MISSING_TO_PANDAS), missing)
        | as_text
        | {w.strip(): w for w in words}
        | {w: w for w in words}
    )
