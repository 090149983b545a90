"""What a study's certificate promises, in plain words."""

from functools import lru_cache


@lru_cache(maxsize=256)
def guarantee(goal: str, method: str, alpha: float, fdr: float | None) -> str:
    reach, miss = ("at least", "below") if goal == "maximize" else ("at most", "above")
    condition = {
        "supplied": "exactly so if the supplied weights are the true density ratio",
        "uniform": "but only if candidates are drawn as the calibration designs were",
        "fixed": "exactly so if the optimiser samples at the stated temperature",
    }.get(method, "approximately, since the weights are estimated")
    bounds = (
        f"Bounds: on average over candidates from this proposal, the measured response is {reach} its bound with "
        f"probability {100 * (1 - alpha):.10g}% or more, {condition}; that is no promise about one given candidate, "
        "all of them at once, the certified or bounded ones alone, or the noise-free objective."
    )
    if method == "auto":
        bounds = (
            f"Bounds: a candidate measures {reach} its bound about {100 * (1 - alpha):.10g}% of the time or more, "
            f"among the best ranked too, and on average at most {100 * alpha:.10g}% of a certified list misses the "
            "threshold, where an empty list counts as no misses. That is measured on benchmarks and not proved, and is "
            "no promise about one given candidate or one given list."
        )
    if fdr is None:
        return bounds
    return (
        f"{bounds} Selection: of the candidates selected from the whole batch, the expected share that measure "
        f"{miss} the threshold is at most {100 * fdr:.10g}%, {condition}; a part of that set has no "
        "such promise."
    )
