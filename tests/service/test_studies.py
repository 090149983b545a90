import io
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from sklearn.feature_selection import VarianceThreshold
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVR

from tests.inputs.model_zoo import dumped, fitted, table, zoo
from tests.support import Lab, refused, study_of_scores, unique
from tiltcert import TiltcertError


def actions(client, study):
    return [event["details"].get("code", event["action"]) for event in client.items("audit", study=study)]


def test_a_study_goes_from_open_to_calibrated_and_every_step_is_in_the_trail(client):
    lab = Lab()
    study = lab.open(client)
    with refused("split-unconfirmed"):
        client.freeze(study)
    with refused("responses-before-freeze"):
        client.add_responses(study, lab.calibration)
    with refused("responses-before-freeze", "Row 1"):
        client.put_table(study, "calibration", lab.calibration)
    with refused("responses-before-freeze"):
        client.seal(study)

    planned = client.freeze(study, held_out=True, dry_run=True)
    assert (planned["state"], client.study(study)["weights"]) == ("open", None)
    assert client.freeze(study, held_out=True)["weights"] == planned["weights"]
    assert [level["alpha"] for level in planned["weights"]["outlook"]] == [0.05, 0.1, 0.2]
    with refused("weights-frozen"):
        client.freeze(study, method="uniform", held_out=True)
    with refused("weights-frozen"):
        client.put_table(study, "candidates", lab.designs(lab.candidates[1:]))

    first_plate = client.add_responses(study, lab.calibration[:96])
    assert (first_plate["state"], first_plate["responses"]["missing"]) == ("frozen", 204)
    with refused("not-calibrated", "204"):
        client.certify(study, 50)
    with refused("response-already-recorded", "'h3'"):
        client.add_responses(study, [{"id": "h3", lab.response: 123.456}, {"id": "h200", lab.response: 1}])
    assert client.add_responses(study, lab.calibration[90:])["state"] == "calibrated"

    certificate = client.certify(study["name"], 50)
    assert client.certificate(certificate) == certificate
    assert 1 - certificate["summary"]["unbounded"] / 80 == planned["weights"]["outlook"][1]["bounded_share"]
    assert actions(client, study) == [
        *("study-created", "calibration-uploaded", "candidates-uploaded", "split-unconfirmed"),
        *["responses-before-freeze"] * 3,
        *["weights-frozen"] * 3,
        *("responses-recorded", "response-already-recorded", "responses-recorded", "certificate-issued"),
    ]
    assert "123.456" not in str(list(client.items("audit", study=study)))


def test_a_script_can_be_run_again_from_the_top_and_changes_nothing(client):
    lab, name = Lab(), unique("study")
    study = lab.calibrated(client, "auto", name=name)
    before = actions(client, study)
    lab.calibration = lab.calibration.sample(frac=1, random_state=0)
    assert client.seal(lab.calibrated(client, "auto", name=name)) == client.study(study)
    assert actions(client, study) == before
    with refused("name-taken", "goal"):
        lab.open(client, name=name, goal="minimize")


@pytest.mark.parametrize(
    "method", ["auto", "pooled", "validation", "ess", "grid", "fixed", "classifier", "uniform", "supplied"]
)
def test_every_method_gives_the_same_weights_in_any_row_order(sqlite_server, method):
    def digest(seed):
        lab = Lab()
        study = client.create_study(lab.response, features=["a", "b"])
        tables = {
            "calibration": lab.calibration,
            "candidates": lab.candidates,
            "validation": lab.draw(50, "v"),
            "support": lab.draw(90, "s"),
        }
        for role, frame in tables.items():
            client.put_table(
                study, role, lab.designs(frame).assign(log_weight=frame["a"] / 2).sample(frac=1, random_state=seed)
            )
        weights = client.freeze(study, method=method, held_out=True, temperature=20 if method == "fixed" else None)[
            "weights"
        ]
        client.add_responses(study, lab.calibration)
        certificate = client.certify(study, 50, fdr=0.1)
        assert 20 < certificate["summary"]["certified"] < 60
        return weights, sorted((row["id"], row["lower_bound"], row["selected"]) for row in certificate["results"])

    with sqlite_server.client() as client:
        assert digest(0) == digest(1)


def test_of_two_freezes_that_race_one_wins_and_no_response_slips_in_first(server, client):
    def attempt(request):
        try:
            return request()
        except TiltcertError as error:
            return error.code

    for _ in range(10):
        lab = Lab()
        study = lab.open(client)
        requests = [
            lambda: client.freeze(study, method="pooled", held_out=True),  # noqa: B023
            lambda: client.freeze(study, method="validation", held_out=True),  # noqa: B023
            lambda: client.put_table(study, "calibration", lab.designs(lab.calibration[:200])),  # noqa: B023
            *[lambda: client.add_responses(study, lab.calibration[:9])] * 4,  # noqa: B023
        ]
        with ThreadPoolExecutor(len(requests)) as pool:
            outcomes = list(pool.map(attempt, requests))
        (winner,) = (outcome for outcome in outcomes[:2] if outcome != "weights-frozen")
        assert client.study(study)["weights"] == winner["weights"]
        assert winner["tables"]["calibration"]["rows"] == (300 if outcomes[2] == "weights-frozen" else 200)
        stored = [event["action"] for event in client.items("audit", study=study) if event["action"] != "refused"]
        assert stored[stored.index("weights-frozen") :] in (
            ["weights-frozen"],
            ["weights-frozen", "responses-recorded"],
        )
        assert "responses-recorded" not in stored[: stored.index("weights-frozen")]


def test_responses_that_the_service_holds_cannot_calibrate_again_unnoticed(client):
    lab = Lab()
    client.add_outcomes(client.certify(lab.calibrated(client), 50), lab.candidates)
    for rows in (lab.calibration, lab.candidates):
        lab.calibration = rows
        again = lab.open(client, features=["b", "a"])
        with refused("calibration-reused"):
            client.freeze(again, held_out=True)
    client.freeze(again, method="uniform", held_out=True, reuse_calibration=True)
    assert client.certify(client.add_responses(again, lab.calibration), 50)["warnings"] == ["calibration-reused"]


def test_a_batch_from_another_proposal_is_refused(client):
    lab = Lab()
    study, other = lab.calibrated(client), lab.draw(60, "n", shift=2)
    assert client.certify(study, 50, lab.draw(60, "n", shift=0.5), fdr=0.1)["warnings"] == []
    with refused("proposal-mismatch"):
        client.certify(study, 50, other)
    assert actions(client, study)[-1] == "proposal-mismatch"
    assert client.certify(study, 50, other, allow_drift=True)["warnings"] == ["proposal-mismatch"]


def test_a_column_in_the_wrong_unit_is_not_certified(client):
    study = Lab().calibrated(client, "auto")
    rows = [{"a": 1, "b": 0.5, "mu": 61}, {"a": 1, "b": 500, "mu": 61}, {"a": 1, "b": 0.5, "mu": 6100}]
    assert [row["reason"] for row in client.certify(study, 50, rows)["results"]] == [
        None,
        "outside-support",
        "outside-support",
    ]


def test_responses_on_the_opposite_scale_earn_a_warning(client):
    lab = Lab()
    lab.calibration[lab.response] *= -1
    assert client.certify(lab.calibrated(client), 0)["warnings"] == ["surrogate-disagrees"]


def test_sigma_is_in_every_table_or_in_none(client):
    lab = Lab()
    lab.calibration["sigma"] = 2.0
    with refused("invalid-table", "candidates", "sigma"):
        lab.frozen(client)
    lab.candidates["sigma"] = 2.0
    with refused("invalid-table", "sigma"):
        client.certify(lab.calibrated(client), 50, [{"a": 0, "b": 0, "mu": 1}])
    with refused("invalid-table", "sigma"):
        client.certify(Lab().calibrated(client), 50, [{"a": 0, "b": 0, "mu": 1, "sigma": 0.01}])


@pytest.mark.parametrize("goal", ["maximize", "minimize"])
def test_a_plate_with_limits_replicates_and_controls(client, goal):
    sign, worse, better = (1, "<", ">") if goal == "maximize" else (-1, ">", "<")
    study = study_of_scores(client, range(19), sent=slice(18, None), goal=goal)
    cells = [f"{worse}{100 - sign * 5}"] * 3 + [f"{better} 100", "n.d.", "low signal"] + ["100"] * 12
    lines = ["Well;Signal", *(f"h{row};{cell}" for row, cell in enumerate(cells)), "h6;102", "h6;98", "blank;0,0"]
    plate, options = "\n".join(lines).encode(), {}
    for name, value in {
        "id_column": "well",
        "column": "signal",
        "no_value": ["Low signal"],
        "unknown_ids": "ignore",
        "replicates": "mean",
    }.items():
        with refused("invalid-table", f"{name}="):
            client.add_responses(study, plate, **options)
        options[name] = value
    assert client.add_responses(study, plate, **options)["responses"] == {
        "expected": 19,
        "received": 17,
        "missing": 2,
        "censored": 4,
    }

    client.add_responses(study, [{"id": "h4", study["response"]: 100}])
    client.seal(study)
    with refused("response-already-recorded"):
        client.add_responses(study, [{"id": "h5", study["response"]: 100}])
    # One failed assay, then four scores of 5 at the limit: the 18th of 19 is 5.
    rows = client.certify(study, 100 - sign * 4, [{"mu": 100 + sign * 2}, {"mu": 100}])["results"]
    bound = "lower_bound" if goal == "maximize" else "upper_bound"
    assert [(row[bound], row["reason"]) for row in rows] == [(100 - sign * 3, None), (None, "below-detection-limit")]
    with refused("invalid-request", "detection limit"):
        client.certify(study, 100 - sign * 5, [{"mu": 100}])


def test_corrections_and_withdrawals_add_to_the_record(client, http):
    study, one = study_of_scores(client, range(1, 10)), [{"mu": 100}]
    first = client.certify(study, 80, one, idempotency_key=(key := unique()))
    corrected = client.correct(study, "h8", 70, "Transcribed wrongly.")
    assert corrected["corrections"] == [
        {"id": "h8", "previous": 91, "value": 70, "reason": "Transcribed wrongly.", "revision": 2}
    ]
    assert client.correct(study, "h8", 70, "Again.") == corrected
    assert client.add_responses(study, [{"id": "h8", study["response"]: 91}])["revision"] == 2
    assert http.get(f"/studies/{study['id']}/responses?cursor=8").json()["items"] == [
        {"id": "h8", study["response"]: 70}
    ]

    second = client.certify(study, 80, one)
    assert [each["results"][0]["lower_bound"] for each in (first, second)] == [91, 70]
    assert second["weights"] == first["weights"]
    assert [client.status(each)["status"] for each in (first, second)] == ["superseded", "current"]

    client.withdraw(study, "The assay drifted.")
    with refused("study-withdrawn"):
        client.certify(study, 80, one)
    assert client.status(second) == {"status": "withdrawn", "reason": "The assay drifted."}
    assert client.certificate(first) == client.certify(study, 80, one, idempotency_key=key) == first


def test_a_surrogate_with_text_and_missing_features(client, http):
    model, response = fitted(*zoo()["histogram-categories"]), unique()
    (calibration, responses), (candidates, _) = table("mixed", 1, 300), table("mixed", 2, 40)
    calibration = calibration.assign(**{"id": range(300), response: responses, "note": "x"})
    certificate = client.run_study(
        response=response, threshold=2, surrogate=model, calibration=calibration, candidates=candidates, held_out=True
    )
    assert [row["mu"] for row in certificate["results"]] == model.predict(candidates).tolist()
    new, _ = table("mixed", 3, 12)
    for form in (new, new.to_csv().encode(), new.to_dict("records")):
        assert [row["mu"] for row in client.certify(certificate["study"], 2, form)["results"]] == model.predict(
            new
        ).tolist()
    assert set(http.get(f"/studies/{certificate['study']}/calibration").json()["items"][0]) == {
        "id",
        "mu",
        "sigma",
        *new,
    }


def test_one_call_finds_its_study_again_even_from_another_dump_of_the_model(client):
    lab = Lab()
    training = lab.draw(100, "t")
    model = Ridge().fit(training[["a", "b"]].to_numpy(), training[lab.response])
    inputs = {
        "response": lab.response,
        "features": ["a", "b"],
        "calibration": lab.calibration,
        "candidates": lab.candidates,
        "training": training,
    }
    first = client.run_study(surrogate=model, threshold=50, **inputs)
    again = client.run_study(surrogate=dumped(model, compress=3), threshold=55, **inputs)
    assert (again["study"], again["provenance"]["split"]) == (first["study"], "checked")
    assert "refused" not in [event["action"] for event in client.items("audit", study=first["study"])]
    model.intercept_ += 1
    with refused("calibration-reused"):
        client.run_study(surrogate=model, threshold=50, **inputs)
    with refused("name-taken"):
        client.run_study(surrogate=model, threshold=50, name=first["name"], **inputs)


def test_bad_input_stores_nothing(client):
    lab = Lab()
    training = lab.draw(100, "t")
    study = lab.open(client, surrogate=client.upload_surrogate(Ridge().fit(training[["a", "b"]], training["mu"])))
    before, rows = actions(client, study), lab.designs(lab.calibration)
    rows.loc[41, "b"] = np.nan
    with refused("invalid-table") as caught:
        client.put_table(study, "calibration", rows)
    assert [caught.value.errors[0][part] for part in ("row", "id", "column")] == [42, "h41", "b"]
    with refused("missing-table", "support"):
        client.freeze(study, method="grid", held_out=True)
    with refused("invalid-surrogate"):
        client.upload_surrogate(b"id,x\n")
    assert actions(client, study) == before


def test_outcomes_are_set_against_the_promises(client, http):
    lab = Lab(candidates=200)
    certificate = client.certify(lab.calibrated(client), 55, fdr=0.2)
    rows, truth = pd.DataFrame(certificate["results"]), lab.candidates[lab.response]
    with refused("missing-table"):
        client.evaluation(certificate)
    client.add_outcomes(certificate, lab.candidates[rows["certified"]])
    partial = client.evaluation(certificate)
    assert (partial["measured_share"], partial["chosen_subset"]) == (rows["certified"].mean(), True)
    assert "not what was promised" in partial["note"]
    with refused("response-already-recorded"):
        client.add_outcomes(certificate, lab.candidates.assign(**{lab.response: 0}))

    client.add_outcomes(certificate, lab.candidates)
    whole = client.evaluation(certificate)
    (level,) = (level for level in whole["levels"] if level["alpha"] == 0.1)
    assert level["coverage"] == (~(truth < rows["lower_bound"])).mean()
    assert level["coverage_interval"][0] < level["coverage"] < level["coverage_interval"][1]
    assert level["precision"] == (truth[rows["certified"]] >= 55).mean()
    assert whole["false_share_selected"] == (truth[rows["selected"]] < 55).mean()
    as_csv = pd.read_csv(io.BytesIO(client.export(certificate, "csv")), float_precision="round_trip")
    assert as_csv.drop(columns="reason").equals(rows.drop(columns="reason"))


def test_a_correction_lifts_a_refusal_too(client):
    study = study_of_scores(client, range(1, 10), sent=slice(1, None))
    client.add_responses(study, [{"id": "h0", study["response"]: "<50"}])
    with refused("invalid-request", "detection limit"):
        client.certify(study, 10, [{"mu": 100}])
    client.correct(study, "h0", 99, "The limit was another assay's.")
    assert client.certify(study, 10, [{"mu": 100}])["results"][0]["lower_bound"] == 91


def test_one_call_does_not_seal_a_study_that_has_no_responses_yet(client):
    lab = Lab()
    inputs = {
        "response": lab.response,
        "threshold": 50,
        "features": [],
        "candidates": lab.candidates,
        "held_out": True,
        "name": unique(),
    }
    with refused("not-calibrated"):
        client.run_study(calibration=lab.calibration.assign(**{lab.response: np.nan}), **inputs)
    assert client.run_study(calibration=lab.calibration, **inputs)["provenance"]["responses"]["missing"] == 0


def test_designs_that_a_step_makes_equal_and_weighted_rows_are_no_refit(client):
    lab = Lab()
    training = lab.draw(100, "t")
    for frame in (training, lab.calibration, lab.candidates):
        frame["a"], frame["b"] = frame["a"].round(), frame["b"] / 100
    model = make_pipeline(VarianceThreshold(0.1), StandardScaler(), SVR())
    model.fit(training[["a", "b"]], training[lab.response], standardscaler__sample_weight=np.full(100, 3))
    study = lab.open(client, surrogate=client.upload_surrogate(model))
    client.put_table(study, "training", training)
    assert client.freeze(study, method="uniform")["state"] == "frozen"
