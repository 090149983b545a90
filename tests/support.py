"""What several test files share."""

import os
import subprocess
import sys
import uuid
from contextlib import contextmanager

import numpy as np
import pandas as pd
import pytest

from tiltcert import TiltcertError


def require(condition, why):
    """Skips for want of a tool or data set. In CI that is a failure: nothing may go untested there."""
    if not condition:
        (pytest.fail if os.environ.get("TILTCERT_TEST_EVERYTHING") else pytest.skip)(why)


@contextmanager
def refused(code, *words):
    with pytest.raises(TiltcertError) as caught:
        yield caught
    assert caught.value.code == code, caught.value
    for word in words:
        assert word in caught.value.detail, caught.value


def unique(prefix="y"):
    return f"{prefix}-{uuid.uuid4().hex[:10]}"


def study_of_scores(client, scores, *, log_weights=None, sent=None, goal="maximize", **settings):
    """A study without features whose calibration rows have μ = 100 and these scores."""
    sign, response = 1 if goal == "maximize" else -1, unique()
    study = client.create_study(response, features=[], goal=goal, **settings)
    rows = [{"id": f"h{row}", "mu": 100} for row in range(len(scores))]
    if log_weights is not None:
        rows = [row | {"log_weight": weight} for row, weight in zip(rows, log_weights, strict=True)]
    client.put_table(study, "calibration", rows)
    client.freeze(study, method="uniform" if log_weights is None else "supplied", held_out=True)
    responses = [{"id": row["id"], response: 100 - sign * score} for row, score in zip(rows, scores, strict=True)]
    return client.add_responses(study, responses if sent is None else responses[sent])


class Lab:
    """A small simulated campaign whose tables carry their own `mu`. Its response has a name of its own."""

    def __init__(self, seed=0, calibration=300, candidates=80):
        self.rng, self.response = np.random.default_rng(seed), unique()
        self.calibration, self.candidates = self.draw(calibration, "h"), self.draw(candidates, "c", shift=0.5)

    def draw(self, count, prefix, shift=0.0):
        a, b = self.rng.normal(shift, 1, count), self.rng.normal(0, 1, count)
        mu = 50 + 10 * a + 2 * b
        ids = [f"{prefix}{row}" for row in range(count)]
        return pd.DataFrame({"id": ids, "a": a, "b": b, "mu": mu, self.response: mu + self.rng.normal(-1, 3, count)})

    def designs(self, frame):
        return frame.drop(columns=self.response)

    def open(self, client, **settings):
        study = client.create_study(self.response, **{"features": ["a", "b"], "name": unique("study")} | settings)
        client.put_table(study, "calibration", self.designs(self.calibration))
        client.put_table(study, "candidates", self.designs(self.candidates))
        return study

    def frozen(self, client, method="pooled", **settings):
        return client.freeze(self.open(client, **settings), method=method, held_out=True)

    def calibrated(self, client, method="pooled", **settings):
        return client.add_responses(self.frozen(client, method, **settings), self.calibration)


def command(*arguments, expect=0, cwd=None, **settings):
    """Runs `tiltcert` with only these TILTCERT_ settings."""
    environment = {name: value for name, value in os.environ.items() if not name.startswith("TILTCERT_")}
    environment |= {f"TILTCERT_{name.upper()}": str(value) for name, value in settings.items() if value}
    program = [sys.executable, "-m", "tiltcert", *map(str, arguments)]
    done = subprocess.run(program, env=environment, cwd=cwd, capture_output=True, text=True, timeout=600)
    assert done.returncode == expect, done.stdout + done.stderr
    assert "Traceback" not in done.stderr, done.stderr
    return done


def binomial_slack(rate, trials):
    """Three standard errors."""
    return 3 * np.sqrt(rate * (1 - rate) / trials)
