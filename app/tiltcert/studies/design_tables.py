"""A study's tables of designs: how they are read, predicted, identified and stored."""

import hashlib
from collections.abc import Sequence
from functools import cached_property

import msgspec
import numpy as np

from tiltcert.conformal.designs import Designs
from tiltcert.core import limits
from tiltcert.core.errors import CellError
from tiltcert.numerics.arrays import Flags, Floats, Integers, Keys, Text, pack, rounded, unpack
from tiltcert.numerics.orientation import orient
from tiltcert.numerics.row_keys import row_keys
from tiltcert.schema.vocabulary import TableRole
from tiltcert.store import Store
from tiltcert.store.entries import Blob
from tiltcert.studies.study import StoredTable, Study
from tiltcert.surrogates.surrogate import Surrogate, UnpredictableRow
from tiltcert.tables.columns import Column, Schema
from tiltcert.tables.design_columns import MODEL_COLUMNS, feature_columns, model_columns
from tiltcert.tables.table import Table, invalid

_LAST_DIGITS = 1e-12


class DesignTable(msgspec.Struct, dict=True):
    """Features are in the study's order, and `mu` is in the response's own direction."""

    ids: list[str]
    numbers: Floats
    text: dict[str, Text]
    given: dict[str, Floats]  # those of MODEL_COLUMNS that the table had
    predicted: dict[str, Floats] = {}  # μ and σ from the surrogate

    @classmethod
    def stored(cls, store: Store, study: Study, role: TableRole) -> "DesignTable | None":
        return unpack(store.read.blob(study.tables[role].blob), cls) if role in study.tables else None

    @classmethod
    def of(cls, table: Table, study: Study) -> "DesignTable":
        given = {
            name: table.column(name).copy()
            for name in MODEL_COLUMNS
            if name in table.numeric[-3:] and name not in study.features
        }
        if "sigma" in given:
            table.refuse(np.flatnonzero(given["sigma"] < 1 / limits.MAGNITUDE), "sigma", "σ must be above zero.")
        width = len(table.numeric) - len(given)
        text = {name: table.text[name] for name in study.features if name in table.text} if table.text else {}
        return cls(table.ids, np.ascontiguousarray(table.numbers[:, :width]), text, given)

    @classmethod
    def joined(cls, tables: Sequence["DesignTable"]) -> "DesignTable":
        """Tables of one study, end to end, with the columns that all of them have."""
        if len(tables) == 1:
            return tables[0]
        first = tables[0]
        given = [name for name in first.given if all(name in table.given for table in tables)]
        return cls(
            [id for table in tables for id in table.ids],
            np.concatenate([table.numbers for table in tables]),
            {name: [word for table in tables for word in table.text[name]] for name in first.text},
            {name: np.concatenate([table.given[name] for table in tables]) for name in given},
        )

    def __len__(self) -> int:
        return len(self.ids)

    @cached_property
    def feature_keys(self) -> Keys:
        return row_keys(self.numbers, self.words)

    @property
    def width(self) -> int:
        """How many features it holds. A training table of ids alone has none."""
        return int(self.numbers.shape[1]) + len(self.text)

    @property
    def size(self) -> int:
        """Roughly the bytes that it takes in memory, with what is worked out from it."""
        return self.numbers.nbytes + 250 * len(self) * (1 + len(self.text))

    def numeric(self, study: Study) -> list[str]:
        return [name for name in study.features if name not in self.text] if self.width else []

    @property
    def words(self) -> list[Text]:
        return list(self.text.values())

    def design_keys(self, columns: list[str]) -> Keys:
        """Equal exactly where the features and the given `columns` are, whatever the id."""
        if not columns:
            return self.feature_keys
        return row_keys(np.column_stack([self.feature_keys, *(self.given[name].view(np.uint64) for name in columns)]))

    def record_keys(self, study: Study) -> Keys:
        """A record is an id with its features, or with μ where there are none.

        Comparable between studies, and rounded, so that a trip through a spreadsheet hides no overlap.
        """
        names = [name.casefold() for name in self.numeric(study)]
        numbers = (
            self.numbers[:, sorted(range(len(names)), key=names.__getitem__)]
            if self.width
            else self.given["mu"][:, None]
        )
        return row_keys(
            rounded(numbers), [self.ids, *(self.text[name] for name in sorted(self.text, key=str.casefold))]
        )

    @cached_property
    def identities(self) -> Keys:
        """Equal for the same design, even after a trip through a spreadsheet. Without features, each id is one."""
        return row_keys(rounded(self.numbers), self.words) if self.width else self.id_keys()

    @cached_property
    def distinct(self) -> Flags:
        """Marks the first row of each design."""
        first = np.zeros(len(self), bool)
        first[np.unique(self.identities, return_index=True)[1]] = True
        return first

    def id_keys(self) -> Keys:
        """A hash of each id."""
        return row_keys(np.empty((len(self), 0)), [self.ids])

    def content(self) -> str:
        keys = row_keys(self.design_keys(list(self.given))[:, None], [self.ids])
        return hashlib.sha256(np.sort(keys).tobytes() + " ".join(self.given).encode()).hexdigest()

    def packed(self) -> tuple[StoredTable, Blob]:
        """What the study records of it, and its bytes."""
        blob = Blob.of(pack(self))
        flags = {"has_sigma": "sigma" in self.given, "has_log_weight": "log_weight" in self.given}
        return StoredTable(rows=len(self), content=self.content(), blob=blob.digest, **flags), blob

    def matches(self, other: "DesignTable") -> bool:
        """Whether it has the same rows, in any order. CSV readers differ in a number's last digit, so that may."""
        if (len(self), self.width, list(self.text), list(self.given)) != (
            len(other),
            other.width,
            list(other.text),
            list(other.given),
        ):
            return False
        one, two = (table.take(np.argsort(np.array(table.ids, object))) for table in (self, other))
        numbers = zip((one.numbers, *one.given.values()), (two.numbers, *two.given.values()), strict=True)
        return (one.ids, one.text) == (two.ids, two.text) and all(
            np.allclose(ours, theirs, _LAST_DIGITS, 0, equal_nan=True) for ours, theirs in numbers
        )

    def take(self, rows: Integers) -> "DesignTable":
        listed = rows.tolist()
        return DesignTable(
            [self.ids[row] for row in listed],
            self.numbers[rows],
            {name: [words[row] for row in listed] for name, words in self.text.items()},
            *({name: values[rows] for name, values in part.items()} for part in (self.given, self.predicted)),
        )

    def designs(self, goal: str) -> Designs:
        model = self.given | self.predicted
        sigma = model["sigma"] if "sigma" in model else np.ones(len(self))
        mu = orient(goal, model["mu"])
        return Designs(self.numbers, self.words, self.feature_keys, mu, sigma, self.given.get("log_weight"))

    def rows(self, span: slice, study: Study) -> list[dict[str, object]]:
        model = {name: values[span].tolist() for name, values in (self.given | self.predicted).items()}
        numbers = dict(zip(self.numeric(study), self.numbers[span].T.tolist(), strict=True))
        columns = (
            {study.settings.id_column: self.ids[span]}
            | model
            | numbers
            | {name: w[span] for name, w in self.text.items()}
        )
        return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def schema(study: Study, role: TableRole, *, also_needs: Sequence[str] = ()) -> Schema:
    settings = study.settings
    columns = feature_columns(study.features, study.text_features, required=role != "training")
    if role != "training":
        columns += model_columns(study.features, has_surrogate=bool(settings.surrogate), also_needs=also_needs)
    elif not study.features and not settings.surrogate:
        columns.append(Column("mu", "number", required=False))  # all that there is to know a record by
    if role == "calibration":
        columns.append(Column(settings.response, "text", required=False))
    return Schema(settings.id_column, columns, "optional" if role in ("candidates", "support") else "unique")


def predict(
    surrogate: Surrogate, designs: DesignTable, features: list[str], source: Table | None, rows: Integers | range
) -> dict[str, Floats]:
    """μ and σ for `designs`, which are those `rows` of the uploaded `source`."""
    try:
        mu, sigma = surrogate.predict(designs.numbers, designs.words)
    except UnpredictableRow as failure:
        column = None if failure.column is None else features[failure.column]
        why = (
            "The surrogate gives no finite prediction for this row. It does not accept a missing value, a "
            "category that it never saw, or a number so far out of range."
        )
        fault = (
            source.fault(rows[failure.row], column, why)
            if source
            else CellError(row=None, id=designs.ids[failure.row], column=column, detail=why)
        )
        raise invalid([fault]) from None
    return {"mu": mu, "sigma": sigma}
