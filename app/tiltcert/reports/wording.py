"""A certificate in plain words, for the report, the terminal and a notebook alike."""

from tiltcert.answers.answer import Fields
from tiltcert.answers.plate import THIN
from tiltcert.answers.question import Question

_WARNINGS = {
    "calibration-reused": "Some calibration responses were known before these weights were frozen. If they "
    "steered the model, the optimiser or the settings, the bounds are too tight.",
    "proposal-mismatch": "This batch does not look like the candidates that the weights were frozen on, so the "
    "promise may not hold for it.",
    "surrogate-disagrees": "Predictions fall as the responses rise. Check that both are on the same scale.",
    "repeats-unchecked": "Without the designs' features, in the training table too, replicates cannot be seen. If one "
    "design is in both training and calibration, or calibrates many times, the bounds are too tight.",
    "part-of-the-order": "The request held only some of the designs that were chosen from the frozen candidates. The "
    "promise is for all of those, so ask again without a shortlist before you order.",
    THIN: "Few measured designs are like the plate's, so its floor is low whatever its true hits. A pilot would tell.",
    "no-guarantee": "These weights ignore that the designs depend on the measurements, so the sets promise nothing.",
}


def headline(header: Fields) -> str:
    """What to make, and what is promised of it."""
    return Question(header).leading.headline(header)


def asides(header: Fields) -> list[str]:
    """What else was found."""
    verdicts = (answer.verdict(header) for answer in Question(header).answers)
    return [verdict for verdict in verdicts if verdict and verdict != headline(header)]


def has_found(header: Fields) -> bool:
    """Whether anything is promised of the order."""
    return Question(header).leading.has_found(header)


def needs_advice(header: Fields) -> bool:
    return not has_found(header) or THIN in header["warnings"]


def promises(header: Fields) -> dict[str, str]:
    """Each under its title, with the order's first. Not every certificate has its guarantee in parts."""
    parts = header.get("promises") or {"promise": header["guarantee"]}
    leading = Question(header).leading.name
    names = sorted(parts, key=lambda name: name != leading)
    return {f"The {name}.": parts[name][0].upper() + parts[name][1:] for name in names}


def warnings(header: Fields) -> list[str]:
    missing = header["provenance"].get("responses", {}).get("missing")
    failed = [f"Calibration responses that are missing, and count as failed assays: {missing:,}."] if missing else []
    return [_WARNINGS[code] for code in header["warnings"]] + failed


def conversions(header: Fields) -> list[str]:
    return [
        f"{each['response']} is −log₁₀ of {each['column']}, which was given in {each['unit']}, as mol/L; "
        "< and > were turned round."
        for each in header.get("conversions", ())
    ]


def outcomes(header: Fields, evaluation: Fields) -> list[str]:
    """How each promise fared, with the order's first."""
    return list(filter(None, (answer.outcome(header, evaluation) for answer in reversed(Question(header).answers))))
