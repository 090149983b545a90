"""Models that a reader could take for something else: μ equals `predict`, or the model is refused."""

import json

import lightgbm
import numpy as np
import onnx
import pandas as pd
import pytest
import xgboost
from onnx import TensorProto, helper, numpy_helper
from scipy import sparse
from sklearn import preprocessing
from sklearn.compose import make_column_transformer
from sklearn.cross_decomposition import PLSRegression
from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestRegressor
from sklearn.linear_model import Ridge
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline

from tests.inputs.model_zoo import dumped, table
from tests.inputs.test_models import served
from tests.support import Lab, refused
from tiltcert.surrogates.surrogate import Surrogate, UnpredictableRow

WEIGHTS = np.array([[10], [2]], np.float32)


@pytest.fixture
def server(sqlite_server):
    return sqlite_server


@pytest.mark.parametrize("version", ["1.4.2", "2.0.0"])
def test_a_file_from_an_unknown_scikit_learn_is_refused(monkeypatch, version):
    model = PLSRegression().fit(*table("numbers", seed=0))
    monkeypatch.setattr("sklearn.base.__version__", version)
    with refused("unsupported-surrogate", f"scikit-learn {version}"):
        Surrogate(dumped(model), is_new=True)


def test_a_file_from_a_newer_xgboost_is_refused(monkeypatch):
    artifact = dumped(xgboost.XGBRegressor(n_estimators=2).fit(*table("numbers", seed=0)))
    written_by = xgboost.__version__
    monkeypatch.setattr(xgboost, "__version__", "3.0.0")
    with refused("unsupported-surrogate", f"xgboost {written_by}"):
        Surrogate(artifact)


def test_xgboost_categories_must_be_recorded_and_seen():
    frame, responses = table("mixed", seed=0)
    model = xgboost.XGBRegressor(n_estimators=2, enable_categorical=True)
    model.fit(frame.astype({"salt": "category"}), responses)
    with pytest.raises(UnpredictableRow):
        served(dumped(model), frame.assign(salt="new"))
    # Fitted on bare codes, it records no categories, as no model before 3.1 does.
    model = xgboost.XGBRegressor(n_estimators=2, enable_categorical=True, feature_types=["c"])
    with refused("unsupported-surrogate", "categories"):
        Surrogate(dumped(model.fit(frame[["dose"]].to_numpy(), responses)))


def test_lightgbm_with_mixed_categories_is_right_and_with_ordered_ones_is_refused():
    frame, responses = table("numbers", seed=0)
    model = lightgbm.LGBMRegressor(min_child_samples=3, min_data_per_group=3, cat_smooth=1, verbose=-1)
    mixed = frame.astype({"dose": pd.CategoricalDtype([0, 1, 2, 3, "none"])})
    artifact = dumped(model.fit(mixed, responses))
    assert served(artifact, frame.astype({"dose": str}))[0].tolist() == model.predict(mixed).tolist()
    model.fit(frame.astype({"dose": pd.CategoricalDtype([3, 1, 0, 2], ordered=True)}), responses)
    with refused("unsupported-surrogate", "ordered"):
        Surrogate(dumped(model))


@pytest.mark.parametrize(
    "steps",
    [
        [KNeighborsRegressor()],
        [preprocessing.StandardScaler(), RandomForestRegressor(9, random_state=0)],
        [preprocessing.StandardScaler(), HistGradientBoostingRegressor(min_samples_leaf=2)],
        [preprocessing.MinMaxScaler(), xgboost.XGBRegressor(n_estimators=20)],
    ],
)
def test_a_model_fitted_on_float32_is_served_on_float32(client, steps):
    rng, lab = np.random.default_rng(0), Lab()
    frame = pd.DataFrame((rng.integers(0, 9, (600, 20)) / 10).astype(np.float32)).add_prefix("x")
    responses = frame.sum(axis=1) + rng.normal(size=600)
    model = make_pipeline(*steps).fit(frame[:100:3], responses[:100:3])
    certificate = client.run_study(
        surrogate=dumped(model),
        calibration=frame[200:400].assign(id=range(200), **{lab.response: responses}),
        candidates=frame[400:],
        response=lab.response,
        threshold=8,
        held_out=True,
        method="uniform",
    )
    assert certificate.to_frame()["mu"].to_numpy() == pytest.approx(model.predict(frame[400:]), rel=1e-6)


def test_sparse_rows_stay_sparse_through_a_function():
    frame, responses = table("mixed", seed=0)
    encoder = make_column_transformer((preprocessing.OneHotEncoder(), ["salt", "dose"]), sparse_threshold=1)
    model = make_pipeline(encoder, preprocessing.FunctionTransformer(np.log1p), xgboost.XGBRegressor(n_estimators=9))
    frame = frame[["salt", "dose"]]
    assert sparse.issparse(model.fit(frame, responses)[:2].transform(frame))
    assert served(dumped(model), frame)[0].tolist() == model.predict(frame).tolist()


def test_a_target_encoder_is_named_for_what_it_is():
    model = make_pipeline(preprocessing.TargetEncoder(), Ridge()).fit(*table("numbers", seed=0))
    with refused("unsupported-surrogate", "TargetEncoder") as caught:
        Surrogate(dumped(model))
    assert "classifier" not in caught.value.detail


def test_the_client_notices_a_live_model_that_the_service_reads_differently(client):
    frame, responses = table("numbers", seed=0)

    honest = Ridge().fit(frame, responses)
    assert client.upload_surrogate(honest)["features"] == list(frame)
    with pytest.MonkeyPatch.context() as patch, refused("surrogate-misread"):
        patch.setattr(Ridge, "predict", lambda self, rows: np.asarray(rows, float) @ self.coef_ + 1)
        client.upload_surrogate(honest)


def network(*, rows="rows", operator="Relu", outside=False):
    weights = numpy_helper.from_array(WEIGHTS, "weights")
    if outside:
        onnx.external_data_helper.set_external_data(weights, "weights.bin")
    graph = helper.make_graph(
        [helper.make_node("MatMul", ["x", "weights"], ["sum"]), helper.make_node(operator, ["sum"], ["mu"])],
        "network",
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, [rows, 2])],
        [helper.make_tensor_value_info("mu", TensorProto.FLOAT, [rows, 1])],
        [weights],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=9)
    helper.set_model_props(model, {"feature_names": json.dumps(["a", "b"])})
    return model.SerializeToString()


@pytest.mark.parametrize("rows", ["rows", 1])
def test_an_onnx_network_is_served(client, rows):
    lab = Lab()
    certificate = client.run_study(
        surrogate=network(rows=rows),
        calibration=lab.calibration.drop(columns="mu"),
        candidates=lab.candidates[["id", "b", "a"]],
        response=lab.response,
        threshold=55,
        held_out=True,
    )
    expected = (lab.candidates[["a", "b"]].to_numpy() @ WEIGHTS).clip(0).ravel()
    assert certificate.to_frame()["mu"].to_numpy() == pytest.approx(expected, abs=1e-5)


def test_onnx_that_is_not_a_function_of_its_own_file_and_the_row_is_refused(client):
    for artifact, cause in (
        (network(outside=True), "other files"),
        (network(operator="RandomNormalLike"), "RandomNormalLike"),
    ):
        with refused("unsupported-surrogate", cause):
            client.upload_surrogate(artifact)
    with refused("invalid-surrogate"):
        client.upload_surrogate(network()[:40])
