"""Results as tables of text, for the report and the terminal alike."""

import math
from collections.abc import Sequence
from decimal import ROUND_CEILING, ROUND_FLOOR, ROUND_HALF_EVEN, Decimal
from itertools import islice

import numpy as np

from tiltcert.answers.answer import Columns, Fields
from tiltcert.answers.bounds import best_first
from tiltcert.answers.question import Question
from tiltcert.core.text import TextTable
from tiltcert.numerics.orientation import bound_name

_DIGITS_OF_THE_SPREAD = 3
_REASONS = {
    "misses-threshold": "bound misses the threshold",
    "above-ceiling": "designs that rank with it measured worse",
    "too-little-calibration": "too few measured designs like it",
    "too-many-missing-responses": "too many failed assays",
    "below-detection-limit": "bound is past the detection limit",
    "outside-support": "outside what the study speaks for",
    "no-prediction": "the model gave no prediction",
    "empty-set": "no trial value conforms",
}


def number(value: float | None) -> str:
    """One that stands alone."""
    if value is None:
        return "–"
    return f"{value:,.0f}" if 10_000 <= abs(value) < 1e9 else f"{value:.4g}".replace("-", "−", value < 0)


class _Figures:
    """Writes a table's values with the same decimals: enough to tell them apart, and no fewer than the threshold's."""

    def __init__(self, values: Sequence[float | None], threshold: float | None) -> None:
        known = [value for value in (*values, threshold) if value is not None] or [1.0]
        spread = (max(known) - min(known)) or abs(known[0]) or 1
        largest = max(map(abs, known)) or 1
        place = max(math.floor(math.log10(spread)) + 1 - _DIGITS_OF_THE_SPREAD, math.floor(math.log10(largest)) - 11)
        if threshold is not None:
            place = min(place, int(Decimal(f"{threshold:.10g}").normalize().as_tuple().exponent))
        self._is_plain = 1e-4 < largest < 1e9 and place > -13
        self._step = Decimal(1).scaleb(min(0, place))

    def __call__(self, value: float | None, rounding: str = ROUND_HALF_EVEN) -> str:
        if value is None:
            return "–"
        text = f"{Decimal(repr(value)).quantize(self._step, rounding):,f}" if self._is_plain else f"{value:.7g}"
        return text.replace("-", "−", value < 0)


def results(header: Fields, columns: Columns, rows: Sequence[int]) -> TextTable:
    """These rows of the results, in this order."""
    bound = bound_name(header["goal"])
    figure = _Figures([columns[name][row] for name in ("mu", bound) for row in rows], header["threshold"])
    # Towards the safe side, so that a bound is shown to reach the threshold exactly when it does.
    safely = ROUND_FLOOR if header["goal"] == "maximize" else ROUND_CEILING
    unit = f" ({header['unit']})" if header["unit"] else ""
    shown = {
        "Id": [columns["id"][row] for row in rows],
        f"Prediction{unit}": [figure(columns["mu"][row]) for row in rows],
        bound.replace("_", " ").capitalize(): [figure(columns[bound][row], safely) for row in rows],
    }
    if targets := header.get("targets"):
        shown = {"Id": shown["Id"], "Chance of a hit": [share(columns["mu"][row]) for row in rows]}
        for response in (target["response"] for target in targets):
            predictions = [columns[f"mu_{response}"][row] for row in rows]
            shown[f"Predicted {response}"] = list(map(_Figures(predictions, None), predictions))
    numeric = range(1, len(shown))
    if targets:
        shown["Nearest to failing"] = [columns["nearest_to_failing"][row] for row in rows]
    if "intervals" in columns:
        shown["Confidence set"] = [_intervals(columns["intervals"][row], figure) for row in rows]
    # Beside a plate or a selection, a verdict on each design alone would look like a second list to make.
    if Question(header).leading.chooses == "certified":
        shown["Decision"] = [
            "certified" if columns["certified"][row] else _REASONS.get(columns["reason"][row], "") for row in rows
        ]
    return TextTable(list(shown), [list(cells) for cells in zip(*shown.values(), strict=True)], numeric)


def best_others(header: Fields, columns: Columns, order: Sequence[int], most: int) -> list[int]:
    """The best `most` rows that are not in the order."""
    mu, bound = (np.array(columns[name], float) for name in ("mu", bound_name(header["goal"])))
    ordered = {columns["id"][row] for row in order}
    others = (row for row in best_first(header["goal"], mu, bound).tolist() if columns["id"][row] not in ordered)
    return list(islice(others, most))


def tradeoff(points: Sequence[Fields]) -> TextTable:
    rows = [
        [
            number(point["inverse_temperature"]),
            number(point["mean_prediction"]),
            "unbounded" if point["median_width"] is None else number(point["median_width"]),
            f"{point['unbounded_share']:.0%}",
            share(point["certified_share"]),
        ]
        for point in points
    ]
    return TextTable(["λ", "Mean prediction", "Median width", "Unbounded", "Certified"], rows, range(5))


def share(value: float | None) -> str:
    return "–" if value is None else f"{value:.0%}"


def _intervals(intervals: Sequence[Sequence[float | None]], figure: _Figures) -> str:
    ends = (
        ("−∞" if low is None else figure(low, ROUND_FLOOR), "∞" if high is None else figure(high, ROUND_CEILING))
        for low, high in intervals
    )
    return "; ".join(f"{low} to {high}" for low, high in ends) or "empty"
