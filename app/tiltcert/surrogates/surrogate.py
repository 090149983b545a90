"""A loaded surrogate: what it takes, and what it predicts."""

from collections.abc import Sequence

import msgspec
import numpy as np

from tiltcert import limits
from tiltcert.arrays import Flags, Floats, Text, blocks
from tiltcert.compression import decompressed
from tiltcert.errors import TiltcertError
from tiltcert.surrogates.inert import Saved, invalid
from tiltcert.surrogates.parts import Matrix
from tiltcert.surrogates.pickles import read_pickle
from tiltcert.surrogates.regressors import build_regressor, outline

ROWS_AT_ONCE = 1024


class Description(msgspec.Struct):
    kind: str
    features: list[str] | None
    width: int
    text_columns: list[int]
    sigma_floor: float | None
    fitted_rows: int
    size: int  # in bytes, decompressed


class UnpredictableRow(Exception):
    def __init__(self, row: int, column: int | None) -> None:
        self.row, self.column = row, column


class Surrogate:
    """Only `trial` may load bytes that have not passed it."""

    def __init__(self, artifact: bytes) -> None:
        try:
            unpacked = decompressed(artifact)
            saved = read_pickle(unpacked)
            self._regressor = build_regressor(saved)
            self.description = self._describe(outline(saved), len(unpacked))
            self._example = np.ones((1, self.description.width), object if self.description.text_columns else float)
            for column, value in self._regressor.examples.items():
                self._example[0, column] = value
            with np.errstate(all="ignore"):
                if self._regressor.predict(self._example).shape not in ((1,), (2, 1)):
                    raise ValueError("it does not give one prediction for one row")
        except (TiltcertError, MemoryError):
            raise
        except Exception as error:
            # A file that is not what it claims can fail in any way, anywhere in reading or assembly.
            cause = f"{type(error).__name__}: {error}"[:300]
            raise invalid(f"The file is damaged, or is not a model saved by joblib.dump ({cause}).") from error

    def predict(self, numbers: Floats, text: Sequence[Text]) -> tuple[Floats, Floats]:
        """μ and σ, from the numeric and the text features, each in the model's order."""
        rows, predictions = self._merged(numbers, text), np.ones((2, len(numbers)))
        for block in blocks(len(rows), ROWS_AT_ONCE):
            result = self._attempt(rows[block])
            if result is None:
                raise self._locate(rows[block], block.start)
            predictions[: result.ndim, block] = result
        if floor := self.description.sigma_floor:
            np.maximum(predictions[1], floor, out=predictions[1])
        return predictions[0], predictions[1]

    def memorised(self, numbers: Floats, text: Sequence[Text]) -> Flags:
        """Which rows the artifact itself shows to be among those it was fitted on."""
        among = self._regressor.memorised
        return among(self._merged(numbers, text)) if among else np.zeros(len(numbers), bool)

    def rehearse(self, rows: int) -> None:
        """Spends the time and memory that a prediction for this many rows takes."""
        self._attempt(self._example.repeat(rows, axis=0))

    def _describe(self, parts: list[Saved], size: int) -> Description:
        width, names = int(parts[0]["n_features_in_"]), parts[0].get("feature_names_in_")
        limits.require_table_size(0, width)
        if names is not None and len(set(names)) != width:
            raise ValueError("its feature names do not match its features")
        return Description(
            kind=" > ".join(part.kind for part in parts),
            features=None if names is None else [str(name) for name in names],
            width=width,
            text_columns=sorted(int(at) for at, value in self._regressor.examples.items() if isinstance(value, str)),
            sigma_floor=self._regressor.sigma_floor,
            fitted_rows=int(self._regressor.fitted_rows),
            size=size,
        )

    def _merged(self, numbers: Floats, text: Sequence[Text]) -> Matrix:
        if not text:
            return numbers
        rows = np.empty((len(numbers), self.description.width), object)
        rows[:, np.delete(np.arange(rows.shape[1]), self.description.text_columns)] = numbers
        for column, words in zip(self.description.text_columns, text, strict=True):
            rows[:, column] = [np.nan if word is None else word for word in words]
        return rows

    def _attempt(self, rows: Matrix) -> Floats | None:
        try:
            with np.errstate(all="ignore"):
                # A copy, because steps fitted with copy=False work in place.
                result = self._regressor.predict(rows.copy())
        except (ValueError, TypeError):
            return None
        return result if np.abs(result).max() <= limits.MAGNITUDE else None

    def _locate(self, rows: Matrix, offset: int) -> UnpredictableRow:
        """The first row that fails, and the first of its cells that makes a good row fail too."""
        while len(rows) > 1:
            half = len(rows) // 2
            rows, offset = (rows[:half], offset) if self._attempt(rows[:half]) is None else (rows[half:], offset + half)
        for column in range(rows.shape[1]):
            probe = self._example.copy()
            probe[0, column] = rows[0, column]
            if self._attempt(probe) is None:
                return UnpredictableRow(offset, column)
        return UnpredictableRow(offset, None)
