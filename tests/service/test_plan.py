from itertools import product

import numpy as np
import pandas as pd
import pytest
from sklearn.dummy import DummyRegressor
from sklearn.neighbors import KNeighborsRegressor

import tiltcert
from tests.service.test_plates import assert_proved
from tests.support import command, refused, unique


@pytest.fixture
def server(sqlite_server):
    return sqlite_server


class Protein:
    """Four sites of six residues each, whose effects add."""

    def __init__(self, measured=200, seed=0):
        rng, self.response = np.random.default_rng(seed), unique()
        effects = [dict(zip("ACDEFG", rng.normal(size=6), strict=True)) for _ in range(4)]
        # A server remembers every order, so each seed has variants of its own.
        variants = rng.permutation(["".join(each) + "K" * seed for each in product("ACDEFG", repeat=4)])
        fitness = [sum(map(dict.get, effects, each)) + rng.normal(0, 0.3) for each in variants]
        self.truth = pd.Series(fitness, variants)
        self.threshold = float(self.truth.quantile(0.85))
        self.library = pd.DataFrame({"variant": variants})
        self.history = self.measure(variants[:measured])

    def measure(self, variants):
        return pd.DataFrame({"variant": list(variants), self.response: self.truth[variants].to_numpy()})

    def plan(self, client, **options):
        self.steps = []
        options = {"response": self.response, "threshold": self.threshold} | options
        return tiltcert.plan(self.history, self.library, client=client, on_step=self.steps.append, **options)

    def hits(self, plan):
        return (self.truth[plan.order()["variant"]] >= self.threshold).sum()


def test_from_sequences_to_an_order_that_keeps_its_floor(server, client):
    protein = Protein()
    protein.library = pd.concat([protein.library, protein.library[::2]])
    plan = protein.plan(client)
    assert "Took 'variant' for sequences." in protein.steps
    ordered = plan.order()["variant"]
    assert ordered.nunique() == 96
    assert not set(ordered) & set(protein.history["variant"])
    assert 48 < plan.plate["hits_at_least"] <= protein.hits(plan)
    assert_proved(server, client, plan)

    protein.history, protein.library = protein.history[::-1], protein.library[::-1]
    again = protein.plan(client, wells=24, threshold=0)
    assert (again["study"], len(again.order())) == (plan["study"], 24)
    assert not any("Fitting" in step for step in protein.steps)


def test_no_design_is_predicted_by_a_model_that_saw_it_or_its_replicate(client):
    protein = Protein()
    protein.history = pd.concat([protein.history] * 3)
    plan = protein.plan(client, model=KNeighborsRegressor(1))
    rows = pd.DataFrame(client.rows(plan["study"], "calibration"))
    assert (rows["mu"] != protein.truth[rows["variant"]].to_numpy()).all()
    assert "Designs left to calibrate on: 200." in protein.steps


def test_rows_that_a_model_chose_or_would_have_chosen_do_not_calibrate(client):
    protein = Protein(seed=4)
    plan = protein.plan(client)
    first, lowest = plan.order()["variant"], plan.order()["mu"].min()
    below = {row["variant"] for row in client.rows(plan["study"], "calibration") if row["mu"] < lowest}
    by_hand = protein.library["variant"][200:][lambda rest: ~rest.isin(first)][:10]
    protein.history = pd.concat([protein.history, protein.measure(first), protein.measure(by_hand)])
    second = protein.plan(client, chosen=by_hand.to_frame())
    calibrating = {row["variant"] for row in client.rows(second["study"], "calibration")}
    assert calibrating == below < set(protein.history["variant"][:200])
    assert not set(second.order()["variant"]) & set(protein.history["variant"])


@pytest.mark.parametrize("in_the_history", [False, True])
def test_a_pilot_with_the_same_model(server, client, in_the_history):
    protein = Protein()
    results = protein.measure(protein.plan(client, pilot=24).order()["variant"])
    if not in_the_history:
        results["id"] = results["variant"]
    assert len(results) == 24
    if in_the_history:
        protein.history = pd.concat([protein.history, results])
    plan = protein.plan(client, pilot=24, responses=None if in_the_history else results)
    assert not set(plan.order()["variant"]) & set(results["variant"])
    assert 48 < plan.plate["hits_at_least"] <= protein.hits(plan)
    assert_proved(server, client, plan)


def test_it_stops_when_nothing_is_learned(client):
    protein = Protein()
    with refused("nothing-learned", "'variant'"):
        protein.plan(client, model=DummyRegressor())
    protein.history[protein.response] = np.random.default_rng(0).normal(size=200)
    with refused("nothing-learned"):
        protein.plan(client)


def test_a_mutation_list_is_one_design_however_it_is_written(client):
    protein = Protein()
    for frame, separator, step in ((protein.history, ",", 1), (protein.library, ":", -1)):
        frame["variant"] = [
            separator.join([f"A{site + 1}{letter}" for site, letter in enumerate(each) if letter != "A"][::step])
            or "WT"
            for each in frame["variant"]
        ]
    plan = protein.plan(client)
    assert "Took 'variant' for mutation lists." in protein.steps
    assert len(plan["results"]) == 6**4 - 200


@pytest.mark.parametrize(
    ("kind", "good", "bad"),
    [("smiles", "CCO", "C1CC"), ("mutations", "A2G", "A2G,A2C"), ("sequence", "ACDE", "AC?E")],
)
def test_a_bad_design_is_refused_by_its_row(client, kind, good, bad):
    history = pd.DataFrame({"design": [good] * 6 + [bad] + [good] * 30, "y": range(37)})
    with refused("invalid-table", "history", "Row 7"):
        tiltcert.plan(history, history[["design"]], design=f"design:{kind}", response="y", threshold=1, client=client)


def test_a_study_that_is_told_its_design_column_sees_a_new_family(client):
    def floor(**settings):
        protein = Protein(measured=6**4)
        table = protein.history.assign(id=range(6**4), mu=lambda frame: frame[protein.response])
        is_new = table["variant"].str.startswith("G")
        options = {"response": protein.response, "threshold": 0, "wells": 48, "held_out": True}
        study = client.run_study(calibration=table[~is_new], candidates=table[is_new], **options, **settings)
        return study.plate["hits_at_least"]

    assert floor(design={"column": "variant", "kind": "sequence"}) < floor(features=[]) / 2


def test_molecules_by_the_command_and_by_a_trained_model(data, tmp_path):
    molecules = (
        pd.read_csv(data / "chembl259_ki.csv.gz").sample(frac=1, random_state=0).drop(columns=["active", "split"])
    )
    molecules[:400].to_csv(tmp_path / "history.csv", index=False)
    molecules[400:].drop(columns="pchembl_value").to_csv(tmp_path / "library.csv", index=False)
    here, asked = {"cwd": tmp_path, "home": tmp_path / "home"}, ["--response", "pchembl_value", "--threshold", 7]
    done = command(
        "plan", "history.csv", "library.csv", *asked, "--order", "order.csv", "--report", "report.html", **here
    )
    assert "Took 'canonical_smiles' for SMILES" in done.stderr
    order = pd.read_csv(tmp_path / "order.csv").merge(molecules, on="compound_chembl_id")
    floor = int(done.stdout.split("at least ")[1].split()[0])
    assert (len(order), 48 < floor <= (order["pchembl_value"] >= 7).sum()) == (96, True)

    command("split", "history.csv", "--out", "parts", **here)
    command("train", "parts/training.csv", "--response", "pchembl_value", "--out", "model.joblib", **here)
    files = ["--training=parts/training.csv", "--calibration=parts/calibration.csv", "--candidates=library.csv"]
    command(
        "certify",
        "--surrogate=model.joblib",
        *files,
        *asked,
        "--wells=96",
        "--out=all.csv",
        **here | {"home": tmp_path / "other"},
    )
    assert pd.read_csv(tmp_path / "all.csv")["mu"].std() > 0.3


def test_an_order_is_remembered_under_another_name_for_the_response(client):
    protein = Protein(seed=1)
    history = pd.concat([protein.history, protein.measure(protein.plan(client).order()["variant"])])
    protein.history, protein.response = history.rename(columns={protein.response: (name := unique())}), name
    protein.library = protein.library["variant"]
    protein.plan(client)
    assert any("do not calibrate: 96." in step for step in protein.steps)


def test_a_pilot_waits_for_all_its_results_and_can_be_corrected(server, client):
    protein = Protein(seed=2)
    pilot = protein.plan(client, pilot=24)
    results = protein.measure(pilot.order()["variant"]).assign(id=lambda frame: frame["variant"])
    with refused("not-calibrated", "12 of the pilot's 24"):
        protein.plan(client, pilot=24, responses=results[:12])
    plan = protein.plan(client, pilot=24, responses=results)
    assert plan["provenance"]["responses"]["missing"] == 0
    command(
        "correct", pilot.study, results["id"][0], "--value=-9", "--reason=Misread.", url=server.url, api_key=server.key
    )
    assert client.status(plan)["status"] == "superseded"


def test_it_says_what_the_library_spells_differently(client):
    protein = Protein(seed=3)
    protein.history["buffer"], protein.library["buffer"] = ["Tris", "cafe\u0301"] * 100, ["TRIS", "café"] * 648
    protein.plan(client)
    assert "Values of 'buffer' that the history lacks, as they are spelled: 'TRIS'." in protein.steps
    protein.library = protein.library.add_suffix(" 2")
    with refused("invalid-table", "library", "none of the columns"):
        tiltcert.plan(
            protein.history,
            protein.library.to_csv(index=False).encode(),
            response=protein.response,
            threshold=1,
            client=client,
        )
