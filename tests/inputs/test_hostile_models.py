import gzip
import os
import pickle
from pathlib import Path

import numpy as np
import pytest
from sklearn.ensemble import AdaBoostRegressor, RandomForestClassifier, RandomForestRegressor
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, PolynomialFeatures, StandardScaler

from tests.inputs.model_zoo import dumped, fitted, table, zoo
from tests.support import refused
from tiltcert import TiltcertError
from tiltcert.core import limits
from tiltcert.surrogates.first_load import describe_upload
from tiltcert.surrogates.surrogate import Surrogate, UnpredictableRow

FRAME, RESPONSES = table("numbers", seed=0)
TWO_TARGETS = np.column_stack([RESPONSES, RESPONSES])


class Call:
    def __init__(self, *call):
        self.call = call

    def __reduce__(self):
        return self.call


class OwnModel(Ridge):
    pass


def own_function(rows):
    return rows


@pytest.mark.parametrize("place", ["alone", "as an attribute", "inside an object array", "compressed"])
@pytest.mark.parametrize("gadget", ["os", "eval", "numpy", "pathlib"])
def test_a_pickle_that_would_run_code_is_refused_and_runs_nothing(tmp_path, place, gadget):
    mark = tmp_path / "ran.npy"
    payload = {
        "os": Call(os.mkdir, (str(mark),)),
        "eval": Call(eval, (f"open({str(mark)!r}, 'w')",)),
        "numpy": Call(np.save, (str(mark), 1)),
        "pathlib": Call(Path.touch, (mark,)),
    }[gadget]
    model = Ridge().fit(FRAME, RESPONSES)
    if place == "inside an object array":
        model.feature_names_in_[0] = payload
    else:
        model.note = payload
    with refused("unsupported-surrogate", "will not run"):
        Surrogate(dumped(payload if place == "alone" else model, compress=3 * (place == "compressed")))
    assert not mark.exists()


@pytest.mark.parametrize(
    ("model", "code", "words"),
    [
        (
            RandomForestClassifier(2).fit(FRAME, RESPONSES > 2),
            "unsupported-surrogate",
            "RandomForestClassifier is a classifier",
        ),
        (
            make_pipeline(StandardScaler(), LogisticRegression()).fit(FRAME, RESPONSES > 2),
            "unsupported-surrogate",
            "classifier",
        ),
        (Ridge(), "invalid-surrogate", "Ridge is not fitted"),
        (RandomForestRegressor(), "invalid-surrogate", "not fitted"),
        (make_pipeline(StandardScaler(), Ridge()), "invalid-surrogate", "not fitted"),
        (GaussianProcessRegressor(), "invalid-surrogate", "not fitted"),
        (Ridge().fit(FRAME, TWO_TARGETS), "unsupported-surrogate", "2 targets"),
        (RandomForestRegressor(2).fit(FRAME, TWO_TARGETS), "unsupported-surrogate", "2 targets"),
        (KNeighborsRegressor().fit(FRAME, TWO_TARGETS), "unsupported-surrogate", "2 targets"),
        (GaussianProcessRegressor().fit(FRAME, TWO_TARGETS), "unsupported-surrogate", "2 targets"),
        (OwnModel().fit(FRAME, RESPONSES), "unsupported-surrogate", "OwnModel"),
        (
            make_pipeline(FunctionTransformer(own_function), Ridge()).fit(FRAME, RESPONSES),
            "unsupported-surrogate",
            "own_function",
        ),
        (AdaBoostRegressor(n_estimators=2).fit(FRAME, RESPONSES), "unsupported-surrogate", "AdaBoostRegressor"),
        (StandardScaler().fit(FRAME), "unsupported-surrogate", "StandardScaler"),
        ({"model": Ridge().fit(FRAME, RESPONSES)}, "unsupported-surrogate", "dict"),
    ],
)
def test_what_cannot_be_served_is_refused_by_name(model, code, words):
    with refused(code, words, "`mu` column"):
        Surrogate(dumped(model))


@pytest.mark.parametrize(
    ("field", "value"), [("left_child", 10**6), ("left_child", 0), ("right_child", -7), ("feature", 3), ("feature", -1)]
)
def test_a_tree_that_points_outside_itself_is_refused(field, value):
    model = fitted(*zoo()["tree"])
    kind, arguments, state = model.tree_.__reduce__()
    state["nodes"] = state["nodes"].copy()
    state["nodes"][field][0] = value
    model.tree_ = Call(kind, arguments, state)
    with refused("invalid-surrogate", "out of range"):
        Surrogate(dumped(model))


@pytest.mark.parametrize("sparse_output", [True, False])
def test_an_encoder_whose_columns_point_outside_its_output_is_refused(sparse_output):
    model = make_pipeline(OneHotEncoder(sparse_output=sparse_output), Ridge()).fit(FRAME[["dose"]], RESPONSES)
    model[0].categories_ = [np.arange(10**6)]
    with pytest.raises(UnpredictableRow):
        Surrogate(dumped(model)).predict(np.array([[999_999.0]]), [])


MALFORMED = {
    "empty": b"",
    "text": b"id,x\n1,2\n",
    "cut short": dumped(fitted(*zoo()["forest"]))[:2000],
    "cut short and compressed": dumped(fitted(*zoo()["forest"]), compress=3)[:500],
    "an extension code": b"\x80\x04\x82\x01.",
    "a dotted name": b"\x80\x04\x8c\x07sklearn\x8c\x09os.system\x93.",
    "state set on a class": b"\x80\x04\x8c\x07sklearn\x8c\x05Ridge\x93}b.",
    "a bytearray of an exabyte": b"\x80\x05\x96" + (2**60).to_bytes(8, "little"),
    "a list that holds itself": b"\x80\x04]\x94h\x00a.",
    "raw bytes as objects": pickle.dumps(np.zeros(4)).replace(b"f8", b"O8"),
}


@pytest.mark.parametrize("case", MALFORMED)
def test_a_malformed_file_is_refused(case):
    with pytest.raises(TiltcertError) as caught:
        Surrogate(MALFORMED[case])
    assert caught.value.status == 422


def test_a_compression_bomb_is_refused():
    with refused("too-large", "decompressed"):
        describe_upload(gzip.compress(bytes(2**24)) * 130)


def test_a_model_that_needs_all_the_memory_fails_only_its_trial():
    expansion = PolynomialFeatures(1).fit(np.ones((1, 40)))
    expansion.degree = expansion._max_degree = 5
    expansion.n_output_features_ = expansion._n_out_full = 1_221_759
    ridge = Ridge().fit(FRAME, RESPONSES)
    ridge.coef_ = np.zeros(1_221_759)
    with refused("invalid-surrogate", "memory"):
        describe_upload(dumped(make_pipeline(expansion, ridge)))


def test_a_model_that_never_finishes_fails_only_its_trial(monkeypatch):
    monkeypatch.setattr(limits, "ISOLATED_SECONDS", 4)
    model = GaussianProcessRegressor(alpha=0.1).fit(FRAME, RESPONSES)
    for _ in range(60):
        model.kernel_ = model.kernel_ + model.kernel_
    with refused("invalid-surrogate", "within 4 s"):
        describe_upload(dumped(model))
