"""Tables as databases, instruments and spreadsheets really write them."""

import datetime
import io
import json

import numpy as np
import openpyxl
import pandas as pd
import pytest
import xlwt

from tests.inputs.test_tables import CELLS, CLEAN, EXPECTED, content, workbook
from tests.support import Lab, command, refused
from tiltcert.schema.files import MeasurementOptions
from tiltcert.tables.columns import Column, Schema
from tiltcert.tables.measurements import Assay, read_measurements, spelled

X = Schema("id", [Column("x", "feature")])


@pytest.fixture
def server(sqlite_server):
    return sqlite_server


def responses(text, response="y"):
    reading = {"ids": list("abcd"), "id_column": "id", "assays": [Assay(response, response, "maximize")]}
    return spelled(read_measurements(text.encode(), MeasurementOptions(), **reading)[0][0])


def saved(book):
    book.save(file := io.BytesIO())
    return file.getvalue()


@pytest.mark.parametrize(
    ("response", "companion"),
    [("Standard Value", "Standard Relation"), ("IC50", "IC50 qualifier"), ("y", "modifier"), ("Ki", "Ki_operator")],
)
def test_a_relation_column_means_what_it_would_in_the_cell(response, companion):
    apart = f"id,{companion},{response}\na,'>',10\nb,'=',5\nc,,6\nd,<,1\n"
    assert responses(apart, response) == responses(f"id,{response}\na,>10\nb,5\nc,6\nd,<1\n", response)
    assert responses(apart, response) != responses(f"id,{response}\na,10\nb,5\nc,6\nd,1\n", response)


def test_true_and_false_are_responses():
    assert responses("id,y\na,TRUE\nb,false\n") == responses("id,y\na,1\nb,0\n")


def test_ids_in_a_range_index_are_kept():
    frame = pd.DataFrame({"x": [1.0, 2, 3]}, index=pd.RangeIndex(10, 16, 2, name="id"))
    assert content(frame.to_parquet(), X)[0] == ["10", "12", "14"]


def test_sodium_and_neodymium_are_not_missing():
    assert content("id,metal\na,Na\nb,Nd\n", Schema("id", [Column("metal", "either")]))[2] == {"metal": ["Na", "Nd"]}


def test_a_hidden_sheet_never_wins():
    book = openpyxl.load_workbook(io.BytesIO(workbook(old=[["id", "x"], ["a", 1]], new=[["id", "x"], ["a", 2]])))
    book["old"].sheet_state = "hidden"
    assert content(saved(book), X)[1] == [[2]]


def test_a_merged_value_fills_its_rows():
    book = openpyxl.load_workbook(io.BytesIO(workbook(data=[["id", "x"], ["a", 5], ["b", None], ["c", 7]])))
    book["data"].merge_cells("B2:B3")
    assert content(saved(book), X)[1] == [[5], [5], [7]]


def test_a_formula_without_a_value_and_a_duration_are_refused():
    with refused("invalid-table", "formula"):
        content(workbook(data=[["id", "x"], ["a", 1], ["b", "=B2*2"]]), X)
    hour = datetime.timedelta(hours=1)
    for data in (workbook(data=[["id", "x"], ["a", hour]]), pd.DataFrame({"id": ["a"], "x": [hour]}).to_parquet()):
        with refused("invalid-table", "'x'"):
            content(data, X)


def test_old_excel_json_lines_and_a_header_like_zlib():
    book = xlwt.Workbook()
    sheet = book.add_sheet("data")
    for row, cells in enumerate(CELLS):
        for column, cell in enumerate(cells):
            sheet.write(row, column, cell)
    assert content(saved(book)) == EXPECTED
    assert content("\n".join(json.dumps(dict(zip(CELLS[0], row, strict=True))) for row in CELLS[1:])) == EXPECTED
    assert content("x^2,id,x\n4,a,2\n", X)[1] == [[2]]


def test_rows_of_units_under_the_header_are_skipped():
    header, *rows = CLEAN.splitlines()
    assert content("\n".join([header, ",µM,mg/L,", *rows])) == EXPECTED
    assert content("id,x\nRESULT_TYPE,FLOAT\nRESULT_DESCR,The dose\na,1\nb,2\n", X)[:2] == (["a", "b"], [[1], [2]])


def test_an_error_cell_means_the_same_in_csv_and_in_a_workbook():
    assert content("id,x\na,#DIV/0!\nb,1\n", X) == content(workbook(data=[["id", "x"], ["a", "#DIV/0!"], ["b", 1]]), X)


def test_our_own_csv_can_be_sent_back(client):
    lab = Lab()
    lab.candidates.loc[:2, "id"] = ["-10A", "=A1", "+5"]
    certificate = client.certify(lab.calibrated(client), 55)
    sheet = pd.read_csv(io.BytesIO(client.export(certificate, "csv")), dtype=str).assign(**{lab.response: 60})
    assert sheet["id"][0] == "'-10A"
    client.add_outcomes(certificate, sheet.to_csv(index=False).encode())
    assert client.evaluation(certificate)["measured"] == len(sheet)


def test_blank_responses_are_failures_unless_they_were_never_run(client):
    def run(blank_rows, **options):
        lab = Lab()
        lab.calibration.loc[blank_rows, lab.response] = np.nan
        tables = {"calibration": lab.calibration, "candidates": lab.candidates, "features": ["a", "b"]}
        return client.run_study(**tables, response=lab.response, threshold=50, held_out=True, **options)

    assert run(slice(0, None, 2))["summary"]["certified"] == 0
    assert run(slice(0, None, 2), blanks="not-run")["summary"]["certified"] > 0
    with refused("not-calibrated", "has no value in any row"):
        run(slice(None))


def test_a_failed_prediction_can_cost_only_its_own_row(client):
    lab = Lab()
    candidates = lab.candidates.astype({"mu": object})
    candidates.loc[4, "mu"] = "Invalid SMILES"
    study = {
        "calibration": lab.calibration,
        "candidates": candidates.to_csv(index=False).encode(),
        "features": ["a", "b"],
    }
    study |= {"response": lab.response, "threshold": 50, "held_out": True, "wells": 80}
    with refused("invalid-table", "Row 5", "no_value"):
        client.run_study(**study)
    results = client.run_study(**study, reading={"no_value": ["Invalid SMILES"]}).to_frame()
    assert results.loc[4, ["reason", "certified", "in_plate"]].tolist() == ["no-prediction", False, False]
    assert results["in_plate"].sum() == 79


@pytest.fixture
def history():
    return Lab(calibration=60).calibration.set_axis(["id", "a", "b", "mu", "y"], axis=1).drop(columns="mu")


def train(folder, frame, *options, expect=0):
    frame.to_csv(folder / "history.csv", index=False)
    done = command(
        "train", "history.csv", "--response", "y", "--out", "model.joblib", *options, cwd=folder, expect=expect
    )
    return " ".join((done.stdout + done.stderr).split())


def test_train_refuses_a_total_and_replicates_as_features(tmp_path, history):
    total = history.sum().to_frame().T.assign(id="Total")
    assert "Row 61" in train(tmp_path, pd.concat([history, total]), expect=1)
    noise = np.random.default_rng(0).normal(size=60)
    history = history.assign(first=history["y"] + noise, second=history["y"] - noise)
    assert "'first', 'second'" in train(tmp_path, history, expect=1)
    assert "2 features" in train(tmp_path, history, "--features", "a,first")


def test_train_copes_with_labels_failed_descriptors_and_a_sparse_column(tmp_path, history, client):
    history = history.astype({"a": object}).assign(
        vendor=[f"Z{row}" if row % 2 else 10_000 + row for row in range(60)], rare=np.nan
    )
    history.loc[[3, 4, 5], ["a", "rare"]] = [["inf", np.nan], ["max() arg is an empty sequence", np.nan], [1, 2]]
    said = train(tmp_path, history)
    assert "as labels or empty: 'vendor'" in said
    assert "taken as missing: 2" in said
    assert "nan" not in said

    lab = Lab(seed=1)
    candidates = lab.candidates.astype({"a": object}).assign(rare=np.nan).drop(columns="mu")
    candidates.loc[0, "a"] = "inf"
    certificate = client.run_study(
        surrogate=tmp_path / "model.joblib",
        calibration=lab.calibration.assign(rare=np.nan).drop(columns="mu"),
        candidates=candidates.to_csv(index=False).encode(),
        response=lab.response,
        threshold=50,
        held_out=True,
    )
    assert certificate.to_frame()["mu"].notna().all()


def test_split_keeps_repeated_ids_together(tmp_path, history):
    history.assign(id=[f"m{row % 20}" for row in range(60)]).to_csv(tmp_path / "history.csv", index=False)
    command("split", "history.csv", "--out", "parts", cwd=tmp_path)
    parts = [set(pd.read_csv(path)["id"].str.extract(r"(m\d+)")[0]) for path in (tmp_path / "parts").iterdir()]
    assert sum(map(len, parts)) == 20
