import io
import shlex

import numpy as np
import pandas as pd
import pytest
from sklearn.feature_extraction import DictVectorizer
from sklearn.linear_model import Ridge

from tests.operations.test_proof import opened, verify
from tests.statistics.test_floor import fisher_floor
from tests.support import Lab, binomial_slack, command, refused, unique
from tiltcert.follow_up.lookup import look_up
from tiltcert.follow_up.replay import replay


@pytest.fixture
def server(sqlite_server):
    return sqlite_server


def order(client, certificate):
    return pd.read_csv(io.BytesIO(client.export(certificate, "order")))


def assert_proved(server, client, *certificates):
    with opened(server.home) as store:
        for certificate in certificates:
            verify({"pem": client.public_key()}, certificate)
            assert replay(look_up(store, certificate["id"])) == len(certificate["results"])


@pytest.mark.parametrize(("goal", "sign"), [("maximize", 1), ("minimize", -1)])
def test_a_plate_is_the_best_predicted_with_fishers_floor(server, client, goal, sign):
    lab = Lab(candidates=200)
    lab.calibration.loc[::9, lab.response] = np.nan
    study = client.seal(lab.calibrated(client, "uniform", goal=goal))
    certificate = client.certify(study, 52, wells=60, idempotency_key=(key := unique()))
    best = lab.candidates.iloc[np.argsort(-sign * lab.candidates["mu"])]
    peers = lab.calibration[sign * lab.calibration["mu"] > sign * best["mu"].iloc[60]]
    hits = (sign * peers[lab.response] >= sign * 52).sum()
    assert certificate.plate == {
        "wells": 60,
        "hits_at_least": fisher_floor(len(peers), hits, 60, 0.1),
        "hits_expected": pytest.approx(60 * hits / len(peers)),
        "vouched_for": 60,
    }
    assert order(client, certificate)["id"].tolist() == certificate.order()["id"].tolist() == best["id"][:60].tolist()
    assert client.certify(study, 52, wells=60, idempotency_key=key) == certificate
    with refused("idempotency-key-reused"):
        client.certify(study, 52, wells=61, idempotency_key=key)

    for id in peers["id"][:8]:
        client.correct(study, id, None, "Contaminated.")
    assert client.certify(study, 52, wells=60).plate["hits_at_least"] < certificate.plate["hits_at_least"]
    assert_proved(server, client, certificate)


def test_hits_gives_the_smallest_plate_that_is_sure_of_them_or_none(server, client):
    study = Lab(calibration=1000, candidates=200).calibrated(client, "auto")
    found, none = (client.certify(study, 55, hits=hits) for hits in (20, 190))
    assert 20 <= found.plate["hits_at_least"] <= found.plate["wells"] < 40
    assert client.certify(study, 55, wells=found.plate["wells"]).plate == found.plate
    assert (none.plate["wells"], len(order(client, none))) == (0, 0)
    assert_proved(server, client, found, none)
    for options in ({"wells": 9, "hits": 2}, {"wells": 9, "fdr": 0.1}, {"wells": 0}):
        with refused("invalid-request"):
            client.certify(study, 55, **options)


def test_a_repeated_design_takes_one_well_and_a_shortlist_cannot_change_the_plate(server, client):
    lab = Lab()
    lab.candidates = pd.concat([lab.candidates] * 3).assign(id=range(240))
    study = lab.calibrated(client, "auto")
    whole = client.certify(study, 55, wells=24)
    assert whole.order()["mu"].nunique() == 24
    assert client.certify(study, 55, wells=999).plate["wells"] == 80
    without_ids = client.certify(study, 55, lab.candidates[::-1].drop(columns="id"), wells=24)
    assert (without_ids.order()["mu"].tolist(), without_ids.warnings) == (whole.order()["mu"].tolist(), [])
    shortlist = client.certify(study, 55, lab.candidates.nlargest(9, "mu"), wells=24)
    assert (shortlist.plate, shortlist.warnings) == (whole.plate, ["part-of-the-order"])
    with refused("invalid-request", "shortlist"):
        client.certify(study, 55, lab.draw(8, "n", 0.5), wells=4)
    assert_proved(server, client, without_ids, shortlist, client.certify(study, 55, lab.draw(60, "n", 0.5), wells=9))


def test_the_order_is_the_selected_or_else_the_certified(client):
    study = Lab().calibrated(client)
    for options, chosen in (({"fdr": 0.2}, "selected"), ({}, "certified")):
        certificate = client.certify(study, 55, **options)
        rows, listed = certificate.to_frame(), order(client, certificate)
        assert 5 < len(listed) < 80
        assert set(listed["id"]) == set(rows["id"][rows[chosen]])
        assert listed["mu" if options else "lower_bound"].is_monotonic_decreasing


def test_outcomes_say_whether_the_floor_was_reached(client):
    lab = Lab()
    study = lab.calibrated(client)
    for sign, reached in ((1, True), (-1, False)):
        certificate = client.certify(study, 55, wells=24)
        made = lab.candidates.set_index("id").loc[certificate.order()["id"], [lab.response]] * sign
        client.add_outcomes(certificate, made[:1])
        assert client.evaluation(certificate)["floor_reached"] is None
        client.add_outcomes(certificate, made)
        evaluation = client.evaluation(certificate)
        assert (evaluation["floor_reached"], evaluation["plate_hits"]) == (reached, (made[lab.response] >= 55).sum())


@pytest.mark.parametrize("features", [["a", "b"], []])
def test_a_pilot_is_drawn_from_the_pool_and_answers_exactly_for_the_rest_of_it(server, client, features):
    lab = Lab(candidates=500)
    if features:
        lab.candidates = pd.concat([lab.candidates] * 2).assign(id=[f"c{row}" for row in range(1000)])
    inputs = {"response": lab.response, "features": features}
    study = client.draw_pilot(candidates=lab.candidates, **inputs)
    assert client.draw_pilot(candidates=lab.candidates[::-1], **inputs)["id"] == study["id"]
    drawn = lab.candidates[lab.candidates["id"].isin([row["id"] for row in client.rows(study, "calibration")])]
    pool = set(lab.candidates["mu"].drop_duplicates().nlargest(120))
    assert (len(drawn), len(set(drawn["mu"]) & pool)) == (24, 24)

    client.add_responses(study, drawn)
    certificate = client.certify(study, 63, wells=96)
    rows = certificate.to_frame()
    assert certificate.plate["hits_at_least"] == fisher_floor(24, (drawn[lab.response] >= 63).sum(), 96, 0.1) > 40
    assert set(certificate.order()["mu"]) == pool - set(drawn["mu"])
    assert not set(rows["mu"]) & set(drawn["mu"])
    assert (rows["lower_bound"].notna() == rows["mu"].isin(pool)).all()
    selected = client.certify(study, 55, fdr=0.2)
    assert selected.summary["selected"] == 96
    new = client.certify(study, 55, [{"id": "new", "a": 1, "b": 0, "mu": certificate.order()["mu"][0]}])
    assert new.results[0]["reason"] == "outside-support"
    assert_proved(server, client, certificate, selected, new)


def test_a_pilot_that_cannot_be_drawn_says_why(client):
    lab = Lab(candidates=20)
    with refused("invalid-request", "leave none"):
        client.draw_pilot(candidates=lab.candidates, response=lab.response, features=[])
    with refused("invalid-request", "its own calibration"):
        client.freeze(lab.open(client), method="pilot", pilot=5, among=9)
    with refused("invalid-request", "needs both"):
        client.freeze(lab.open(client), method="pilot", pilot=5)


def test_a_poor_floor_leads_to_a_pilot_whose_command_gives_an_order_with_the_users_columns(server, tmp_path):
    lab = Lab(calibration=40)
    candidates = lab.draw(2000, "c", 1.5).assign(note="=1+1")
    lab.calibration.to_csv(tmp_path / "calibration.csv", index=False)
    lab.designs(candidates).to_csv(tmp_path / "CANDIDATES", index=False)
    here = {"cwd": tmp_path, "url": server.url, "api_key": server.key}
    tables = ["--calibration=calibration.csv", "--candidates=CANDIDATES", "--features=a,b", "--held-out"]
    poor = command("certify", *tables, "--response", lab.response, "--threshold=80", "--wells=96", expect=3, **here)
    (advised,) = (line for line in poor.stdout.splitlines() if line.startswith("  tiltcert pilot"))
    arguments = shlex.split(advised)[1:]

    assert "Measure these 24" in command(*arguments, **here).stdout
    drawn = pd.read_csv(tmp_path / "pilot.csv")
    drawn[lab.response] = candidates.set_index("id")[lab.response][drawn["id"]].to_numpy()
    drawn.to_csv(tmp_path / "pilot.csv", index=False)
    assert "--responses" in command(*arguments, expect=2, **here).stderr
    measured = ["--responses=pilot.csv", "--threshold=80"]
    assert "overwritten" in command(*arguments, *measured, expect=2, **here).stderr
    assert command(*arguments, *measured, "--order=order.csv", **here).stdout.startswith("Make these 96: at least")
    written = pd.read_csv(tmp_path / "order.csv")
    assert (len(written), list(written)[:5], written["note"][0]) == (96, ["id", "a", "b", "note", "mu"], "'=1+1")
    assert written["a"].tolist() == pytest.approx(candidates.set_index("id")["a"][written["id"]].tolist())


def test_on_deeper_mutants_the_history_promises_nothing_and_a_pilot_shows_the_truth(client, data):
    variants = pd.read_csv(data / "avgfp.csv.gz").rename(columns={"variant": "id", "score": (response := unique())})
    mutations = variants["id"].str.split(",")
    encoded = DictVectorizer().fit_transform([dict.fromkeys(row, 1) for row in mutations])
    variants["count"] = mutations.map(len)
    shallow = variants[variants["count"] <= 2].sample(frac=1, random_state=0)
    training, threshold = shallow[2000:], shallow[response].quantile(0.95)
    variants["mu"] = Ridge().fit(encoded[training.index], training[response]).predict(encoded)
    inputs = {"response": response, "design": "id", "candidates": variants[variants["count"] > 2]}

    calibration = variants.loc[shallow.index[:2000]]
    from_history = client.run_study(calibration=calibration, held_out=True, threshold=threshold, wells=96, **inputs)
    truth = variants.set_index("id")[response]
    assert (from_history.order()["mu"] >= threshold).all()
    assert (truth[from_history.order()["id"]] >= threshold).sum() < 40
    assert from_history.plate["hits_at_least"] == 0
    assert client.advice(from_history)["pilot"]["pilot"] == 24

    study = client.add_responses(client.draw_pilot(**inputs), variants, unknown_ids="ignore")
    from_pilot = client.certify(study, threshold, wells=96)
    hits = (truth[from_pilot.order()["id"]] >= threshold).sum()
    assert from_pilot.plate["hits_expected"] == pytest.approx(hits, abs=96 * binomial_slack(hits / 96, 24))
