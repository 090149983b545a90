"""The designs that could be made, and those that a model has chosen before."""

from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass
from itertools import compress
from typing import Any, cast

import numpy as np
import pandas as pd

from tiltcert.client.routes import Routes
from tiltcert.client.study_inputs import about
from tiltcert.conformal.criteria import Criterion
from tiltcert.core.errors import TiltcertError, quoted
from tiltcert.numerics.arrays import Flags, Floats, Integers, Keys
from tiltcert.numerics.orientation import orient
from tiltcert.planning.history import Designs, History
from tiltcert.schema.files import FileOptions
from tiltcert.schema.replies import Study
from tiltcert.tables.columns import Column, Schema, normalised
from tiltcert.tables.reader import read_table
from tiltcert.tables.table import Table


@dataclass(frozen=True)
class Library:
    """Each design once, and none that has been measured."""

    designs: Designs
    ids: list[str]
    own_ids: list[str]  # as the table reader has them, which are row numbers where the file has none
    is_named_by_design: bool
    remarks: list[str]

    @classmethod
    def of(cls, table: Table, designs: Designs, measured: Keys, id_column: str) -> "Library":
        is_new = ~np.isin(designs.keys, measured)
        first = np.sort(np.unique(designs.keys, return_index=True)[1])
        rows = first[is_new[first]]
        if not len(rows):
            raise TiltcertError(
                "invalid-table",
                f"Every design in the library has been measured, going by {quoted(list(designs.frame))}.",
            )
        left_out = {"measured already": (~is_new).sum(), "repeats of an earlier row": is_new.sum() - len(rows)}
        remarks = [f"Left out of the library, as {why}: {count:,}." for why, count in left_out.items() if count]
        own_ids = [table.ids[row] for row in rows.tolist()]
        if len(set(own_ids) - {""}) < len(own_ids):
            is_shared = pd.Series(own_ids).duplicated() | (pd.Series(own_ids) == "")
            table.refuse(rows[is_shared], id_column, "The row has no id, or has that of another design.")
        kept = designs.take(rows)
        # A sequence says more in a report than a row number does.
        is_named_by_design = bool(table.numbered and designs.design and len(designs.frame.columns) == 1)
        ids = kept.frame.iloc[:, 0].tolist() if is_named_by_design else own_ids
        return cls(kept, ids, own_ids, is_named_by_design, table.remarks + remarks)


def surprises(library: Designs, history: Designs) -> list[str]:
    """What a reader might take for the same as something in the history, and the model does not."""
    remarks = []
    for name in history.text:
        if not history.design or name != history.design["column"]:
            if new := sorted(set(library.frame[name].dropna()) - set(history.frame[name].dropna())):
                remarks.append(
                    f"Values of {quoted([name])} that the history lacks, as they are spelled: {quoted(new)}."
                )
        elif history.design["kind"] == "smiles":
            measured = set(history.frame[name].map(_largest_fragment))
            if count := library.frame[name].map(_largest_fragment).isin(measured).sum():
                remarks.append(
                    f"Library molecules that were measured as another salt or mixture, and are kept: {count:,}."
                )
    return remarks


def _largest_fragment(smiles: str) -> str:
    return max(smiles.split("."), key=len)


def read_like(
    history: History, data: bytes, id_column: str, names: Sequence[str], reading: FileOptions, *, required: bool
) -> Table:
    """Those of these columns of the history that another table has, read in the same way."""
    columns = [
        Column(name, "descriptor" if name in history.table.numeric else "text", required)
        for name in names
        if name != id_column
    ]
    return read_table(data, Schema(id_column, columns, "unused"), reading)


def listed_in(chosen: bytes, history: History, designs: Designs, id_column: str, reading: FileOptions) -> Flags:
    """Which rows of the history a file names: by their design if it has that, and otherwise by id."""
    with about("chosen"):
        table = read_like(history, chosen, id_column, list(designs.frame), reading, required=False)
        if by_design := _comparable(designs, [*table.by_name(), *[id_column] * (not table.numbered)]):
            ours = Designs(designs.frame[by_design], designs.design)
            return np.isin(ours.keys, Designs.of(table, by_design, designs.design).keys)
    if table.numbered or history.table.numbered:
        why = f"The chosen table needs {quoted(list(designs.frame))}, or it and the history need {quoted([id_column])}."
        raise TiltcertError("invalid-table", why)
    return np.isin(np.array(history.table.ids, object), table.ids)


def ordered_before(client: Routes, studies: Sequence[Study], designs: Designs) -> tuple[Flags, Flags]:
    """Which rows of the history were on an order or in a pilot of these studies, and which ranked with such an order.

    An order takes the library's best by its model. The rows that it would have taken too are then better than what is
    left, whatever a later model says of them, and would make a later floor too high.
    """
    ordered = np.zeros(len(designs.frame), bool)
    alike = np.zeros(len(designs.frame), bool)
    for study in (study for study in studies if _shared_columns(designs, study)):
        rows = list(client.rows(study, "ordered"))
        places = matching_rows(designs, study, rows)
        ordered |= places >= 0
        if (places >= 0).any() and (study["recipe"] or {}).get("cross_fitted"):
            made = {rows[place][study["id_column"]] for place in places[places >= 0].tolist()}
            alike |= matching_rows(designs, study, _ranking_with(client, study, made)) >= 0
    return ordered, alike & ~ordered


def _ranking_with(client: Routes, study: Study, made: Set[str]) -> list[dict[str, Any]]:
    """The study's calibration rows that its model put at or above the lowest of the designs that were made."""
    results = client.certificate(next(client.items("certificates", study=study)))["results"]
    lowest = _merits(study, [row for row in results if row["id"] in made]).min(initial=np.inf)
    rows = list(client.rows(study, "calibration"))
    return list(compress(rows, _merits(study, rows) >= lowest))


def _merits(study: Study, rows: Sequence[Mapping[str, Any]]) -> Floats:
    names = [f"mu_{target['response']}" for target in study["targets"]] or ["mu"]
    return merit(study, np.array([[row[name] for row in rows] for name in names], float))


def merit(study: Study, predicted: Floats) -> Floats:
    """What the study ranks designs by, from predictions (responses, designs)."""
    if not study["targets"]:
        return orient(study["goal"], np.asarray(predicted[0]))
    chances = [
        Criterion(target["at_least"], target["at_most"]).probability(mu, np.full(len(mu), target["error"]))
        for target, mu in zip(study["targets"], predicted, strict=True)
    ]
    return np.asarray(np.prod(chances, axis=0))


def matching_rows(designs: Designs, study: Study, rows: list[dict[str, object]]) -> Integers:
    """For each of `designs`, its place among these rows of a study, or −1."""
    if not rows or not (pairs := _shared_columns(designs, study)):
        return np.full(len(designs.frame), -1)
    theirs = pd.DataFrame(rows, dtype=object)
    ours = designs.frame[list(pairs)]
    same = pd.DataFrame({name: theirs[pairs[name]].astype(ours[name].dtype) for name in pairs})
    places = {key: place for place, key in enumerate(Designs(same, None).keys.tolist())}
    return np.array([places.get(key, -1) for key in Designs(ours, None).keys.tolist()])


def frozen_studies(client: Routes) -> list[Study]:
    """Of any response: one assay goes by several names, and a model that chose for one property biases others too."""
    return [study for study in cast(list[Study], list(client.items("studies"))) if study["state"] != "open"]


def _shared_columns(designs: Designs, study: Study) -> dict[str, str]:
    """The study's name for each of our features by which designs can be compared, if it is about such designs."""
    names = {normalised(name): name for name in study["features"]}
    if designs.design and study["design"] and designs.design["kind"] == study["design"]["kind"]:
        pairs = {designs.design["column"]: study["design"]["column"]}
    else:
        pairs = {name: names[normalised(name)] for name in designs.frame if normalised(name) in names}
        # Rounds may differ in a feature or two. A study with few of ours is about other designs.
        pairs = pairs if 2 * len(pairs) > len(designs.frame.columns) else {}
    is_alike = all((name in designs.text) == (pairs[name] in (study["text_features"] or ())) for name in pairs)
    return pairs if is_alike else {}


def _comparable(designs: Designs, columns: Sequence[str]) -> list[str]:
    """The features by which a table of these columns can be compared with `designs`, if there are any."""
    if set(designs.frame) <= set(columns):
        return list(designs.frame)
    return [designs.design["column"]] if designs.design and designs.design["column"] in columns else []
