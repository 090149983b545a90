import gzip
import io
import json
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support import refused
from tiltcert import TiltcertError
from tiltcert.core import limits
from tiltcert.schema.files import FileOptions, MeasurementOptions
from tiltcert.tables.columns import Column, Schema
from tiltcert.tables.measurements import Assay, read_measurements
from tiltcert.tables.reader import read_table

SCHEMA = Schema("id", [Column("dose µM", "feature"), Column("x", "number"), Column("salt", "text")])
CLEAN = "id,dose µM,x,salt\n007,0.5,1234.5,Na\n7,,-0.0025,café\n1E5,12,3,\nNA,1,4,K\n"
EXPECTED = (
    ["007", "7", "1E5", "NA"],
    [[0.5, 1234.5], [None, -0.0025], [12, 3], [1, 4]],
    {"salt": ["Na", "café", None, "K"]},
)
FRAME = pd.DataFrame(EXPECTED[1], columns=["dose µM", "x"]).assign(id=EXPECTED[0], salt=EXPECTED[2]["salt"])
SEMICOLONS = CLEAN.replace(",", ";").replace(".", ",")


def content(data, schema=SCHEMA, **reading):
    table = read_table(data.encode() if isinstance(data, str) else data, schema, FileOptions(**reading))
    return table.ids, np.where(np.isnan(table.numbers), None, table.numbers).tolist(), table.text


def workbook(**sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(file := io.BytesIO())
    return file.getvalue()


CELLS = [list(FRAME), *FRAME.astype(object).where(FRAME.notna(), None).to_numpy().tolist()]
SAME = {
    "clean": CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no last newline": CLEAN.strip(),
    "tabs": CLEAN.replace(",", "\t"),
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": SEMICOLONS,
    "tabs and decimal commas": SEMICOLONS.replace(";", "\t"),
    "quoted decimal commas": "\n".join(
        ",".join(f'"{cell}"' for cell in line.split(";")) for line in SEMICOLONS.split("\n")[:-1]
    ),
    "both marks, each beyond doubt": CLEAN.replace("1234.5", '"1234,5"'),
    "quotes after spaces": CLEAN.replace(",Na", ', "Na"'),
    "a title in brackets": "[1] Results\n" + CLEAN,
    "thousands": CLEAN.replace("1234.5", '"1,234.5"'),
    "german thousands": SEMICOLONS.replace("1234,5", "1.234,5"),
    "french thousands": SEMICOLONS.replace("1234,5", "1\u202f234,5"),
    "typeset minus": CLEAN.replace("-0", "−0"),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "windows-1252": SEMICOLONS.encode("cp1252"),
    "sep line": "sep=;\n" + SEMICOLONS,
    "titles": 'Plate 4, run "B"\n\nOperator:,x\n' + CLEAN,
    "empty rows": CLEAN.replace("\n7,", "\n\n,,,\n  \n7,") + ",,,\n\n",
    "padding and case": CLEAN.replace("id,dose µM,x,salt", " ID , Dose μM ,X,SALT ").replace(",12,", ", 12 ,"),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "trailing separators under the header": CLEAN.replace("\n", ",\n").replace("salt,", "salt"),
    "words for no value": CLEAN.replace("7,,", "7,N/A,"),
    "index column, other order": FRAME.to_csv(),
    "gzip": gzip.compress(CLEAN.encode()),
    "json": FRAME.to_json(orient="records"),
    "json, keys in any order": json.dumps(
        [
            dict(zip(CELLS[0][::step], row[::step], strict=True))
            for row, step in zip(CELLS[1:], [1, -1] * 2, strict=True)
        ]
    ),
    "json, numbers as text": FRAME.astype({"x": str}).to_json(orient="records").replace('"id":"7"', '"id":7'),
    "parquet": FRAME.to_parquet(),
    "xlsx": workbook(notes=[["see next"]], plate=[["Run 4"], [], *CELLS[:2], [], *CELLS[2:]]),
}


@pytest.mark.parametrize("form", SAME)
def test_a_file_as_people_save_it_gives_the_clean_result(form):
    assert content(SAME[form]) == EXPECTED


@given(st.lists(st.floats(-1e100, 1e100), min_size=1, max_size=20))
def test_no_digit_is_lost(values):
    schema, expected = Schema("id", [Column("x", "number")], "optional"), [[value] for value in values]
    text = "x\n" + "\n".join(map(repr, values))
    assert content(text, schema)[1] == expected
    assert content(json.dumps([{"x": value} for value in values]), schema)[1] == expected
    assert content(text.replace(".", ",").replace("\n", ";\n") + ";", schema, decimal=",")[1] == expected


@pytest.mark.parametrize(
    ("text", "decimal", "value"),
    [
        ('id,x\na,"1,234"', ".", 1234),
        ('id,x\na,"1,234"', ",", 1.234),
        ("id;x\na;1,234", ",", 1.234),
        ("id;x\na;1.234", ",", 1234),
    ],
)
def test_an_ambiguous_number_is_refused_until_the_mark_is_named(text, decimal, value):
    schema = Schema("id", [Column("x", "number")])
    with refused("invalid-table", "ambiguous", "decimal=", "Row 1", "'x'"):
        content(text, schema)
    assert content(text, schema, decimal=decimal)[1] == [[value]]


@pytest.mark.parametrize(
    "cell", ["NaN", "Infinity", "-Infinity", "1e999", "1" + "0" * 400, "true", "[1]", '"abc"', "null", "1e200"]
)
def test_a_json_cell_that_is_not_a_finite_number_is_named(cell):
    rows = '[{"id": "NaN", "dose µM": 1, "x": 1, "salt": "K"}, {"id": "b", "dose µM": 1, "x": %s, "salt": "K"}]' % cell  # noqa: UP031
    with refused("invalid-table") as caught:
        content(rows)
    assert [(fault["row"], fault["id"], fault["column"]) for fault in caught.value.errors] == [(2, "b", "x")]


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (CLEAN.replace(",x,", ",z,"), "no column 'x'"),
        (CLEAN.replace("salt", "x"), "More than one column"),
        (CLEAN.replace("1E5", "7"), "Row 3, id '7'"),
        (CLEAN.replace("1E5", ""), "Row 3, column 'id'"),
        (CLEAN.replace("12,3", "12,3,5"), "Row 3: The row has 5 cells"),
        (CLEAN.replace("1234.5", "1234,5"), "Row 1: The row has 5 cells"),
        (CLEAN[:-5], "Row 4: The row has 2 cells"),
        (CLEAN.replace("12,3", "12 mM,3"), "'12 mM' is not a number"),
        (CLEAN.replace("12,3", "inf,3"), "finite"),
        (CLEAN + "Total,13.5,1241.5,\n", "summary"),
        (CLEAN.split("\n")[0], "no rows"),
        ("", "no column"),
        ("[]", "no rows"),
        ("[[1, 2]]", "A row is an object"),
        (CLEAN.replace("café", '"café'), "Row 2: A quote opens"),
        ('id,dose µM,x,salt,note\na,1,1,K,"\nb,1,1,K,"\nc,1,1,K,\n', "Row 1: A quote opens"),
        ('{"id": ["a"]}', "list of objects"),
        ('[{"id": "a"', "cannot be read"),
        (bytes(range(256)), "not JSON, XLSX"),
        (b"PK\x03\x04 nonsense", "XLSX"),
        (FRAME.to_parquet()[:-9], "Parquet"),
        (workbook(one=CELLS, two=CELLS), "sheet="),
    ],
)
def test_bad_input_names_its_cause(data, words):
    with refused("invalid-table", words):
        content(data)


@given(st.sampled_from(list(SAME.values())), st.data())
def test_a_damaged_file_is_read_or_refused_and_nothing_else(sample, data):
    damaged = bytearray(sample.encode() if isinstance(sample, str) else sample)
    for _ in range(data.draw(st.integers(1, 4))):
        start = data.draw(st.integers(0, len(damaged)))
        damaged[start : start + data.draw(st.integers(0, 3))] = data.draw(
            st.binary(max_size=3) | st.sampled_from([b'"', b",", b"\n"])
        )
    try:
        assert len(content(bytes(damaged))[0]) > 0
    except TiltcertError as error:
        assert error.status in (413, 422)


def test_a_stated_mark_never_overrules_the_file():
    schema = Schema("id", [Column("x", "number")])
    assert content("id,x\na,0.567\nb,1.234", schema, decimal=",")[1] == [[0.567], [1.234]]
    assert content("id;x\na;0,567\nb;1,234", schema, decimal=".")[1] == [[0.567], [1.234]]
    with refused("invalid-table", "ambiguous"):
        content("id,x\nb,1.234", schema, decimal=",")


def test_a_second_table_lower_down_does_not_hide_the_first():
    schema = Schema("id", [Column("x", "number"), Column("sigma", "number", required=False)])
    with refused("invalid-table", "Row 2"):
        content("id,x,\na,1,\nid,x,sigma\nb,2,3", schema)


def test_names_that_differ_only_in_case_are_told_apart():
    schema = Schema("id", [Column("T", "number"), Column("t", "number")])
    assert content("id,t,T,extra\na,1,2,3", schema)[1] == [[2, 1]]
    assert read_table(b"id,t,T,extra\na,1,2,3", schema).ignored_columns == ["extra"]


def test_an_undeclared_column_is_text_only_if_most_of_it_is():
    schema = Schema("id", [Column("x", "either")], "optional")
    assert content("x\nNa\nK\nLi\n7", schema)[2] == {"x": ["Na", "K", "Li", "7"]}
    assert content("x\nTRUE\nfalse\n", schema)[1] == [[1], [0]]
    with refused("invalid-table", "'1.5x' is not a number"):
        content("x\n1\n2\n1.5x", schema)
    for dressed in ("12 mM", "(2.5)", "2.5-", "37°C"):
        with refused("invalid-table", "text_features"):
            content(f"x\n{dressed}\n{dressed}\n1", schema)


def stray_cell():
    book = openpyxl.Workbook()
    book.active["A1"], book.active["XFD1048576"] = "id", 1
    book.save(file := io.BytesIO())
    return file.getvalue()


def zip_bomb():
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/sharedStrings.xml", b"")
        archive.filelist[0].file_size = 3 * 2**30
    return file.getvalue()


def parquet(**columns):
    pyarrow.parquet.write_table(pa.table(columns), file := io.BytesIO())
    return file.getvalue()


TOO_LARGE = {
    "csv rows": lambda: b"id,x\n" + b"a,1\n" * (limits.ROWS + 1),
    "csv columns": lambda: b"id,x" + b",c" * limits.COLUMNS + b"\n",
    "json rows": lambda: b"[" + b"{}," * (limits.ROWS + 1) + b"{}]",
    "json nesting": lambda: b'[{"id": "a", "x": ' + b"[" * 100_000 + b"]" * 100_000 + b"}]",
    "a workbook's stray cell": stray_cell,
    "a workbook bomb": zip_bomb,
    "parquet rows": lambda: parquet(id=pa.nulls(limits.ROWS + 1, pa.int8()), x=pa.nulls(limits.ROWS + 1, pa.int8())),
    "a parquet bomb": lambda: parquet(
        id=pa.DictionaryArray.from_arrays(np.zeros(10**6, np.int8), ["a" * 10**4]), x=np.zeros(10**6)
    ),
}


@pytest.mark.parametrize("case", TOO_LARGE)
def test_input_past_a_limit_is_refused(case):
    with refused("too-large"):
        content(TOO_LARGE[case](), Schema("id", [Column("x", "number")]))


def export(data, name, ids, id_column, response, goal="maximize", **options):
    source = (data / "lab_exports" / name).read_bytes()
    return read_measurements(
        source, MeasurementOptions(**options), ids=ids, id_column=id_column, assays=[Assay(response, response, goal)]
    )[0][0]


def test_real_instrument_exports(data):
    ignore = {"unknown_ids": "ignore"}
    dpcr = export(data, "qiacuity_dpcr_example04.csv", ["A1", "G5"], "Well", "Conc. [cp/µL] (dPCR reaction)", **ignore)
    assert dpcr.value.tolist() == [7782.4, 0.386]
    sample = "c36ca1fb-0722-4f79-9eb5-2509e091dd92"
    nanodrop = export(data, "thermo_nanodrop_eight_example02.txt", [sample], "Sample Id", "ng/µL", **ignore)
    assert nanodrop.value.tolist() == [-0.4122906551025096]
    elisa = ("tecan_magellan_SLA01P01_ELISA.xlsx", ["A1", "A2"], "Well positions", "Label1")
    assert export(data, *elisa, **ignore).value.tolist() == [0.0557, 0.064]
    with refused("invalid-table", "Row 1", "'0s'"):
        export(data, *elisa)
    with refused("invalid-table", "no column 'id', 'Viability'"):
        export(data, "chemometec_nucleoview_example01.csv", ["a"], "id", "Viability")
