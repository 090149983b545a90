"""A loaded surrogate: what it takes, and what it predicts."""

from collections.abc import Sequence
from contextlib import suppress

import msgspec
import numpy as np

from tiltcert.core import limits
from tiltcert.core.compression import decompressed
from tiltcert.core.errors import TiltcertError
from tiltcert.numerics.arrays import Floats, Keys, Text, blocks
from tiltcert.surrogates.inputs import Inputs
from tiltcert.surrogates.joblib_files.building_blocks import Matrix
from tiltcert.surrogates.joblib_files.pickles import read_pickle
from tiltcert.surrogates.joblib_files.regressors import build_regressor, outline
from tiltcert.surrogates.joblib_files.saved_objects import invalid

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
        self.row = row
        self.column = column


class Surrogate:
    """Only `trial` may load bytes that have not passed it."""

    def __init__(self, artifact: bytes) -> None:
        try:
            unpacked = decompressed(artifact)
            saved = read_pickle(unpacked)
            self._regressor = build_regressor(saved)
            parts = outline(saved)
            self._inputs = Inputs(parts[0], self._regressor.levels)
            self.description = Description(
                kind=" > ".join(part.kind for part in parts),
                features=self._inputs.names,
                width=len(self._inputs.columns),
                text_columns=self._inputs.text_features,
                sigma_floor=self._regressor.sigma_floor,
                fitted_rows=int(self._regressor.fitted_rows),
                size=len(unpacked),
            )
            with np.errstate(all="ignore"):
                if self._regressor.predict(self._inputs.example.copy()).shape not in ((1,), (2, 1)):
                    raise ValueError("it does not give one prediction for one row")
        except (TiltcertError, MemoryError):
            raise
        except Exception as error:
            # A file that is not what it claims can fail in any way, anywhere in reading or assembly.
            cause = f"{type(error).__name__}: {error}"[:300]
            raise invalid(f"The file is damaged, or is not a model saved by joblib.dump ({cause}).") from error

    def predict(self, numbers: Floats, text: Sequence[Text]) -> tuple[Floats, Floats]:
        """μ and σ, from the numeric and the text features, each in the model's order."""
        rows = self._inputs.rows(numbers, text)
        predictions = np.ones((2, len(numbers)))
        for block in blocks(len(rows), ROWS_AT_ONCE):
            result = self._attempt(rows[block])
            if result is None:
                raise self._locate(rows[block], block.start)
            predictions[: result.ndim, block] = result
        if floor := self.description.sigma_floor:
            np.maximum(predictions[1], floor, out=predictions[1])
        return predictions[0], predictions[1]

    def memorised(self, numbers: Floats, text: Sequence[Text]) -> Keys:
        """For each row, a key of the stored input that it equals as the model sees it, or 0."""
        rows = self._inputs.rows(numbers, text)
        keys = np.zeros(len(numbers), np.uint64)
        # Rows that the model cannot take are not rows that it was fitted on.
        with suppress(ValueError, TypeError), np.errstate(all="ignore"):
            return self._regressor.memorised(rows.copy()) if self._regressor.memorised else keys
        return keys

    def rehearse(self, rows: int) -> None:
        """Spends the time and memory that a prediction for this many rows takes."""
        self._attempt(self._inputs.example.repeat(rows, axis=0))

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
        for feature, column in enumerate(self._inputs.columns):
            probe = self._inputs.example.copy()
            probe[0, column] = rows[0, column]
            if self._attempt(probe) is None:
                return UnpredictableRow(offset, feature)
        return UnpredictableRow(offset, None)
