"""A loaded surrogate: what it takes, and what it predicts."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import msgspec
import numpy as np

from tiltcert.core import limits
from tiltcert.core.compression import decompressed
from tiltcert.core.errors import TiltcertError
from tiltcert.numerics.arrays import Floats, Keys, Text, blocks
from tiltcert.schema.vocabulary import DesignKind
from tiltcert.surrogates import onnx_files
from tiltcert.surrogates.joblib_files import loader as joblib_files
from tiltcert.surrogates.loaded import Matrix, invalid

ROWS_AT_ONCE = 1024
_EXAMPLES = 8


class Description(msgspec.Struct):
    kind: str
    features: list[str] | None
    width: int
    text_columns: list[int]
    sigma_floor: float | None
    fitted_rows: int
    size: int  # in bytes, decompressed
    design: tuple[int, DesignKind] | None = None  # the feature that it reads as a sequence, mutations or SMILES
    takes_failed_descriptors: bool = False
    single_precision: bool = False


class UnpredictableRow(Exception):
    def __init__(self, row: int, column: int | None) -> None:
        self.row = row
        self.column = column


class Surrogate:
    """Only `first_load` may load bytes that have not passed it."""

    def __init__(self, artifact: bytes, *, is_new: bool = False) -> None:
        try:
            unpacked = decompressed(artifact, may_be_zlib=True)
            # Every ONNX file starts with the tag of its version number.
            loader = onnx_files if unpacked.startswith(b"\x08") else joblib_files
            loaded = loader.load(unpacked, is_new=is_new)
            self._regressor = loaded.regressor
            self._inputs = loaded.inputs
            self.description = Description(
                kind=loaded.kind,
                features=self._inputs.names,
                width=len(self._inputs.columns),
                text_columns=self._inputs.text_features,
                sigma_floor=self._regressor.sigma_floor,
                fitted_rows=int(self._regressor.fitted_rows),
                size=len(unpacked),
                design=self._inputs.design,
                takes_failed_descriptors=loaded.takes_failed_descriptors,
                single_precision=loaded.single_precision,
            )
            with np.errstate(all="ignore"):
                if self._regressor.predict(self._inputs.example.copy()).shape not in ((1,), (2, 1)):
                    raise ValueError("it does not give one prediction for one row")
        except (TiltcertError, MemoryError):
            raise
        except Exception as error:
            # A file that is not what it claims can fail in any way, anywhere in reading or assembly.
            cause = f"{type(error).__name__}: {error}"[:300]
            raise invalid(f"The file is damaged, or is neither saved by joblib.dump nor ONNX ({cause}).") from error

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

    def examples(self) -> tuple[list[list[Any]], list[float]]:
        """Made-up rows of its features, over several scales, with μ for each. Any that it refuses are left out."""
        rng = np.random.default_rng(0)
        inputs = self._inputs
        rows = inputs.example.repeat(_EXAMPLES, axis=0)
        scales = np.logspace(0, 2, _EXAMPLES)[:, None]
        # Whole multiples of 1/64, which every precision and format holds exactly.
        rows[:, inputs.columns] = (64 * scales * rng.random((_EXAMPLES, len(inputs.columns)))).round() / 64
        for column, known in inputs.levels.items():
            usable = [level for level in np.array(known, object).tolist() if level is not None and level == level]
            rows[:, column] = [usable[row % len(usable)] for row in range(_EXAMPLES)]
        typed = rows.astype(np.float32) if self.description.single_precision and rows.dtype != object else rows
        results = [self._attempt(row[None]) for row in typed]
        kept = [row for row, result in enumerate(results) if result is not None]
        return rows[kept][:, inputs.columns].tolist(), [
            float(result.flat[0]) for result in results if result is not None
        ]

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
