"""A table of measured designs, and which of its columns describe a design."""

import re
import unicodedata
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from tiltcert.core.errors import TiltcertError, quoted
from tiltcert.featurisers import spelling
from tiltcert.numerics.arrays import Floats, Keys, Text, rounded
from tiltcert.numerics.row_keys import row_keys
from tiltcert.planning import leaks
from tiltcert.schema.files import FileOptions
from tiltcert.schema.replies import Design
from tiltcert.schema.vocabulary import DesignKind
from tiltcert.tables.columns import Column, Schema, normalised
from tiltcert.tables.design_columns import canonical_designs
from tiltcert.tables.measurements import Assay
from tiltcert.tables.reader import read_table
from tiltcert.tables.table import Table

_MOST_LEVELS = 50
# With fewer values a column is a category, even if those look like sequences, as DMF and THF do.
_FEWEST_DESIGNS = 10
# Columns that say where a row came from, and nothing about its design.
_BOOKKEEPING = re.compile(r"(.* )?id|unnamed: \d+|index|split|set|fold|round|plate|well|date|notes?|comments?")
_KINDS = {"sequence": "sequences", "mutations": "mutation lists", "smiles": "SMILES"}


@dataclass(frozen=True)
class Columns:
    """What the caller said of a history's columns. The rest is worked out."""

    id_column: str
    features: list[str] | None
    exclude: Sequence[str]
    design: str | None  # "COLUMN" or "COLUMN:KIND"


@dataclass(frozen=True)
class Designs:
    """The features of some designs, with the design column in its one spelling."""

    frame: pd.DataFrame
    design: Design | None

    @classmethod
    def of(cls, table: Table, features: Sequence[str], design: Design | None) -> "Designs":
        columns = table.by_name()
        for name in set(features) & table.text.keys():  # macOS writes an accent as a letter of its own
            columns[name] = [word and unicodedata.normalize("NFC", word) for word in table.text[name]]
        if design and design["column"] in features:
            columns[design["column"]] = canonical_designs(table, design["column"], design["kind"])
        series = {name: pd.Series(columns[name], dtype=float if name in table.numeric else object) for name in features}
        return cls(pd.DataFrame(series), design)

    @property
    def text(self) -> list[str]:
        return list(self.frame.select_dtypes(object))

    @cached_property
    def keys(self) -> Keys:
        """Equal for the rows of one design, whatever the order of the columns."""
        frame = self.frame[sorted(self.frame)]
        numbers = rounded(frame.select_dtypes(float).to_numpy(float))
        return row_keys(numbers, [words.tolist() for _, words in frame.select_dtypes(object).items()])

    def take(self, rows: np.ndarray) -> "Designs":
        taken = Designs(self.frame.iloc[rows].reset_index(drop=True), self.design)
        if "keys" in vars(self):
            vars(taken)["keys"] = self.keys[rows]
        return taken


class History:
    def __init__(self, data: bytes, assays: Sequence[Assay], columns: Columns, reading: FileOptions) -> None:
        self._columns = columns
        self._design_column: str | None = None
        self._design_kind: DesignKind | None = None
        if columns.design:
            self._design_column, self._design_kind = spelling.named(columns.design)
        self.assays = assays
        self.table = read_table(data, self._schema(), reading)
        self.remarks = self.table.remarks
        self.readings = [assay.read(self.table) for assay in assays]
        for assay, readings in zip(assays, self.readings, strict=True):
            if not readings.received.any():
                raise TiltcertError("invalid-table", f"The column {quoted([assay.column])} has no value in any row.")
        unusable = {*(assay.column for assay in assays), *columns.exclude}
        self.possible = [name for name in self.table.by_name() if name not in unusable]

    def designs(self, known_beforehand: Collection[str]) -> Designs:
        """By the columns among `known_beforehand` that can be features. The remarks say what became of the others."""
        named = self._columns.features
        columns = [name for name in self.possible if name in known_beforehand]
        design = self._design(columns)
        others = [name for name in columns if not design or name != design["column"]]
        if named is None:
            self._remark("Left out, as not in the library", [name for name in self.possible if name not in columns])
            others = self._without("Left out, as labels or empty", filter(self._is_label, others), others)
        if not others and design is None:
            design = self._design_from_ids()
        if named is None:
            others = self._without_leaks(others, has_design=design is not None)
        if design:
            self.remarks.append(f"Took {quoted([design['column']])} for {_KINDS[design['kind']]}.")
        return Designs.of(self.table, [*([design["column"]] if design else []), *others], design)

    def _schema(self) -> Schema:
        columns = self._columns
        design = [self._design_column] if self._design_column and self._design_column != columns.id_column else []
        features = [name for name in columns.features or () if name not in design and name != columns.id_column]
        named = [
            *(Column(assay.column, "reading") for assay in self.assays),
            *(Column(name, "unknown") for name in features),
            *(Column(name, "text") for name in (*design, *columns.exclude)),
        ]
        if len({normalised(name) for name in (columns.id_column, *(column.name for column in named))}) <= len(named):
            raise TiltcertError(
                "invalid-request", "The id, the response, the features and the excluded columns must all differ."
            )
        return Schema(columns.id_column, named, "unused", others="unknown" if columns.features is None else None)

    def _cells(self, column: str) -> Text:
        return self.table.text.get(column) or list(self.table.ids)

    def _design(self, columns: Sequence[str]) -> Design | None:
        if column := self._design_column:
            return {"column": column, "kind": self._design_kind or spelling.required_kind(column, self._cells(column))}
        text = {name: self.table.text[name] for name in columns if name in self.table.text}
        kinds = {
            name: kind
            for name, cells in text.items()
            if len(set(cells)) >= _FEWEST_DESIGNS and (kind := spelling.kind_of(cells))
        }
        if len(kinds) > 1:
            raise TiltcertError(
                "invalid-table", f"The columns {quoted(list(kinds))} could each be the design. Name one with `design`."
            )
        return next((Design(column=name, kind=kind) for name, kind in kinds.items()), None)

    def _design_from_ids(self) -> Design:
        if not self.table.numbered and (kind := spelling.kind_of(list(self.table.ids))):
            return {"column": self._columns.id_column, "kind": kind}
        why = "No column describes the designs: there are no numbers, categories, sequences, mutation lists or SMILES."
        raise TiltcertError("invalid-table", " ".join([why, *self.remarks, "Name the column with `design`."]))

    def _is_label(self, name: str) -> bool:
        """Text with a new value on most rows is a name, which one-hot columns cannot learn from."""
        if _BOOKKEEPING.fullmatch(normalised(name)):
            return True
        if name in self.table.numeric:
            return bool(np.isnan(self.table.column(name)).all())
        return not 0 < len(set(self.table.text[name]) - {None}) <= min(_MOST_LEVELS, len(self.table) // 2)

    def _without_leaks(self, names: list[str], *, has_design: bool) -> list[str]:
        for assay, readings in zip(self.assays, self.readings, strict=True):
            numbers: dict[str, Floats] = {name: self.table.column(name) for name in names if name in self.table.numeric}
            classes = leaks.classes_of(readings.value, numbers)
            if has_design:
                names = self._without(f"Left out, as worked out from {quoted([assay.response])}", classes, names)
            if copies := leaks.copies_of(readings.value, numbers) + classes * (not has_design):
                raise TiltcertError(
                    "invalid-table",
                    f"{quoted([assay.response])} can be worked out from {quoted(copies)}, so those seem measurements "
                    "of it, which a new design will not have. Leave them out with `exclude`. If they are known "
                    "beforehand, list the `features`.",
                )
        return names

    def _without(self, why: str, dropped: Iterable[str], names: list[str]) -> list[str]:
        dropped = list(dropped)
        self._remark(why, dropped)
        return [name for name in names if name not in dropped]

    def _remark(self, why: str, names: Sequence[str]) -> None:
        if names:
            self.remarks.append(f"{why}: {quoted(names, 10)}.")
