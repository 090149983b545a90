"""The designs that could be made, and other tables that are read like the history."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from tiltcert.client.study_inputs import about
from tiltcert.core.errors import TiltcertError, quoted
from tiltcert.numerics.arrays import Flags, Keys
from tiltcert.planning.history import Designs, History
from tiltcert.schema.files import FileOptions
from tiltcert.tables.columns import Column, Schema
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


def _comparable(designs: Designs, columns: Sequence[str]) -> list[str]:
    """The features by which a table of these columns can be compared with `designs`, if there are any."""
    if set(designs.frame) <= set(columns):
        return list(designs.frame)
    return [designs.design["column"]] if designs.design and designs.design["column"] in columns else []
