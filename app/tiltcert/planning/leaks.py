"""Columns that give the response away. A model of those looks perfect, and is useless for a design not yet made."""

from collections.abc import Mapping

import numpy as np

from tiltcert.numerics.arrays import Floats

# On fewer rows a real feature could match by chance.
_FEWEST_ROWS = 15
# As shares of the response's variance: how far a replicate may stray from it, and how far a copy may.
_REPLICATE_ERROR = 0.7
_COPY_ERROR = 0.03


def copies_of(response: Floats, columns: Mapping[str, Floats]) -> list[str]:
    """Replicates on its own scale that reproduce it, alone or as their mean, and any column that ranks as it."""
    errors = {name: _relative_error(response, values) for name, values in columns.items()}
    replicates = [name for name, error in errors.items() if error < _REPLICATE_ERROR]
    if replicates:
        mean = np.ma.masked_invalid([columns[name] for name in replicates]).mean(axis=0).filled(np.nan)
        if min(_relative_error(response, mean), *errors.values()) < _COPY_ERROR:
            return replicates
    return [name for name, values in columns.items() if _levels_in_step(response, values) >= _FEWEST_ROWS]


def classes_of(response: Floats, columns: Mapping[str, Floats]) -> list[str]:
    """Those that only say on which side of a cut the response lies, as `active` does."""
    return [name for name, values in columns.items() if _levels_in_step(response, values) == 2]


def _relative_error(response: Floats, values: Floats) -> float:
    both = ~np.isnan(response + values)
    if both.sum() < _FEWEST_ROWS or not response[both].var():
        return np.inf
    return float(np.square(values[both] - response[both]).mean() / response[both].var())


def _levels_in_step(response: Floats, values: Floats) -> int:
    """How many values the column takes, if it is a monotone function of the response, and otherwise 0."""
    both = ~np.isnan(response + values)
    order = np.argsort(response[both])
    rises = np.diff(response[both][order]) > 0
    steps = np.diff(values[both][order])
    is_monotone = not steps[~rises].any() and ((steps >= 0).all() or (steps <= 0).all())
    # A value that only a row or two have may lie at one end by chance.
    counts = np.unique(values[both], return_counts=True)[1]
    is_by_chance = len(counts) == 2 and counts.min() < _FEWEST_ROWS / 3
    return len(counts) if is_monotone and both.sum() >= _FEWEST_ROWS and not is_by_chance else 0
