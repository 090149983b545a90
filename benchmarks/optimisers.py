"""Real optimisers on landscapes where every sequence was measured, so that any proposal has an answer."""

from functools import cache

import numpy as np

from benchmarks import datasets


class Landscape:
    def __init__(self, name):
        self.features, self.responses = datasets.arrays(name)
        if name == "gb1":
            self.sequences = self.features.reshape(-1, 4, 20).argmax(axis=2)
            self.noise = np.zeros(len(self.responses))
        else:
            self.sequences = self.features.astype(int)
            self.noise = datasets.frame("poelwijk")[name.removeprefix("poelwijk-") + "_noise_sd"].to_numpy()
        self.letters = self.sequences.max() + 1
        self._place = self.letters ** np.arange(self.sequences.shape[1])
        self._row = np.full(self.letters ** self.sequences.shape[1], -1)
        self._row[self.sequences @ self._place] = np.arange(len(self.sequences))

    def measure(self, rows, rng):
        return self.responses[rows] + self.noise[rows] * rng.standard_normal(len(rows))

    def rows_of(self, sequences, fallback):
        """A few GB1 variants were not measured; a move to one of them stays where it was."""
        rows = self._row[sequences @ self._place]
        return np.where(rows < 0, fallback, rows)

    def mutate(self, rows, rng):
        sequences, each = self.sequences[rows], np.arange(len(rows))
        site = rng.integers(sequences.shape[1], size=len(rows))
        sequences[each, site] = (sequences[each, site] + rng.integers(1, self.letters, len(rows))) % self.letters
        return self.rows_of(sequences, rows)


landscape = cache(Landscape)


def hill_climb(land, predict, rows, rng, *, steps):
    """Each start tries one mutation a step, and keeps it if the prediction rises."""
    for _ in range(steps):
        moves = land.mutate(rows, rng)
        rows = np.where(predict(moves) > predict(rows), moves, rows)
    return rows


def genetic(land, predict, rows, rng, *, generations):
    """Tournaments of two, uniform crossover, and a mutation in half of the children."""
    for _ in range(generations):
        fitness = predict(rows)
        rivals = rng.integers(len(rows), size=(2, 2, len(rows)))
        mother, father = rows[np.where(fitness[rivals[0]] > fitness[rivals[1]], *rivals)]
        inherited = rng.random(land.sequences[mother].shape) < 0.5
        rows = land.rows_of(np.where(inherited, land.sequences[mother], land.sequences[father]), mother)
        rows = np.where(rng.random(len(rows)) < 0.5, land.mutate(rows, rng), rows)
    return rows
