import pickle
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestRegressor
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from tests.inputs.model_zoo import _columns, dumped, fitted, table, zoo
from tiltcert.surrogates.surrogate import Surrogate, UnpredictableRow

OLD_MODELS = sorted(Path(__file__).with_name("old_models").glob("*.zip"))


def served(artifact, frame):
    surrogate = Surrogate(artifact)
    assert surrogate.description.features == list(frame)
    text = frame.iloc[:, surrogate.description.text_columns]
    words = [[None if pd.isna(word) else word for word in text[name]] for name in text]
    return surrogate.predict(frame.drop(columns=list(text)).to_numpy(float), words)


@pytest.mark.parametrize("name", zoo())
def test_mu_is_what_the_model_gives_in_python(name):
    kind, model = zoo()[name]
    artifact, (frame, _) = dumped(fitted(kind, model)), table(kind, seed=1)
    assert served(artifact, frame)[0] == pytest.approx(model.predict(frame).ravel(), rel=1e-11)
    assert Surrogate(artifact).description.fitted_rows <= 60


@pytest.mark.parametrize("version", OLD_MODELS, ids=lambda path: path.stem)
def test_files_that_other_versions_wrote_predict_the_same(version):
    with zipfile.ZipFile(version) as archive:
        names = [name for name in archive.namelist() if name.endswith(".joblib")]
        assert len(names) > 45
        for name in names:
            expected = np.array(archive.read(name.replace(".joblib", ".txt")).split(), float)
            assert served(archive.read(name), table(name.split("/")[0], seed=1)[0])[0] == pytest.approx(
                expected, rel=1e-9
            ), name


@pytest.mark.parametrize("library", ["xgboost", "lightgbm"])
@pytest.mark.parametrize("form", ["gaps", "categories", "sparse", "early stopping", "log link"])
def test_boosting_libraries(library, form):
    module, kind = pytest.importorskip(library), "mixed" if form in ("categories", "sparse") else "gaps"
    if library == "xgboost":
        model = module.XGBRegressor(
            n_estimators=30,
            enable_categorical=True,
            objective="reg:gamma" if form == "log link" else "reg:squarederror",
        )
    else:
        model = module.LGBMRegressor(
            n_estimators=30, min_child_samples=3, verbose=-1, objective="gamma" if form == "log link" else "l2"
        )
    (training, responses), (frame, outcomes) = table(kind, seed=0), table(kind, seed=1)
    as_fitted = (lambda rows: rows.astype({"salt": "category"})) if form == "categories" else (lambda rows: rows)
    if form == "early stopping":
        model.set_params(early_stopping_rounds=1).fit(training, responses, eval_set=[(frame, outcomes[::-1])])
    else:
        model = make_pipeline(_columns(sparse_threshold=1), model) if form == "sparse" else model
        model.fit(as_fitted(training), responses)
    assert served(dumped(model), frame)[0].tolist() == model.predict(as_fitted(frame)).tolist()


@pytest.mark.parametrize("compress", [0, 3, "gzip", "bz2", "lzma", "xz", "lz4", "plain pickle", "pickle 5"])
def test_compressed_or_not(compress):
    model, (frame, _) = fitted(*zoo()["forest"]), table("gaps", seed=1)
    protocols = {"plain pickle": 4, "pickle 5": 5}
    artifact = pickle.dumps(model, protocols[compress]) if compress in protocols else dumped(model, compress=compress)
    assert served(artifact, frame)[0].tolist() == model.predict(frame).tolist()


@pytest.mark.parametrize(
    "model", [RandomForestRegressor(3, random_state=0), HistGradientBoostingRegressor(min_samples_leaf=2)]
)
def test_values_on_and_beside_a_split_go_the_same_way(model):
    frame, responses = table("numbers", seed=0)
    model.fit(frame[["a"]], responses)
    trees = getattr(model, "estimators_", None)
    splits = trees[0].tree_.threshold if trees else model._bin_mapper.bin_thresholds_[0]
    probes = pd.DataFrame({"a": np.concatenate([splits, np.nextafter(splits, 9), np.nextafter(splits, -9)])})
    assert served(dumped(model), probes)[0].tolist() == model.predict(probes).tolist()


def test_a_gaussian_process_gives_its_sigma_down_to_one_floor():
    model, (frame, _) = fitted(*zoo()["gaussian-process"]), table("numbers", seed=1)
    assert served(dumped(model), frame)[1] == pytest.approx(model.predict(frame, return_std=True)[1], rel=1e-9)

    points = pd.DataFrame({"x": [0.0, 5, 10]})
    artifact = dumped(GaussianProcessRegressor(alpha=0, optimizer=None).fit(points, [1, 2, 3]))
    assert served(artifact, points)[1].tolist() == [Surrogate(artifact).description.sigma_floor] * 3 == [1e-6] * 3


def test_a_model_fitted_on_a_column_vector_gives_one_value_a_row():
    frame, responses = table("numbers", seed=0)
    model = Ridge().fit(frame, responses[:, None])
    assert served(dumped(model), frame)[0] == pytest.approx(model.predict(frame).ravel())


@pytest.mark.parametrize(
    ("name", "column", "value"),
    [("Ridge", "b", np.nan), ("boosting", "b", np.nan), ("svr", "b", np.nan), ("ordinal", "salt", "new")],
)
def test_a_cell_that_the_model_cannot_take_is_located(name, column, value):
    kind, model = zoo()[name]
    frame, _ = table(kind, seed=1, rows=3000)
    frame.loc[2345, column] = value
    with pytest.raises(UnpredictableRow) as caught:
        served(dumped(fitted(kind, model)), frame)
    assert (caught.value.row, caught.value.column) == (2345, list(frame).index(column))


@pytest.mark.parametrize(
    "name",
    [
        "forest",
        "tree",
        "histogram",
        "histogram-poisson",
        "boosting-huber",
        "svr",
        "mlp",
        "pls",
        "neighbours",
        "grid-search",
    ],
)
def test_the_artifact_shows_how_many_rows_it_was_fitted_on(name):
    assert 58 <= Surrogate(dumped(fitted(*zoo()[name]))).description.fitted_rows <= 60


@pytest.mark.parametrize(
    ("level", "cell"), [(np.nan, "None"), (np.nan, None), (None, None), ("", None), ("DMF ", "DMF"), ("None", "None")]
)
def test_a_cell_finds_the_category_that_it_was_fitted_as(level, cell):
    frame = pd.DataFrame({"solvent": pd.Series([level, "water"] * 5, dtype=object)})
    model = make_pipeline(OneHotEncoder(handle_unknown="ignore"), Ridge()).fit(frame, [9, 1] * 5)
    assert Surrogate(dumped(model)).predict(np.empty((1, 0)), [[cell]])[0] == pytest.approx(model.predict(frame[:1]))


def test_a_column_that_the_model_drops_is_not_a_feature():
    frame, responses = table("mixed", seed=0)
    model = make_pipeline(make_column_transformer((StandardScaler(), ["b"])), Ridge()).fit(frame, responses)
    assert served(dumped(model), frame[["b"]])[0] == pytest.approx(model.predict(frame))
