import numpy as np
import pandas as pd
import pytest

from tests.support import Lab, refused


@pytest.fixture
def server(sqlite_server):
    return sqlite_server


def replicated(lab, frame, times, prefix):
    rows = pd.concat([frame] * times, ignore_index=True)
    noisy = rows[lab.response] + lab.rng.normal(0, 0.1, len(rows))
    return rows.assign(**{"id": [f"{prefix}{row}" for row in range(len(rows))], lab.response: noisy})


def run(client, lab, **inputs):
    tables = {"calibration": lab.calibration, "candidates": lab.candidates, "features": ["a", "b"]}
    return client.run_study(response=lab.response, threshold=50, **tables | inputs)


def test_a_training_design_does_not_calibrate_and_another_does_once(client):
    lab = Lab()
    training = lab.draw(400, "t")
    # A model that knows its training designs by heart.
    memorised = replicated(lab, training.assign(mu=training[lab.response]), 3, "m")
    lab.calibration = pd.concat([replicated(lab, lab.calibration, 2, "h"), memorised])
    certificate = run(client, lab, training=training)
    assert certificate["provenance"]["repeats"] == {"checked": "all", "left_out": 1500}
    assert certificate["warnings"] == []
    bounds = pd.DataFrame(certificate["results"])["lower_bound"]
    assert (~(lab.candidates[lab.response] < bounds)).mean() > 0.85


def test_replicates_scattered_so_that_none_remains_are_refused(client):
    lab = Lab()
    with refused("overlapping-splits", "Only 0 of the 300", "replicates together"):
        run(client, lab, training=replicated(lab, lab.calibration, 2, "t"))


def test_a_library_that_holds_the_history_does_not_let_scattered_replicates_vouch_for_its_new_designs(client):
    lab = Lab(candidates=900)
    library = pd.concat([lab.candidates, lab.calibration])
    with refused("overlapping-splits", "Only 0 of the 300"):
        run(client, lab, training=replicated(lab, lab.calibration, 2, "t"), candidates=library)


def test_conditions_that_are_themselves_candidates_keep_every_run(client):
    lab = Lab(candidates=12)
    lab.calibration = replicated(lab, lab.candidates, 30, "h")
    certificate = run(client, lab, training=replicated(lab, lab.candidates, 30, "t"))
    assert certificate["provenance"]["repeats"] == {"checked": "all", "left_out": 0}
    assert certificate["summary"]["certified"] > 3


@pytest.mark.parametrize(("features", "checked"), [([], "none"), (["a", "b"], "within-calibration")])
def test_a_certificate_says_when_repeats_could_not_be_seen(client, features, checked):
    certificate = run(client, Lab(), features=features, training=[{"id": "t1"}])
    assert (certificate["provenance"]["repeats"]["checked"], certificate["warnings"]) == (
        checked,
        ["repeats-unchecked"],
    )


def test_no_bound_exceeds_what_was_measured_but_under_the_papers_methods(client):
    bounds = {}
    for method in ("auto", "uniform"):
        lab = Lab(calibration=1500, candidates=600)
        lab.candidates = lab.draw(600, "c")
        lab.calibration[lab.response] = np.minimum(lab.calibration[lab.response], 65)
        bounds[method] = pd.DataFrame(client.certify(lab.calibrated(client, method), 66)["results"])
    assert bounds["auto"]["lower_bound"].max() <= 65 < 66 < bounds["uniform"]["lower_bound"].max()
    capped = bounds["auto"].query("p_value < 0.1")
    assert set(capped["reason"]) == {"above-ceiling"}
