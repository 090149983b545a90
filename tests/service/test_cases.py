"""Small inputs on which other conformal tools have gone wrong."""

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestRegressor
from sklearn.neighbors import KNeighborsRegressor

from tests.support import Lab, refused, study_of_scores, unique


@pytest.fixture
def server(sqlite_server):
    return sqlite_server


def results(client, study, candidates=({"mu": 100},), threshold=80, **levels):
    return client.certify(study, threshold, candidates, **levels)["results"]


@pytest.mark.parametrize(
    ("rows", "alpha", "bound"),
    [(8, 0.1, None), (9, 0.1, 91), (19, 0.05, 81), (19, 0.1, 82), (9, 0.5, 95), (100, 0.1, 9)],
)
@pytest.mark.parametrize("goal", ["maximize", "minimize"])
def test_the_rank_is_exact(client, rows, alpha, bound, goal):
    study = study_of_scores(client, range(1, rows + 1), goal=goal)
    (result,) = results(client, study, alpha=alpha, threshold=82 if goal == "maximize" else 118)
    assert result.get("lower_bound", "absent") == (bound if goal == "maximize" else "absent")
    assert result.get("upper_bound", "absent") == (bound and 200 - bound if goal == "minimize" else "absent")
    assert result["reason"] == (
        "too-little-calibration" if bound is None else "misses-threshold" if bound < 82 else None
    )


def test_each_candidate_has_its_own_size_check(client):
    study = study_of_scores(client, range(1, 20), log_weights=[0] * 19)
    both = results(client, study, [{"mu": 100, "log_weight": np.log(weight)} for weight in (2, 3)])
    assert [row["lower_bound"] for row in both] == [81, None]


def test_ties_count_in_the_p_value(client):
    (result,) = results(client, study_of_scores(client, [5] * 19), threshold=95)
    assert (result["p_value"], result["lower_bound"], result["certified"]) == (1, 95, True)


@pytest.mark.parametrize(("weights", "bound"), [([7, 1, 1], 99), ([1, 1, 7], 97)])
@pytest.mark.parametrize(("order", "scale"), [([0, 1, 2], 1), ([2, 0, 1], 1e-30), ([1, 2, 0], 3e40)])
def test_weights_stay_with_their_scores(client, weights, bound, order, scale):
    study = study_of_scores(client, np.array([1, 2, 3])[order], log_weights=np.log(scale * np.array(weights)[order]))
    assert results(client, study, [{"mu": 100, "log_weight": np.log(scale)}], alpha=0.3)[0]["lower_bound"] == bound


def test_exp_does_not_overflow(client):
    def at(offset, extra=()):
        mu, response = offset + np.linspace(-1, 1, 60), unique()
        study = client.create_study(response, features=[])
        client.put_table(study, "calibration", pd.DataFrame({"id": range(60), "mu": mu}))
        client.freeze(study, method="fixed", temperature=1, held_out=True)
        client.add_responses(study, pd.DataFrame({"id": range(60), response: mu - np.sin(np.arange(60))}))
        return results(client, study, [{"mu": offset + 0.5}, *extra], threshold=offset)

    (small,), (large, huge) = at(0), at(1000, [{"mu": 1e6}])
    assert (large["lower_bound"] - 1000, large["p_value"]) == pytest.approx((small["lower_bound"], small["p_value"]))
    assert (huge["test_atom_mass"], huge["lower_bound"]) == (1, None)


def test_an_answer_does_not_depend_on_its_batch_or_on_the_order_of_columns(client):
    lab = Lab()
    study, batch = lab.calibrated(client, "auto"), lab.designs(lab.draw(40, "n", 0.5))
    together = results(client, study, batch, threshold=50)
    assert results(client, study, batch.iloc[::-1, ::-1], threshold=50)[::-1] == [
        pytest.approx(row) for row in together
    ]
    assert results(client, study, batch.iloc[7:8].to_dict("records"), threshold=50) == [pytest.approx(together[7])]
    with refused("invalid-table", "'b'"):
        results(client, study, batch.rename(columns={"b": "c"}))


def test_the_unit_changes_no_decision(client):
    def in_units(scale):
        lab = Lab()
        for frame in (lab.calibration, lab.candidates):
            frame[["mu", lab.response]] *= scale
        return pd.DataFrame(client.certify(lab.calibrated(client, "auto"), 50 * scale)["results"])

    small, large = in_units(1), in_units(1e6)
    assert large["lower_bound"].tolist() == pytest.approx((1e6 * small["lower_bound"]).tolist(), nan_ok=True)
    assert large["certified"].tolist() == small["certified"].tolist()
    assert 10 < small["certified"].sum() < 70


@pytest.mark.parametrize("cell", ["NaN", "1e999", "true"])
def test_a_non_finite_number_is_refused_by_row_and_column(client, http, cell):
    study = study_of_scores(client, range(9))["id"]
    reply = http.post(
        "/certify", content=f'{{"study": "{study}", "threshold": 1, "candidates": [{{"mu": 1}}, {{"mu": {cell}}}]}}'
    )
    assert (reply.status_code, reply.json()["errors"][0]["row"], reply.json()["errors"][0]["column"]) == (422, 2, "mu")
    assert (
        http.post("/certify", content=f'{{"study": "{study}", "threshold": {cell}}}').json()["code"]
        == "invalid-request"
    )
    reply = http.post(f"/studies/{study}/freeze", content=f'{{"method": "fixed", "temperature": {cell}}}')
    assert reply.json()["code"] == "invalid-request"


@pytest.mark.parametrize("sigma", [0, -1])
def test_sigma_must_be_positive(client, sigma):
    with refused("invalid-table", "sigma"):
        client.put_table(client.create_study("y", features=[]), "calibration", [{"id": "a", "mu": 1, "sigma": sigma}])


def test_a_row_that_never_came_back_is_not_dropped(client):
    study = study_of_scores(client, range(1, 20), sent=slice(1, None))
    certificate = client.certify(client.seal(study), 80, [{"mu": 100}])
    assert (certificate["results"][0]["lower_bound"], certificate["provenance"]["responses"]["missing"]) == (81, 1)
    assert results(client, study, alpha=0.05)[0]["reason"] == "too-many-missing-responses"


def test_a_training_record_cannot_calibrate(client):
    study = client.create_study(unique(), features=["x"])
    client.put_table(study, "calibration", [{"id": f"v{row}", "x": row / 3, "mu": 1} for row in range(9)])
    for training in ([{"id": "v7"}], [{"id": "v7", "x": 2.3333333333}]):
        client.put_table(study, "training", training)
        with refused("overlapping-splits", "'v7'"):
            client.freeze(study, method="uniform")
    client.put_table(study, "training", [{"id": "repeat", "x": 7 / 3}, {"id": "v7", "x": 99}])
    assert client.freeze(study, method="uniform")["state"] == "frozen"


def test_a_value_on_a_split_gives_the_same_mu_as_csv_and_as_json(client):
    lab = Lab()
    model = HistGradientBoostingRegressor(max_iter=5).fit(lab.candidates[["a"]], lab.candidates[lab.response])
    study = lab.calibrated(client, "uniform", surrogate=client.upload_surrogate(model), features=None)
    splits = pd.DataFrame({"a": model._bin_mapper.bin_thresholds_[0]})
    for table in (splits.to_csv(index=False).encode(), splits.to_dict("records")):
        assert [row["mu"] for row in results(client, study, table, allow_drift=True)] == model.predict(splits).tolist()


@pytest.mark.parametrize("model", [RandomForestRegressor(3), KNeighborsRegressor()])
def test_a_model_refitted_on_everything_is_refused(client, model):
    lab = Lab()
    training = lab.draw(200, "t")
    everything = pd.concat([training, lab.calibration])
    surrogate = client.upload_surrogate(model.fit(everything[["a", "b"]], everything[lab.response]))
    study = lab.open(client, surrogate=surrogate)
    if isinstance(model, KNeighborsRegressor):
        with refused("overlapping-splits", "among its own fitted rows"):
            client.freeze(study, held_out=True)
    client.put_table(study, "training", training)
    with refused("overlapping-splits", "fitted on 500 rows", "hold 200"):
        client.freeze(study)


def test_a_shortlist_is_selected_as_it_is_in_the_whole_set(client):
    lab = Lab()
    study = lab.calibrated(client)
    whole = pd.DataFrame(client.certify(study, 62, fdr=0.2)["results"])
    assert 0 < whole["selected"].sum() < 40
    for size in (8, 40):
        top = whole["mu"].nlargest(size).index
        shortlist = results(client, study, lab.candidates.loc[top, ["a", "b", "mu"]], threshold=62, fdr=0.2)
        assert [row["selected"] for row in shortlist] == whole["selected"][top].tolist()
    with refused("invalid-request", "shortlist"):
        results(client, study, lab.draw(8, "n", 0.5), fdr=0.2)


def test_ids_are_never_retyped(client):
    study, ids = study_of_scores(client, range(9)), ["007", "7", "1E5", "NA"]
    assert [
        row["id"] for row in results(client, study, "\n".join(["id,mu", *(f"{id},1" for id in ids)]).encode())
    ] == ids
    assert [row["id"] for row in results(client, study, [{"id": 7, "mu": 1}, {"id": "007", "mu": 1}])] == ["7", "007"]
    assert [row["id"] for row in results(client, study, [{"mu": 1}, {"mu": 1}])] == ["1", "2"]
