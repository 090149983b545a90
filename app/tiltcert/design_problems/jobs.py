"""Long work on a design problem. A job is checked when it is made, and reports its progress as it runs."""

import secrets
from collections.abc import Generator, Iterator
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import msgspec
import numpy as np

from tiltcert import __version__
from tiltcert.certificates.certificate import RULE, Certificate
from tiltcert.certificates.issuing import Caller, Draft, earlier_answer, fingerprint, settle
from tiltcert.conformal.bounds import normalised_weights
from tiltcert.core.errors import TiltcertError
from tiltcert.design_problems.fitted import FittedProblem, widths
from tiltcert.design_problems.problem import DesignProblem
from tiltcert.numerics.arrays import Integers
from tiltcert.numerics.orientation import orient
from tiltcert.schema.design_problems import IntervalsRequest, ProposeRequest, TradeoffRequest
from tiltcert.store import Store
from tiltcert.store.entries import Entry, Record, Version, new_id
from tiltcert.store.reader import Paging

TRADEOFF = "tradeoff"
Result = TypeVar("Result", covariant=True)


@dataclass(frozen=True)
class Job(Generic[Result]):
    total: int
    steps: Generator[None, None, Result]  # yields up to `total` times


def confidence_sets(
    store: Store, problem: DesignProblem, request: ProposeRequest | IntervalsRequest, caller: Caller
) -> Job[Certificate[Any]]:
    fitted = FittedProblem(store, problem, request)
    seed = None
    fitted.require_resolvable(request.inverse_temperature)
    if isinstance(request, ProposeRequest):
        seed = secrets.randbits(32) if request.seed is None else request.seed
        designs = fitted.campaign.draw(request.inverse_temperature, request.count, np.random.default_rng(seed))
    else:
        designs = fitted.rows_of([str(id) for id in request.ids])
    distinct = len(np.unique(designs))
    fitted.require_within_reach(distinct, "designs")
    return Job(distinct, _issue(store, fitted, request, designs, seed, caller))


def _issue(
    store: Store,
    fitted: FittedProblem,
    request: ProposeRequest | IntervalsRequest,
    designs: Integers,
    seed: int | None,
    caller: Caller,
) -> Generator[None, None, Certificate[Any]]:
    problem = fitted.problem
    settings = fitted.problem.settings
    asked = fingerprint(problem.id, request.model_dump())
    if first := earlier_answer(store, caller, asked):
        return first
    columns = yield from fitted.results(designs, request.inverse_temperature)
    fields = {
        "design_problem": problem.id,
        **settings.model_dump(include={"name", "response", "unit", "goal"}),
        **request.model_dump(exclude={"ids", "count", "seed"}),
        "seed": seed,
        "guarantee": _guarantee(request),
        "warnings": [] if request.shift == "feedback" or not request.inverse_temperature else ["no-guarantee"],
        "provenance": {
            "problem_version": problem.version,
            **{str(part): table.blob for part, table in problem.tables.items()},
            **settings.model_dump(include={"penalty", "degree"}),
            "rule": RULE,
            "version": __version__,
            "request": asked,
        },
        "summary": {
            "candidates": len(designs),
            "certified": sum(columns["certified"]),
            "unbounded": int(np.isinf(widths(columns, request.side)).sum()),
        },
    }
    store.signer.reload()
    draft = Draft(store, caller, problem.stamp, fields, columns)
    if certificate := settle(store, caller, draft, *store.trail.submit([draft.entry]).result()):
        return certificate
    raise TiltcertError("unavailable", "The tables or the signing key changed meanwhile. Send the request again.")


def _guarantee(request: ProposeRequest | IntervalsRequest) -> str:
    if request.shift != "feedback" and request.inverse_temperature:
        return f"None: shift {request.shift!r} ignores that the designs depend on the data. It is for comparison only."
    return (
        f"If the measured designs were drawn by the library's prior, and a design is drawn at this λ, its measured "
        f"response lies in its set with probability {100 * (1 - request.alpha):.10g}% or more, on average over both "
        f"draws and up to the grid's step. On average at most {100 * request.alpha:.10g}% of a certified list misses "
        "the threshold, where an empty list counts as no misses; that part is measured on benchmarks and not proved. "
        "Neither is a promise about one given design."
    )


def tradeoff(store: Store, problem: DesignProblem, request: TradeoffRequest, actor: str) -> Job[dict[str, Any]]:
    fitted = FittedProblem(store, problem, request)
    rng = np.random.default_rng(request.seed)
    fitted.require_resolvable(max(request.inverse_temperatures))
    draws = [fitted.campaign.draw(value, request.draws, rng) for value in request.inverse_temperatures]
    distinct = sum(len(np.unique(designs)) for designs in draws)
    fitted.require_within_reach(distinct, "draws in all")

    def sweep() -> Generator[None, None, dict[str, Any]]:
        results = []
        mu = fitted.campaign.mu
        for value, designs in zip(request.inverse_temperatures, draws, strict=True):
            columns = yield from fitted.results(designs, value)
            width = widths(columns, request.side)
            median = float(np.median(width))
            results.append(
                {
                    "inverse_temperature": value,
                    "mean_prediction": orient(problem.settings.goal, float(normalised_weights(value * mu) @ mu)),
                    "median_width": median if np.isfinite(median) else None,
                    "unbounded_share": float(np.isinf(width).mean()),
                    "certified_share": None if request.threshold is None else float(np.mean(columns["certified"])),
                }
            )
        swept = {
            "problem_version": problem.version,
            **request.model_dump(exclude={"inverse_temperatures"}),
            "results": results,
        }
        record = Record(Version(TRADEOFF, new_id("tr"), 1), msgspec.json.encode(swept))
        store.trail.append(Entry("tradeoff-swept", actor, problem.id, request.model_dump(), record))
        return swept

    return Job(distinct, sweep())


def sweeps(store: Store, problem: DesignProblem, before: int | None = None) -> Iterator[dict[str, Any]]:
    """Those on this version's tables, newest first. `before` is a place in the trail."""
    while rows := store.read.latest(TRADEOFF, Paging(cursor=before, study=problem.id, newest_first=True)):
        swept = (msgspec.json.decode(row.document) for row in rows)
        yield from (sweep for sweep in swept if sweep["problem_version"] == problem.version)
        before = rows[-1].cursor


def finish(steps: Generator[None, None, Result]) -> Result:
    try:
        while True:
            next(steps)
    except StopIteration as done:
        return done.value  # type: ignore[no-any-return]
