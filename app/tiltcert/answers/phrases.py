"""Words and figures that the answers share."""

from typing import Any

from scipy.special import betaincinv

from tiltcert.answers.answer import Fields
from tiltcert.numerics.arrays import Flags
from tiltcert.schema.vocabulary import Method


def percent(share: float) -> str:
    return f"{100 * share:.10g}%"


def are(count: int) -> str:
    return "are" if count > 1 else "is"


def target(header: Fields) -> str:
    """What makes a design a hit, such as "yield of at least 60 %"."""
    if targets := header.get("targets"):
        return " and ".join(_criterion(each["response"], each["at_least"], each["at_most"], None) for each in targets)
    if header["threshold"] is None and header["goal"] == "minimize":
        return f"{header['response']} false"
    at_least, at_most = (header["threshold"], None) if header["goal"] == "maximize" else (None, header["threshold"])
    return _criterion(header["response"], at_least, at_most, header["unit"])


def _criterion(response: str, at_least: float | None, at_most: float | None, unit: str | None) -> str:
    if at_least is not None and at_most is not None:
        return f"{response} from {at_least:.10g} to {at_most:.10g}"
    if at_least is None and at_most is None:
        return f"{response} true"
    limit = f"at least {at_least:.10g}" if at_least is not None else f"at most {at_most:.10g}"
    return f"{response} of {limit} {unit or ''}".strip()


def condition(method: Method) -> str:
    """How exactly a promise holds under these weights."""
    return {
        "supplied": "exactly so if the supplied weights are the true density ratio",
        "pilot": "exactly so, provided that a design measures alike on the pilot's plate and on the next",
        "uniform": "but only if candidates are drawn as the calibration designs were",
        "fixed": "exactly so if the optimiser samples at the stated temperature",
    }.get(method, "approximately, since the weights are estimated")


def share(name: str, successes: Flags) -> dict[str, Any]:
    """The share of `successes` under `name`, with its 95% Clopper-Pearson interval. Both are None without trials."""
    count = int(successes.sum())
    trials = len(successes)
    if not trials:
        return {name: None, f"{name}_interval": None}
    low = betaincinv(count, trials - count + 1, 0.025) if count else 0.0
    high = betaincinv(count + 1, trials - count, 0.975) if count < trials else 1.0
    return {name: count / trials, f"{name}_interval": [float(low), float(high)]}


def missed(things: str, evaluation: Fields) -> str:
    """A sentence on the share of the certified, or of the selected, that missed."""
    if (false_share := evaluation[f"false_share_{things}"]) is None:
        return ""
    low, high = evaluation[f"false_share_{things}_interval"]
    return f"Of the {things} that were measured, {false_share:.0%} missed ({low:.0%} to {high:.0%})."


def share_types(name: str) -> dict[str, Any]:
    """Of what `share` gives."""
    return {name: float | None, f"{name}_interval": list[float] | None}
