"""The public data sets, from the folder that TILTCERT_DATA names."""

import os
import sys
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd

POELWIJK_SITES = [f"x{site}" for site in range(1, 14)]


@cache
def frame(name):
    folder = os.environ.get("TILTCERT_DATA") or sys.exit("Set TILTCERT_DATA: see docs/validity.md.")
    return pd.read_csv(Path(folder) / f"{name}.csv.gz", dtype={"genotype": str}, keep_default_na=False, na_values=[""])


@cache
def arrays(name):
    """Features (n, d) and responses (n,)."""
    if name.startswith("poelwijk"):
        table = frame("poelwijk")
        return table[POELWIJK_SITES].to_numpy(float), table[name.removeprefix("poelwijk-")].to_numpy()
    values = frame(name).iloc[:, 1:].to_numpy(float)
    return np.ascontiguousarray(values[:, :-1]), values[:, -1]


def gibbs_sample(energy, size, rng):
    """Indices drawn without replacement in proportion to exp(energy), by the Gumbel trick."""
    return np.argsort(-(energy + rng.gumbel(size=len(energy))))[:size]
