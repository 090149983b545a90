"""The Python interface, as someone in a notebook uses it."""

import inspect
import json

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import AdaBoostRegressor
from sklearn.linear_model import LogisticRegression, Ridge

from tests.support import Lab, command, refused, study_of_scores
from tiltcert import Client
from tiltcert.client import Certificate


@pytest.fixture
def server(sqlite_server):
    return sqlite_server


def inputs(lab, **others):
    tables = {"calibration": lab.calibration, "candidates": lab.candidates}
    return {"response": lab.response, "threshold": 50, "features": ["a", "b"], "held_out": True, **tables} | others


def test_a_local_client_needs_no_server_and_shares_its_studies_with_the_commands(tmp_path):
    lab = Lab()
    with Client.local(tmp_path / "home") as client:
        certificate = client.run_study(**inputs(lab))
    for name in ("calibration", "candidates"):
        getattr(lab, name)[::-1].to_csv(tmp_path / name, index=False)
    flags = ["--calibration=calibration", "--candidates=candidates", "--features=a,b", "--held-out", "--threshold=50"]
    command("certify", *flags, "--response", lab.response, "--out=c.json", cwd=tmp_path, home=tmp_path / "home")
    assert json.loads((tmp_path / "c.json").read_text())["study"] == certificate.study


def test_a_certificate_is_a_dictionary_with_attributes_a_frame_and_a_short_display(client):
    certificate = client.run_study(**inputs(Lab()))
    assert json.loads(json.dumps(certificate)) == certificate
    assert certificate.summary == certificate["summary"]
    assert certificate.to_frame()["certified"].sum() == certificate.summary["certified"] > 0
    assert f"{certificate.summary['certified']} " in repr(certificate)
    assert len(repr(certificate)) < 400
    assert not hasattr(certificate, "nothing")


def test_another_run_finds_the_same_study_however_it_is_put(client, tmp_path):
    lab = Lab()
    first = client.run_study(**inputs(lab))
    shuffled = lab.candidates.sample(frac=1, random_state=0)
    # pandas reads some numbers back one digit off.
    lab.calibration.to_csv(tmp_path / "c.csv", index=False)
    for others in (
        {"calibration": lab.calibration[::-1], "candidates": shuffled},
        {"unit": "K", "goal": "maximize", "method": "auto", "seed": 0, "id_column": "id"},
        {"calibration": tmp_path / "c.csv", "candidates": lab.candidates.to_dict("records")},
        {"calibration": lab.calibration.assign(a=np.nextafter(lab.calibration["a"], 9))},
    ):
        assert client.run_study(**inputs(lab, **others)).study == first.study
    assert client.run_study(**inputs(lab, candidates=shuffled)).to_frame()["id"].tolist() == shuffled["id"].tolist()
    with refused("calibration-reused"):
        client.run_study(**inputs(lab, candidates=shuffled.assign(mu=shuffled["mu"] + 1e-6)))


@pytest.mark.parametrize("kind", ["function", "pair", "estimator", "classifier"])
def test_a_model_that_the_service_cannot_load_predicts_on_the_clients_side(client, kind):
    lab = Lab()
    training, designs = lab.draw(200, "t"), lab.candidates[["a", "b"]]
    x, y = training[["a", "b"]], training[lab.response]
    boosted, classifier = AdaBoostRegressor(n_estimators=5).fit(x, y), LogisticRegression().fit(x, y > 50)
    model, mu = {
        "function": (lambda rows: 50 + 10 * rows["a"], 50 + 10 * designs["a"]),
        "pair": (lambda rows: (50 + 10 * rows["a"], 1 + rows["b"].abs()), 50 + 10 * designs["a"]),
        "estimator": (boosted, boosted.predict(designs)),
        "classifier": (classifier, classifier.predict_proba(designs)[:, 1]),
    }[kind]
    certificate = client.run_study(**inputs(lab, surrogate=model, features=None, training=training))
    assert certificate.to_frame()["mu"].tolist() == list(mu)
    assert (certificate.to_frame()["sigma"] > 1).all() == (kind == "pair")
    assert certificate.provenance["model_ref"].endswith("predicted by the client")


def test_a_model_that_gives_the_wrong_shape_or_is_not_fitted_is_refused(client):
    with refused("invalid-surrogate", "(300, 2)"):
        client.run_study(**inputs(Lab(), surrogate=lambda rows: rows))
    with refused("invalid-surrogate", "not fitted"):
        client.run_study(**inputs(Lab(), surrogate=Ridge()))


@pytest.mark.parametrize("number", [float("inf"), float("nan"), np.float32("-inf")])
def test_a_number_that_is_not_finite_is_refused(client, number):
    study = study_of_scores(client, range(9))
    with refused("invalid-request", "value"):
        client.correct(study, "h1", number, "A slip.")
    for candidates in (None, [{"mu": 1}]):
        with refused("invalid-request", "fdr"):
            client.certify(study, 80, candidates, fdr=number)
    with refused("invalid-request", "fdr"):
        client.run_study(**inputs(Lab(), fdr=number))
    with refused("invalid-table", "finite"):
        client.add_responses(study, pd.DataFrame({"id": ["h1"], study["response"]: [np.inf]}))
    assert client.study(study)["revision"] == 1


def test_every_public_method_says_what_it_does():
    methods = [method for kind in (Client, Certificate) for name, method in inspect.getmembers(kind) if name[0] != "_"]
    assert len(methods) > 30
    assert [method.__name__ for method in methods if not method.__doc__] == []
