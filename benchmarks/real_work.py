"""What labs really do: score a whole library, go to deeper mutants or later compounds, and measure in replicate."""

from dataclasses import dataclass
from functools import cache, partial

import numpy as np
from sklearn.feature_extraction import DictVectorizer

from benchmarks import datasets
from benchmarks.scenarios import SURROGATES, campaign_of

# Replicates differ by this share of the response's SD.
ASSAY_NOISE = 0.15


@dataclass
class Work:
    """Rows of one data set: those measured so far, which may repeat, and those that could be made."""

    data: str
    history: np.ndarray
    history_responses: np.ndarray
    library: np.ndarray
    library_responses: np.ndarray


@cache
def responses(data):
    column = {"avgfp": "score", "chembl217_ki": "pchembl_value", "chembl259_ki": "pchembl_value"}.get(data)
    return datasets.frame(data)[column].to_numpy() if column else datasets.arrays(data)[1]


@cache
def mutation_counts(data):
    if data == "gb1":
        return np.array([sum(map(str.__ne__, letters, "VDGV")) for letters in datasets.frame("gb1")["id"]])
    return datasets.frame("avgfp")["variant"].str.count(",").to_numpy() + 1


def whole_library(data, measured, library, rng):
    return np.split(rng.permutation(len(responses(data)))[: measured + library], [measured])


def deeper_mutants(data, measured, library, rng):
    shallow = mutation_counts(data) <= 2
    return rng.permutation(np.flatnonzero(shallow))[:measured], rng.permutation(np.flatnonzero(~shallow))[:library]


def later_compounds(data, _rng):
    earlier = (datasets.frame(data)["split"] == "train").to_numpy()
    return np.flatnonzero(earlier), np.flatnonzero(~earlier)


def _work(data, choose, sizes, seed, replicates=1):
    rng = np.random.default_rng(seed)
    history, library = choose(data, *sizes, rng)
    history = np.repeat(history, replicates)
    truth = responses(data)
    noise = ASSAY_NOISE * truth.std() if replicates > 1 else 0
    measured = [truth[rows] + noise * rng.standard_normal(len(rows)) for rows in (history, library)]
    return Work(data, history, measured[0], library, measured[1])


def works():
    """Name → function of a seed."""
    libraries = [
        ("gb1", 150, 1000),
        ("gb1", 1000, 6000),
        ("gb1", 2000, 20_000),
        ("superconductivity", 300, 3000),
        ("superconductivity", 1500, 6000),
        ("aqsoldb", 300, 3000),
        ("aqsoldb", 1500, 6000),
    ]
    return {
        **{
            f"library: {data}, {measured:,} and {library:,}": partial(_work, data, whole_library, (measured, library))
            for data, measured, library in libraries
        },
        **{f"deeper: {data}": partial(_work, data, deeper_mutants, (1500, 3000)) for data in ("gb1", "avgfp")},
        **{f"later: {data}": partial(_work, data, later_compounds, ()) for data in ("chembl217_ki", "chembl259_ki")},
        **{
            f"replicates: {data}, {times} times": partial(_work, data, whole_library, (800, 3000), replicates=times)
            for data, times in (("aqsoldb", 3), ("gb1", 3), ("superconductivity", 10))
        },
    }


def settings():
    """Name → function of a seed, for a lab that brings its own model."""
    return {
        f"{name}, {model}": partial(split_and_fit, work, model)
        for name, work in works().items()
        for model in ("ridge", "trees")
    }


def split_and_fit(work_of, surrogate, seed):
    """Rows are split 65/10/25 at random, so replicates are scattered."""
    work = work_of(seed)
    rows = len(work.history)
    parts = np.split(np.random.default_rng([seed, 2]).permutation(rows), [round(0.65 * rows), round(0.75 * rows)])
    x = _features(work.data, np.concatenate([work.history, work.library]))
    measured = work.history_responses
    model = SURROGATES[surrogate]().fit(x[parts[0]], measured[parts[0]])
    library = rows + np.arange(len(work.library))
    return campaign_of(model, x, [*parts, library], measured[parts[0]], measured[parts[2]], work.library_responses)


def _features(data, rows):
    """As a lab would write them itself: the mutated positions, or a folded fingerprint."""
    if data == "avgfp":
        variants = datasets.frame(data)["variant"].iloc[rows].str.split(",")
        return DictVectorizer(sparse=False).fit_transform([{each[1:-1]: 1 for each in row} for row in variants])
    return _fingerprints_of(data)[rows] if data.startswith("chembl") else datasets.arrays(data)[0][rows]


@cache
def _fingerprints_of(data):
    return fingerprints(datasets.frame(data)["canonical_smiles"])


def fingerprints(smiles):
    from rdkit import Chem
    from rdkit.Chem import rdFingerprintGenerator

    morgan = rdFingerprintGenerator.GetMorganGenerator(radius=2, fpSize=256)
    molecules = map(Chem.MolFromSmiles, smiles)
    return np.array([morgan.GetCountFingerprintAsNumPy(molecule) for molecule in molecules], float)
