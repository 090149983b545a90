"""Several criteria at once, hit/no-hit assays, and responses that are converted as they are read."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm
from sklearn.linear_model import LinearRegression

import tiltcert
from tests.service.test_plates import assert_proved
from tests.statistics.test_floor import fisher_floor
from tests.support import Lab, command, refused, unique
from tiltcert.conformal.censoring import ABOVE, BELOW, EXACT, Readings
from tiltcert.conformal.criteria import Criterion, meets_all


@pytest.fixture
def server(sqlite_server):
    return sqlite_server


class Project:
    """A potency that must reach 0, and a logD that must lie from −1 to 1."""

    def __init__(self, seed=0):
        rng = np.random.default_rng(seed)
        self.potency, self.logd = unique("p").replace("-", ""), unique("d").replace("-", "")
        a, b = rng.normal(size=(2, 700))
        frame = pd.DataFrame({"id": [f"m{row}" for row in range(700)], "a": a, "b": b})
        frame[[f"mu_{self.potency}", f"mu_{self.logd}"]] = np.column_stack([a, b])
        frame[[self.potency, self.logd]] = np.column_stack([a, b]) + rng.normal(0, 0.4, (700, 2))
        self.is_hit = ((frame[self.potency] >= 0) & frame[self.logd].between(-1, 1)).set_axis(frame["id"])
        self.chance = pd.Series(norm.cdf(a / 0.4) * (norm.cdf((1 - b) / 0.4) - norm.cdf((-1 - b) / 0.4)), frame["id"])
        self.history, self.candidates = frame[:400].copy(), frame[400:].copy()
        self.written = [f"{self.potency}>=0", f"{self.logd}=-1..1"]

    def run(self, client, **options):
        targets = [
            {"response": self.potency, "at_least": 0, "error": 0.4},
            {"response": self.logd, "at_least": -1, "at_most": 1, "error": 0.4},
        ]
        tables = {"calibration": self.history, "candidates": self.candidates, "features": ["a", "b"]}
        return client.run_study(**tables | {"targets": targets, "held_out": True, "method": "uniform"} | options)

    def cascade(self):
        self.history.loc[self.history[self.potency] < 0, self.logd] = np.nan
        return self


def test_a_row_is_a_hit_only_if_its_readings_prove_every_criterion():
    # Each reading, with whether it proves "at least 7" and "from 1 to 8". None is not measured yet.
    cases = [(7, EXACT, True, True), (9, EXACT, True, False), (7.5, ABOVE, True, False), (6, ABOVE, False, False)]
    cases += [(7.5, BELOW, False, False), (-np.inf, EXACT, False, False), (np.nan, EXACT, None, None)]
    for first, second in product(cases, cases):
        readings = [Readings(np.array([each[0]], float), np.array([each[1]])) for each in (first, second)]
        proofs = [first[2], second[3]]
        expected = 0 if False in proofs else np.nan if None in proofs else 1
        np.testing.assert_equal(meets_all([Criterion(7, None), Criterion(1, 8)], readings).value, [expected])


def test_a_plate_of_joint_hits_with_outcomes_and_corrections(server, client):
    project = Project()
    plate = project.run(client, wells=60)
    chances = project.chance[project.candidates["id"]].sort_values(ascending=False)
    assert plate.order()["id"].tolist() == chances.index[:60].tolist()
    peers = project.is_hit[:400][project.chance[:400] > chances.iloc[60]]
    assert plate.plate["hits_at_least"] == fisher_floor(len(peers), peers.sum(), 60, 0.1)
    results = plate.to_frame()
    assert results[f"mu_{project.logd}"].tolist() == project.candidates["b"].tolist()
    assert results["nearest_to_failing"][results[f"mu_{project.potency}"].idxmin()] == project.potency

    client.add_outcomes(plate, project.candidates)
    assert client.evaluation(plate)["plate_hits"] == project.is_hit[chances.index[:60]].sum()
    for id in peers[peers].index[:10]:
        client.correct(plate["study"], id, 5, "Misread.", response=project.logd)
    assert client.certify(plate["study"], wells=60).plate["hits_at_least"] < plate.plate["hits_at_least"]
    assert project.logd in client.export(plate, "html").decode()
    assert_proved(server, client, plate, client.certify(plate["study"], fdr=0.2))
    with refused("invalid-request", "no threshold"):
        client.certify(plate["study"], 3)


def test_a_cascade_gives_the_same_answer_as_measuring_everything(client):
    plates = [project.run(client, wells=60, blanks="not-run").plate for project in (Project(), Project().cascade())]
    assert plates[0] == plates[1]


def test_a_surrogate_for_each_response(client):
    project = Project()
    models = {
        name: LinearRegression().fit(project.candidates[["a", "b"]], project.candidates[name])
        for name in (project.potency, project.logd)
    }
    for frame in (project.history, project.candidates):
        frame.drop(columns=[f"mu_{name}" for name in models], inplace=True)
    results = project.run(client, surrogate=models, wells=24).to_frame()
    for name, model in models.items():
        assert results[f"mu_{name}"].to_numpy() == pytest.approx(model.predict(project.candidates[["a", "b"]]))


def test_plan_with_a_history_that_mostly_lacks_a_response(client):
    project, steps = Project(), []
    history = project.history[["id", "a", "b", project.potency, project.logd]].copy()
    history.loc[history.index % 3 > 0, project.logd] = np.nan
    library = project.candidates[["id", "a", "b"]]
    plan = tiltcert.plan(history, library, targets=project.written, wells=48, client=client, on_step=steps.append)
    known = history[project.logd].notna() | (history[project.potency] < 0)
    assert f"Designs left to calibrate on: {known.sum()}." in steps
    assert 20 < plan.plate["hits_at_least"] <= project.is_hit[plan.order()["id"]].sum()


def test_targets_on_the_command_line(server, tmp_path):
    project = Project()
    project.history.to_csv(tmp_path / "history.csv", index=False)
    project.candidates.drop(columns=[project.potency, project.logd]).to_csv(tmp_path / "candidates.csv", index=False)
    here = {"cwd": tmp_path, "url": server.url, "api_key": server.key}
    asked = ["--candidates=candidates.csv", "--features=a,b", *(f"--target={each}" for each in project.written)]
    asked += [f"--error={name}=0.4" for name in (project.potency, project.logd)] + ["--wells=48"]
    done = command("certify", "--calibration=history.csv", "--held-out", *asked, **here)
    assert f"{project.logd} from -1 to 1" in " ".join(done.stdout.split())

    command("pilot", *asked, "--order=pilot.csv", **here)
    project.candidates.merge(pd.read_csv(tmp_path / "pilot.csv")[["id"]]).to_csv(tmp_path / "results.csv", index=False)
    assert "Make these 48" in command("pilot", *asked, "--responses=results.csv", **here).stdout


def test_a_hit_or_miss_assay_gives_one_answer_however_it_is_put(client):
    answers = []
    for as_written, threshold in ((int, None), (int, 0.5), (int, 1), (bool, None)):
        lab = Lab()
        for frame in (lab.calibration, lab.candidates):
            frame["mu"] = norm.cdf((frame["mu"] - 51) / 3)
            frame[lab.response] = (frame[lab.response] > 50).astype(as_written)
        answers.append(client.certify(lab.calibrated(client, "uniform"), threshold).to_frame()["certified"].tolist())
    assert answers[1:] == answers[:-1]
    assert lab.candidates[lab.response][answers[0]].mean() > 0.9
    assert sum(answers[0]) > 20


def test_a_concentration_is_converted_with_its_qualifier_turned_round(server, client):
    def run(in_nanomolar):
        lab = Lab()
        for frame in (lab.calibration, lab.candidates):
            frame[["mu", lab.response]] /= 8
        potencies = lab.calibration.pop(lab.response)
        column, options = lab.response, {}
        cells = [f"<{5}" if each < 5 else repr(each) for each in potencies]
        if in_nanomolar:
            column, options = "IC50", {"conversions": [{"response": lab.response, "column": "IC50", "unit": "nM"}]}
            cells = [">10000" if each < 5 else repr(10 ** (9 - each)) for each in potencies]
        tables = {"calibration": lab.calibration.assign(**{column: cells}), "candidates": lab.candidates}
        return client.run_study(
            **tables, features=["a", "b"], response=lab.response, threshold=6.5, held_out=True, **options
        )

    direct, converted = run(False), run(True)
    assert converted.to_frame()["lower_bound"].to_numpy() == pytest.approx(
        direct.to_frame()["lower_bound"], nan_ok=True
    )
    assert converted["summary"]["certified"] > 10
    assert converted["conversions"][0]["unit"] == "nM"
    assert_proved(server, client, converted)


@pytest.mark.parametrize(
    ("table", "column"),
    [
        ("id,a,IC50,Units\nm,1,5,uM\n", "IC50"),
        ("id,a,IC50 (µM)\nm,1,5\n", "IC50 (µM)"),
        ("id,a,IC50\n,,µM\nm,1,5\nn,2,6\n", "IC50"),
    ],
)
def test_a_conversion_cannot_contradict_the_table_or_keep_its_name(client, table, column):
    asked = {"history": table.encode(), "library": b"id,a\nx,2\n", "threshold": 7, "conversions": [f"{column}:nM"]}
    with refused("invalid-table", "says uM"):
        tiltcert.plan(**asked, response="pIC50", client=client)
    with refused("invalid-request", "a name of its own"):
        tiltcert.plan(**asked, response=column, client=client)


def test_a_second_round_of_plan_with_targets(client):
    project = Project(seed=1)
    columns = ["id", "a", "b", project.potency, project.logd]
    history, library = project.history[columns], project.candidates[columns[:3]]
    first = tiltcert.plan(history, library, targets=project.written, wells=24, client=client).order()["id"]
    history = pd.concat([history, project.candidates[columns].merge(first)])
    second = tiltcert.plan(history, library, targets=project.written, wells=24, client=client)
    assert not set(second.order()["id"]) & set(first)
    assert 300 < second["provenance"]["responses"]["expected"] < 400
