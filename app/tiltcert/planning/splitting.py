"""A seeded random split of a history."""

import csv
import io
from collections import Counter

import numpy as np

from tiltcert.core.errors import TiltcertError
from tiltcert.schema.files import FileOptions
from tiltcert.tables.columns import Column, Schema
from tiltcert.tables.reader import read_table


def split_history(
    history: bytes,
    shares: dict[str, float],
    *,
    id_column: str,
    group: str | None,
    seed: int,
    sheet: str | None,
) -> dict[str, tuple[int, bytes]]:
    """Each part's row count and CSV. Training takes what `shares` leave. Cells are copied as they were written."""
    if sum(shares.values()) >= 1:
        raise TiltcertError("invalid-request", "The shares leave no rows for training.")
    shares = {"training": 1 - sum(shares.values())} | {name: share for name, share in shares.items() if share}
    by_id = group == id_column
    named = [Column(group, "text")] if group and not by_id else []
    table = read_table(
        history, Schema(id_column, named, "any" if by_id else "optional", others="text"), FileOptions(sheet=sheet)
    )
    labels = table.ids if group is None or by_id else [label or "" for label in table.text[group]]
    table.refuse((row for row, label in enumerate(labels) if not label), group, "The row has no group.")
    ids = _ids(labels) if group and (by_id or table.numbered) else table.ids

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
    return parts


def _ids(labels: list[str]) -> list[str]:
    """Ids that a person can read: the group's name, numbered where the group has several rows."""
    sizes = Counter(labels)
    seen = Counter[str]()
    ids = []
    for label in labels:
        seen[label] += 1
        ids.append(label if sizes[label] == 1 else f"{label} #{seen[label]}")
    return ids
