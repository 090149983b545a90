from itertools import product

import numpy as np
import pandas as pd
import pytest

from tests.statistics import literal
from tests.support import refused, unique
from tiltcert.conformal import ridge
from tiltcert.conformal.feedback import Rule

FEATURES = list("abcde")
LIBRARY = pd.DataFrame(product([-1, 1], repeat=5), columns=FEATURES).assign(id=[f"{row:05b}" for row in range(32)])
GRID = {"start": -8, "stop": 8, "step": 0.5}


def problem(client, sign=1, library=LIBRARY, seed=0):
    rng = np.random.default_rng(seed)
    rows = rng.integers(32, size=40)
    responses = LIBRARY[FEATURES].to_numpy()[rows] @ [1, 0.5, -0.5, 0.2, 0] + rng.normal(0, 0.3, 40)
    made = client.create_design_problem(
        "y", FEATURES, 1.0, name=unique("problem"), goal="maximize" if sign > 0 else "minimize"
    )
    client.put_library(made, library)
    client.put_measurements(made, pd.DataFrame({"id": LIBRARY["id"].to_numpy()[rows], "y": sign * responses}))
    return made, rows, responses


def test_sets_over_http_equal_literal_refits(client):
    prior = np.linspace(1, 3, 32)
    made, rows, responses = problem(client, library=LIBRARY.assign(prior=prior))
    certificate = client.intervals(made, 0.7, ["11000", "00111"], alpha=0.2, grid=GRID)
    terms, rule = ridge.expand(LIBRARY[FEATURES].to_numpy(float), 2), Rule(0.7, 0.2, "feedback", "both")
    for result in certificate["results"]:
        design = int(result["id"], 2)
        assert result["mu"] == pytest.approx(terms[design] @ literal.ridge(terms[rows], responses, 1))
        for trial in np.arange(-8, 8.1, 0.5):
            kept = literal.keeps(terms, prior, rows, responses, design, trial, 1, rule)
            assert any(low <= trial <= high for low, high in result["intervals"]) == kept


def test_proposals_are_certificates_like_any_other(client):
    (made, _, _), steps = problem(client), []
    certificate = client.propose(made, 0.5, 30, threshold=0.5, side="lower", progress=lambda *step: steps.append(step))
    rows = certificate["results"]
    assert steps[0] == (0, len({row["id"] for row in rows}))
    assert client.propose(made, 0.5, 30, seed=certificate["seed"], threshold=0.5, side="lower")["results"] == rows
    for row in rows:
        assert (row["upper_bound"], row["certified"]) == (None, row["reason"] is None)
        assert (row["reason"] in (None, "above-ceiling")) == ((row["lower_bound"] or 0) >= 0.5)
    assert [event["action"] for event in client.items("audit", study=made)][-1] == "certificate-issued"

    client.add_outcomes(certificate, [{"id": row["id"], "y": row["mu"]} for row in rows])
    assert client.evaluation(certificate)["levels"][0]["coverage"] == 1
    client.put_measurements(made, [{"id": "00000", "y": 1}])
    assert (client.status(certificate)["status"], client.certificate(certificate)) == ("superseded", certificate)


def test_a_design_is_not_certified_beyond_what_was_measured(client):
    rng, made = np.random.default_rng(0), client.create_design_problem("y", ["x"], 1, degree=1)
    x = np.append(rng.random(299), 30)
    client.put_library(made, pd.DataFrame({"id": range(300), "x": x}))
    client.put_measurements(made, pd.DataFrame({"id": range(200), "y": x[:200] + rng.normal(0, 0.01, 200)}))
    (far,) = client.intervals(made, 0, ["299"], threshold=1.5, side="lower")["results"]
    assert (far["lower_bound"] > 1.5, far["certified"], far["reason"]) == (True, False, "above-ceiling")


def test_minimising_mirrors_maximising(client):
    up = client.propose(problem(client)[0], 0.5, 12, seed=1, threshold=0.5, side="lower")["results"]
    down = client.propose(problem(client, -1)[0], 0.5, 12, seed=1, threshold=-0.5, side="upper")["results"]
    assert any(row["certified"] for row in up)
    assert [(row["id"], row["lower_bound"], row["certified"]) for row in up] == [
        (row["id"], row["upper_bound"] and -row["upper_bound"], row["certified"]) for row in down
    ]


def test_a_set_is_never_cut_off_by_the_grid(client):
    made = problem(client)[0]
    (wide,) = client.intervals(made, 0, ["11011"])["results"]
    narrow = {"start": wide["mu"] - 0.1, "stop": wide["mu"] + 0.1, "step": 0.05}
    (result,) = client.intervals(made, 0, ["11011"], grid=narrow, threshold=0)["results"]
    assert (result["intervals"], result["certified"]) == ([[None, None]], False)
    (result,) = client.intervals(made, 0, ["11011"], grid={"start": 50, "stop": 60, "step": 1}, threshold=0)["results"]
    assert (result["intervals"], result["certified"], result["reason"]) == ([], False, "empty-set")


def test_bolder_proposals_predict_more_and_are_bounded_less(client):
    timid, bold = client.tradeoff(problem(client)[0], [0, 1e4], 40, threshold=0)["results"]
    assert timid["mean_prediction"] < 0.3 < 1.5 < bold["mean_prediction"]
    assert timid["unbounded_share"] == 0 < timid["median_width"] < 3
    assert (bold["unbounded_share"], bold["median_width"], bold["certified_share"]) == (1, None, 0)


def test_bad_requests_name_their_cause(client):
    made = problem(client)[0]
    with refused("invalid-table", "Row 1", "library"):
        client.put_measurements(made, [{"id": "0", "y": 1}])
    with refused("invalid-table", "'<5'"):
        client.put_measurements(made, [{"id": "00000", "y": "<5"}])
    with refused("invalid-table", "prior"):
        client.put_library(made, LIBRARY.assign(prior=0))
    with refused("invalid-request", "'7'"):
        client.intervals(made, 1, ["7"])
    with refused("invalid-request", "lower bound"):
        client.propose(made, 1, 1, threshold=0, side="upper")
    with refused("invalid-request", "last digit"):
        client.propose(made, 1e50, 1)
    with refused("too-large", "A step above"):
        client.propose(made, 1, 1, grid={"start": 0, "stop": 1, "step": 1e-9})
    with refused("too-large", "degree 1"):
        client.create_design_problem("y", [f"x{column}" for column in range(200)], 1)
    with refused("missing-table"):
        client.propose(client.create_design_problem("y", ["a"], 1), 1, 1)


def test_work_that_is_out_of_reach_is_refused_with_the_size_that_would_do(client):
    rng, made = np.random.default_rng(0), client.create_design_problem("y", ["x"], 1, degree=1)
    client.put_library(made, pd.DataFrame({"id": range(20_000), "x": rng.normal(size=20_000)}))
    client.put_measurements(made, pd.DataFrame({"id": range(3000), "y": rng.normal(size=3000)}))
    with refused("too-large", "designs would do"):
        client.propose(made, 1, 10_000)
