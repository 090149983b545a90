"""Seeded runs of a benchmark, and Markdown tables of them for the docs."""

import argparse

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from threadpoolctl import threadpool_limits


def runs_of(description, settings, trials, *, seeds):
    """What the command line asks for, as one frame. `trials(setting, seed)` gives rows of figures."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--seeds", type=int, default=seeds)
    parser.add_argument("--first-seed", type=int, default=2000)
    parser.add_argument("--only", default="", help="settings whose name holds this")
    parser.add_argument("--jobs", type=int, default=2)
    parser.add_argument("--out", help="a CSV file for every run's figures")
    options = parser.parse_args()
    chosen = range(options.first_seed, options.first_seed + options.seeds)
    names = [name for name in settings if options.only in name]
    runs = pd.concat(Parallel(options.jobs)(delayed(run)(trials, name, chosen) for name in names), ignore_index=True)
    if options.out:
        runs.to_csv(options.out, index=False)
    return runs


def run(trials, setting, seeds):
    with threadpool_limits(1):
        return pd.DataFrame({"setting": setting, "seed": seed} | row for seed in seeds for row in trials(setting, seed))


def over_settings(runs, figure):
    """Each setting counts the same."""
    return runs.groupby("setting")[figure].mean().mean()


def worst(runs, figures, which):
    """The mean, with its standard error, of the setting and figure whose mean is `which`: min or max."""
    samples = [of_setting[figure] for _, of_setting in runs.groupby("setting") for figure in figures]
    return with_error(which(samples, key=pd.Series.mean))


def print_table(header, rows):
    for row in [header, ["---"] * len(header), *rows]:
        print("| " + " | ".join(map(str, row)) + " |")
    print(flush=True)


def mean_and_error(values):
    values = np.asarray(values, float)
    values = values[~np.isnan(values)]
    if len(values) < 2:
        return (values[0] if len(values) else np.nan), np.nan
    return values.mean(), values.std(ddof=1) / np.sqrt(len(values))


def with_error(values, digits=3):
    mean, error = mean_and_error(values)
    if np.isnan(mean):
        return "–"
    return f"{mean:.{digits}f}" + ("" if np.isnan(error) else f" ± {error:.{digits}f}")
