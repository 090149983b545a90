"""A certificate in plain words, for the report and the terminal alike."""

import heapq
import math
from collections.abc import Iterable, Sequence

from tiltcert.answers.answer import Fields
from tiltcert.answers.question import Question

Cells = tuple[list[str], list[list[str]]]

_REASONS = {
    "misses-threshold": "bound misses the threshold",
    "too-little-calibration": "too few measured designs like it",
    "too-many-missing-responses": "too many failed assays",
    "below-detection-limit": "bound is past the detection limit",
    "outside-support": "outside what the study has seen",
    "above-ceiling": "designs that rank with it measured worse",
    "empty-set": "no trial value conforms",
}
_WARNINGS = {
    "calibration-reused": "Some calibration responses were known before these weights were frozen. If they "
    "steered the model, the optimiser or the settings, the bounds are too tight.",
    "proposal-mismatch": "This batch does not look like the candidates that the weights were frozen on, so the "
    "promise may not hold for it.",
    "surrogate-disagrees": "Predictions fall as the responses rise. Check that both are on the same scale.",
    "repeats-unchecked": "Without the designs' features, in the training table too, replicates cannot be seen. If one "
    "design is in both training and calibration, or calibrates many times, the bounds are too tight.",
    "no-guarantee": "These weights ignore that the designs depend on the measurements, so the sets promise nothing.",
}


def number(value: float | None) -> str:
    if value is None:
        return "–"
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e9 else f"{value:.4g}".replace("-", "−", value < 0)


def quantity(header: Fields, value: float | None) -> str:
    return f"{number(value)} {header['unit'] or ''}".strip()


def direction(header: Fields) -> int:
    return 1 if header["goal"] == "maximize" else -1


def bound_field(header: Fields) -> str:
    return "lower_bound" if direction(header) > 0 else "upper_bound"


def verdict(header: Fields) -> str:
    return " ".join(answer.verdict(header) for answer in Question(header).answers).strip()


def promises(header: Fields) -> dict[str, str]:
    """Each under its title. Not every certificate has its guarantee in parts."""
    parts = header.get("promises") or {"promise": header["guarantee"]}
    return {f"The {name}.": text[0].upper() + text[1:] for name, text in parts.items()}


def warnings(header: Fields) -> list[str]:
    missing = header["provenance"].get("responses", {}).get("missing")
    failed = [f"Calibration responses that are missing, and count as failed assays: {missing:,}."] if missing else []
    return [_WARNINGS[code] for code in header["warnings"]] + failed


def which_to_order(results: Iterable[Fields]) -> str | None:
    """Said where the selected set leaves out certified candidates, which otherwise looks like a mistake."""
    if not (left_out := sum(row["certified"] and not row.get("selected", True) for row in results)):
        return None
    return (
        f"Certified but not selected: {left_out:,}. The two are separate tests, and selection asks more of a candidate "
        "that few measured designs resemble. To hold the false discovery rate, order the selected set as it is."
    )


def candidate_table(header: Fields, results: Iterable[Fields], most: int) -> Cells:
    """The best `most`: by bound, and then those without one by prediction."""
    sign = direction(header)
    field = bound_field(header)
    threshold = header["threshold"]
    unit = f" ({header['unit']})" if header["unit"] else ""
    best = heapq.nlargest(
        most, results, lambda row: (-math.inf if row[field] is None else sign * row[field], sign * row["mu"])
    )

    largest = max(abs(value) for row in best for value in (row["mu"], row[field]) if value is not None)
    decimals = max(0, 3 - math.floor(math.log10(largest or 1)))

    def figure(value: float | None, plus: str = "") -> str:
        """With the same decimals all the way down a column."""
        return (
            number(value)
            if value is None or not 1e-4 < largest < 1e9
            else f"{value:{plus},.{decimals}f}".replace("-", "−")
        )

    def cells(row: Fields) -> list[str]:
        margin = None if threshold is None or row[field] is None else sign * (row[field] - threshold)
        decision = "certified" if row["certified"] else "–" if threshold is None else "not certified"
        return [
            row["id"],
            figure(row["mu"]),
            figure(row[field]),
            figure(margin, "+"),
            decision + (", selected" if row.get("selected") else ""),
            *([_intervals(row["intervals"])] if "intervals" in row else []),
            _REASONS.get(row["reason"], ""),
        ]

    titles = ["Id", f"Prediction{unit}", field.replace("_", " ").capitalize(), "Margin", "Decision"]
    return [*titles, *([] if "study" in header else ["Confidence set"]), "Reason"], [cells(row) for row in best]


def tradeoff_table(points: Sequence[Fields]) -> Cells:
    return ["λ", "Mean prediction", "Median width", "Unbounded", "Certified"], [
        [
            number(point["inverse_temperature"]),
            number(point["mean_prediction"]),
            "unbounded" if point["median_width"] is None else number(point["median_width"]),
            f"{point['unbounded_share']:.0%}",
            "–" if point["certified_share"] is None else f"{point['certified_share']:.0%}",
        ]
        for point in points
    ]


def explain(header: Fields, facts: Fields) -> list[str]:
    """Sentences on the commonest cause of a candidate not being certified, and on what would change it."""
    thin = "The calibration set is the cause: too few of its rows resemble the candidates to bound them."
    if "study" not in header:
        thin = "The measurements are the cause: too few resemble these designs. Lower λ, or measure more."
    causes = {
        "misses-threshold": "The threshold is the cause: the candidates have bounds, but the bounds fall short of it.",
        "too-little-calibration": thin,
        "too-many-missing-responses": "The calibration set is the cause: too many of its assays failed or were never "
        "reported. Measure those rows again, and send them as corrections.",
        "below-detection-limit": "The assay is the cause: the bounds lie past its detection limit.",
        "outside-support": "The candidates lie outside everything that the study has seen. Check their columns' units.",
        "above-ceiling": "The measured designs that rank with these too often missed the threshold.",
        "empty-set": "No trial value conforms. Use a finer or wider grid.",
    }
    sentences = [causes[facts["cause"]]] if facts["cause"] else []
    if facts["calibration_rows_needed"] and facts["calibration_rows_needed"] > facts["calibration_rows"]:
        sentences.append(
            f"It would take roughly {facts['calibration_rows_needed']:,} calibration rows like the present "
            f"{facts['calibration_rows']:,} to bound nine in ten of the candidates, or fewer if they are "
            "chosen to resemble them."
        )
    if facts["best_bound"] is not None and not header["summary"]["certified"]:
        # Rounded towards the easier side, so that the figure quoted really would certify one.
        sign = direction(header)
        step = 10.0 ** (math.floor(math.log10(abs(facts["best_bound"]) or 1)) - 3)
        passing = sign * math.floor(sign * facts["best_bound"] / step) * step
        sentences.append(f"A threshold of {quantity(header, passing)} would certify the best one.")
    return sentences


def _intervals(intervals: Sequence[Sequence[float | None]]) -> str:
    ends = (("−∞" if low is None else number(low), "∞" if high is None else number(high)) for low, high in intervals)
    return "; ".join(f"{low} to {high}" for low, high in ends) or "empty"
