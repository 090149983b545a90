"""A seeded random split of a history."""

import csv
import io
from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from tiltcert.core.errors import TiltcertError
from tiltcert.featurisers import spelling
from tiltcert.schema.files import FileOptions
from tiltcert.tables.columns import Column, Schema
from tiltcert.tables.reader import read_table
from tiltcert.tables.table import Table

# A column with no more values than this may be a solvent or a ligand, which every part should have.
_MOST_CATEGORIES = 50


def split_history(
    history: bytes,
    shares: dict[str, float],
    *,
    id_column: str,
    group: str | None,
    seed: int,
    sheet: str | None,
) -> tuple[dict[str, tuple[int, bytes]], list[str]]:
    """Each part's row count and CSV, and any remarks. Training takes what `shares` leave.

    Cells are copied as they were written. Rows that share an id, a sequence or a molecule stay together.
    """
    if sum(shares.values()) >= 1:
        raise TiltcertError("invalid-request", "The shares leave no rows for training.")
    shares = {"training": 1 - sum(shares.values())} | {name: share for name, share in shares.items() if share}
    by_id = group == id_column
    named = [Column(group, "text")] if group and not by_id else []
    table = read_table(
        history, Schema(id_column, named, "any" if by_id else "unused", others="text"), FileOptions(sheet=sheet)
    )
    labels = table.ids if group is None or by_id else [label or "" for label in table.text[group]]
    table.refuse((row for row, label in enumerate(labels) if not label), group, "The row has no group.")
    table.refuse((row for row, id in enumerate(table.ids) if not id), id_column, "The row has no id.")
    ids = _ids(labels if group and table.numbered else table.ids)
    grouped = len(set(labels))
    labels = _joined(labels, [table.ids, *_designs(table)])
    if len(set(table.ids)) < len(table) or len(set(labels)) < grouped:
        table.remarks.append("Replicates were kept together, and those that shared an id were numbered apart.")

    # Whole groups are dealt out in a random order, each to the part in which its middle row falls.
    _, member, sizes = np.unique(np.array(labels, object), return_inverse=True, return_counts=True)
    order = np.random.default_rng(seed).permutation(len(sizes))
    middle = np.empty(len(sizes))
    middle[order] = (np.cumsum(sizes[order]) - sizes[order] / 2) / len(table)
    part_of_row = np.cumsum(list(shares.values()))[:-1].searchsorted(middle)[member]

    rows = list(zip(ids, *table.text.values(), strict=True))
    parts = {}
    for index, name in enumerate(shares):
        if not len(members := np.flatnonzero(part_of_row == index)):
            raise TiltcertError("invalid-request", f"There are too few rows or groups for a {name} part.")
        # Semicolons stay, because they bear on how a number such as 1.234 is read.
        writer = csv.writer(text := io.StringIO(), delimiter=";" if table.semicolons else ",")
        writer.writerows([[id_column, *table.text], *(rows[row] for row in members)])
        parts[name] = len(members), text.getvalue().encode()
    return parts, table.remarks


def _designs(table: Table) -> Iterator[list[str]]:
    """Each column of sequences, mutation lists or SMILES, as it is written."""
    for cells in table.text.values():
        if len(set(cells)) > _MOST_CATEGORIES and (kind := spelling.kind_of(cells)):
            try:
                yield spelling.canonical(kind, cells)
            except (spelling.BadDesigns, TiltcertError):  # whoever reads the column as designs will name the fault
                yield [cell or f"row {row}" for row, cell in enumerate(cells)]


def _joined(labels: list[str], others: Sequence[Sequence[str]]) -> list[str]:
    """Gives one label to rows that are linked by their label or by a value in any of the other columns."""
    firsts = [np.unique(np.array(each, object), return_index=True, return_inverse=True) for each in (labels, *others)]
    linked = np.concatenate([first[inverse] for _, first, inverse in firsts])
    rows = np.tile(np.arange(len(labels)), len(firsts))
    _, component = connected_components(
        coo_array((np.ones(len(rows)), (rows, linked)), shape=(len(labels), len(labels))), directed=False
    )
    first_of = np.unique(component, return_index=True)[1]
    return [labels[row] for row in first_of[component].tolist()]


def _ids(labels: list[str]) -> list[str]:
    """Ids that a person can read: the group's name, numbered where the group has several rows."""
    sizes = Counter(labels)
    seen = Counter[str]()
    ids = []
    for label in labels:
        seen[label] += 1
        ids.append(label if sizes[label] == 1 else f"{label} #{seen[label]}")
    return ids
