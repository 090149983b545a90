"""Advice names what blocks the candidates that could pass, and works when it is followed."""

import numpy as np
import pytest

from tests.support import Lab


@pytest.fixture
def server(sqlite_server):
    return sqlite_server


def test_missing_assays_are_to_be_repeated(client):
    lab = Lab()
    measured = lab.calibration.set_index("id")[lab.response].copy()
    lab.calibration.loc[::7, lab.response] = np.nan
    study = client.seal(lab.calibrated(client, "uniform"))
    advice = client.advice(client.certify(study, 55))
    assert (advice["cause"], advice["remedy"]) == ("too-many-missing-responses", "repeat-assays")
    assert advice["assays_to_repeat"] == measured.index[::7].tolist()
    for id in advice["assays_to_repeat"]:
        client.correct(study, id, measured[id], "Repeated.")
    assert client.certify(study, 55)["summary"]["certified"] > 0


def test_no_rows_are_asked_for_when_no_prediction_reaches_the_threshold(client):
    advice = client.advice(client.certify(Lab(calibration=30).calibrated(client, "auto"), 200))
    assert (advice["cause"], advice["remedy"]) == ("misses-threshold", "other-candidates")
    assert (advice["calibration_rows_needed"], advice["pilot"]) == (None, None)


def test_missing_bounds_are_the_cause_even_where_most_rows_miss_the_threshold(client):
    lab = Lab(calibration=60)
    lab.candidates = lab.draw(400, "c", shift=1.5)
    certificate = client.certify(lab.calibrated(client, "auto"), 72)
    advice = client.advice(certificate)
    assert (lab.candidates["mu"] < 72).mean() > 0.5
    assert (advice["cause"], advice["remedy"]) == ("too-little-calibration", "pilot")
    assert "α" not in " ".join(advice["explanation"])

    size = advice["pilot"]["pilot"]
    pilot = client.draw_pilot(
        candidates=lab.designs(lab.candidates), features=["a", "b"], response=lab.response, pilot=size
    )
    client.calibrate(pilot, [lab.candidates], unknown_ids="ignore")
    assert client.certify(pilot, 72, wells=96).plate["hits_at_least"] > 24


def test_outcomes_state_coverage_as_counts(client):
    lab = Lab()
    certificate = client.certify(lab.calibrated(client, "uniform"), 55)
    client.add_outcomes(certificate, lab.candidates)
    covered = (lab.candidates[lab.response] >= certificate.to_frame()["lower_bound"]).sum()
    assert f"{covered} of 80 met their bound; 90% was promised" in client.export(certificate, "html").decode()
