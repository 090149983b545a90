"""The report's plots. Each draws a bounded number of points, so that a report's size does not grow with its batch."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, PercentFormatter

from tiltcert.answers.answer import Fields
from tiltcert.answers.bounds import best_first
from tiltcert.numerics.arrays import Flags, Floats, Integers
from tiltcert.reports.figures import ACCENT, FAINT, GOOD, INK, PLAIN, plot


@dataclass(frozen=True)
class History:
    """The calibration rows, in the response's own direction. Weights sum to 1."""

    mu: Floats
    responses: Floats  # infinite for a failed assay
    weights: Floats
    gibbs_weights: Floats | None


@plot
def bounds(axes: Axes, header: Fields, mu: Floats, bound: Floats, certified: Flags) -> None:
    order = best_first(header["goal"], mu, bound)
    rank = _spread(len(order), 300)
    mu = mu[order[rank]]
    bound = bound[order[rank]]
    certified = certified[order[rank]]
    axes.plot(rank + 1, mu, ".", color=FAINT, markersize=5, label="Prediction")
    for rows, colour, label in (
        (certified, GOOD, "Bound, certified"),
        (~certified & ~np.isnan(bound), PLAIN, "Bound, not certified"),
    ):
        if rows.any():
            axes.plot(rank[rows] + 1, bound[rows], ".", color=colour, markersize=5, label=label)
    _threshold(axes, header)
    axes.xaxis.set_major_locator(MaxNLocator(5, integer=True, min_n_ticks=1))
    axes.set(xlabel="Candidates, best first", ylabel=_response(header))


@plot
def plate(axes: Axes, header: Fields, wells: Sequence[int], expected: Sequence[float | None]) -> None:
    axes.plot([0, wells[-1]], [0, wells[-1]], color=FAINT, linewidth=1, label="Every well a hit")
    if any(hits is not None for hits in expected):
        axes.plot(wells, np.array(expected, float), color=GOOD, label="Expected hits")
    else:
        axes.text(0.05, 0.9, "Too few measured designs for an estimate", color=PLAIN, transform=axes.transAxes)
    if (asked := header.get("plate")) and asked["wells"]:
        label = f"Floor: {asked['hits_at_least']:,} of {asked['wells']:,}"
        axes.plot(asked["wells"], asked["hits_at_least"], "D", color=ACCENT, label=label)
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_locator(MaxNLocator(6, integer=True))
    axes.set(xlabel="Wells, filled best first", ylabel="Hits")


@plot
def calibration(axes: Axes, header: Fields, history: History) -> None:
    measured = np.flatnonzero(np.isfinite(history.responses))
    by_weight = measured[np.argsort(history.weights[measured])]
    rows = np.union1d(by_weight[_spread(len(by_weight), 500)], by_weight[-150:])
    size = 3 + 60 * history.weights[rows] / max(history.weights.max(), 8 / len(history.weights))
    axes.scatter(
        history.mu[rows],
        history.responses[rows],
        size,
        color=GOOD,
        alpha=0.4,
        linewidths=0,
        label="Row, by weight",
    )
    ends = [history.mu.min(), history.mu.max()]
    axes.plot(ends, ends, color=INK, linewidth=1, label="Perfect prediction")
    _threshold(axes, header)
    axes.set(xlabel=f"Predicted {_response(header)}", ylabel="Measured")


@plot
def overlap(axes: Axes, header: Fields, history: History, mu: Floats) -> None:
    mu = mu[~np.isnan(mu)]
    points = np.linspace(
        min(mu.min(initial=np.inf), history.mu.min()), max(mu.max(initial=-np.inf), history.mu.max()), 200
    )

    def curve(values: Floats, weights: Floats | None, label: str, colour: str, style: str = "-") -> None:
        order = np.argsort(values)
        share = np.append(0, np.cumsum(np.full(len(values), 1 / len(values)) if weights is None else weights[order]))
        axes.plot(points, share[values[order].searchsorted(points, "right")], style, color=colour, label=label)

    if len(mu):
        curve(mu, None, "Candidates", INK)
    curve(history.mu, None, "History, unweighted", FAINT)
    curve(history.mu, history.weights, "History, weights in use", GOOD)
    if history.gibbs_weights is not None:
        curve(history.mu, history.gibbs_weights, "History, pure Gibbs tilt", ACCENT, ":")
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.set(xlabel=f"Predicted {_response(header)}", ylabel="Share at or below")


@plot
def coverage(axes: Axes, levels: Sequence[Fields]) -> None:
    nominal = [1 - level["alpha"] for level in levels]
    observed = [level["coverage"] for level in levels]
    low, high = np.transpose([level["coverage_interval"] for level in levels])
    axes.plot(nominal, observed, "o-", color=GOOD, markersize=4, label="Observed")
    if len(levels) > 1:
        axes.fill_between(nominal, low, high, color=GOOD, alpha=0.15, linewidth=0, label="95% interval")
    else:
        axes.vlines(nominal, low, high, color=GOOD, label="95% interval")
    axes.plot([min(0.5, *nominal), 1], [min(0.5, *nominal), 1], color=INK, linewidth=1, label="Promised")
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(PercentFormatter(1, decimals=0))
    axes.set(xlabel="Nominal coverage, 1 − α", ylabel="Coverage")


@plot
def sets(
    axes: Axes,
    header: Fields,
    mu: Floats,
    bound: Floats,
    intervals: Sequence[Sequence[Sequence[float | None]]],
) -> None:
    rows = best_first(header["goal"], mu, bound)[:60]
    pieces = np.array([[rank, *ends] for rank, row in enumerate(rows, 1) for ends in intervals[row]], float).reshape(
        -1, 3
    )
    seen = np.concatenate([pieces[:, 1:].ravel(), mu[rows], np.array([header["threshold"]], float)])
    margin = 0.15 * (np.nanmax(seen) - np.nanmin(seen)) or 1
    low = np.nanmin(seen) - margin
    high = np.nanmax(seen) + margin
    ends = np.where(np.isnan(pieces[:, 1:]), [low, high], pieces[:, 1:])
    axes.vlines(
        pieces[:, 0],
        ends[:, 0],
        ends[:, 1],
        color=GOOD,
        alpha=0.55,
        linewidth=min(6, 160 / len(rows)),
        label="Confidence set",
    )
    axes.plot(np.arange(len(rows)) + 1, mu[rows], ".", color=INK, label="Prediction")
    _threshold(axes, header)
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
    axes.set(xlabel="Designs, best first", ylabel=_response(header), ylim=(low, high))


@plot
def tradeoff(axes: Axes, header: Fields, points: Sequence[Fields]) -> None:
    value, mean, width = (
        np.array([point[name] for point in points], float)
        for name in ("inverse_temperature", "mean_prediction", "median_width")
    )
    order = np.argsort(value)
    axes.plot(value[order], mean[order], "o-", color=GOOD, markersize=4, label="Mean prediction")
    axes.plot(value[order], width[order], "s--", color=ACCENT, markersize=4, label="Median width")
    axes.set(xlabel="λ, how boldly designs are drawn", ylabel=_response(header))


def _spread(rows: int, most: int) -> Integers:
    return np.linspace(0, rows - 1, min(rows, most)).round().astype(np.int64)


def _threshold(axes: Axes, header: Fields) -> None:
    if header["threshold"] is not None:
        axes.axhline(header["threshold"], color=ACCENT, linestyle="--", linewidth=1, label="Threshold")


def _response(header: Fields) -> str:
    return str(header["response"]) + (f" ({header['unit']})" if header["unit"] else "")
