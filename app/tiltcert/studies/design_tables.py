"""A study's tables of designs: how they are read, predicted, identified and stored."""

import hashlib
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from itertools import takewhile
from typing import Any

import msgspec
import numpy as np

from tiltcert.conformal.criteria import Criterion
from tiltcert.conformal.designs import Designs
from tiltcert.core import limits
from tiltcert.core.errors import TiltcertError, quoted
from tiltcert.numerics.arrays import Flags, Floats, Integers, Keys, Text, pack, rounded, unpack
from tiltcert.numerics.orientation import orient
from tiltcert.numerics.row_keys import row_keys
from tiltcert.schema.files import FileOptions
from tiltcert.schema.vocabulary import TableRole
from tiltcert.store import Store
from tiltcert.store.entries import Blob
from tiltcert.studies.study import Settings, StoredTable, Study
from tiltcert.tables.columns import MISSING_COLUMN, Column, Schema
from tiltcert.tables.design_columns import canonical_designs, feature_columns, model_columns
from tiltcert.tables.table import Table, unreadable

_LAST_DIGITS = 1e-12


class DesignTable(msgspec.Struct, dict=True):
    """Features are in the study's order, and `mu` is in the response's own direction."""

    ids: list[str]
    numbers: Floats
    text: dict[str, Text]
    given: dict[str, Floats]  # each μ, σ and log weight that the table had
    predicted: dict[str, Floats] = {}  # μ and σ from the surrogate

    @classmethod
    def stored(cls, store: Store, study: Study, role: TableRole) -> "DesignTable | None":
        return unpack(store.read.blob(study.tables[role].blob), cls) if role in study.tables else None

    @classmethod
    def of(cls, table: Table, study: Study) -> "DesignTable":
        # The schema puts the features first.
        names = takewhile(lambda name: name not in study.features, reversed(table.numeric))
        given = {name: table.column(name).copy() for name in list(names)[::-1]}
        for name in (name for name in given if name.startswith("sigma")):
            table.refuse(np.flatnonzero(given[name] < 1 / limits.MAGNITUDE), name, "σ must be above zero.")
        width = len(table.numeric) - len(given)
        if (design := study.settings.design) and (
            design.column in table.text or design.column == study.settings.id_column
        ):
            if design.column not in table.text and table.numbered:
                raise unreadable(MISSING_COLUMN, column=design.column)
            table.text[design.column] = canonical_designs(table, design.column, design.kind)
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
            else next(iter(self.given.values()))[:, None]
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
        return StoredTable(rows=len(self), content=self.content(), blob=blob.digest), blob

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

    @cached_property
    def unpredicted(self) -> Flags:
        """Marks the candidates for which the caller's model gave no value."""
        missing = np.zeros(len(self), bool)
        for values in self.given.values():
            missing |= np.isnan(values)
        return missing

    def designs(self, settings: Settings) -> Designs:
        model = self.given | self.predicted
        mu = self.chances(settings).prod(axis=0) if settings.targets else orient(settings.goal, model["mu"])
        sigma = model["sigma"] if "sigma" in model else np.ones(len(self))
        if self.given and self.unpredicted.any():
            # Any finite values will do, because such a design is kept out of the fit and outside the support.
            mu = np.where(self.unpredicted, 0, mu)
            sigma = np.where(self.unpredicted, 1, sigma)
        design = (list(self.text).index(settings.design.column), settings.design.kind) if settings.design else None
        return Designs(self.numbers, self.words, self.feature_keys, mu, sigma, self.given.get("log_weight"), design)

    def by_target(self, settings: Settings) -> dict[str, Floats]:
        """Each target's μ, and its σ, which is the model's own, or else the table's, or else the target's error."""
        model = self.given | self.predicted
        columns: dict[str, Floats] = {}
        for target in settings.targets:
            mu, sigma = (f"{part}_{target.response}" for part in ("mu", "sigma"))
            if sigma not in model and not (target.error or Criterion(target.at_least, target.at_most).is_hit_or_miss):
                why = f"The prediction of {quoted([target.response])} needs a typical error"
                raise TiltcertError(
                    "invalid-table", f"{why}: add a {quoted([sigma])} column, or give the target an error."
                )
            columns |= {
                mu: model[mu],
                sigma: model[sigma] if sigma in model else np.full(len(self), target.error or 1.0),
            }
        return columns

    def chances(self, settings: Settings) -> Floats:
        """(targets, n): each design's probability of meeting each one."""
        columns = self.by_target(settings)
        return np.array(
            [
                Criterion(each.at_least, each.at_most).probability(
                    columns[f"mu_{each.response}"], columns[f"sigma_{each.response}"]
                )
                for each in settings.targets
            ]
        )

    def columns(self, study: Study) -> dict[str, Any]:
        """As the table is read back."""
        numbers = dict(zip(self.numeric(study), self.numbers.T, strict=True))
        ids = {study.settings.id_column: self.ids}
        return {**ids, **self.given, **self.predicted, **numbers, **self.text, **ids}


def schema(
    study: Study, role: TableRole, *, also_needs: Sequence[str] = (), reading: FileOptions | None = None
) -> Schema:
    """A candidate may lack a prediction only if the caller has said how that is written."""
    settings = study.settings
    view = study.outline()
    columns = feature_columns(view, required=role != "training")
    if role != "training":
        may_be_missing = role == "candidates" and bool(reading and reading.no_value)
        columns += model_columns(view, also_needs=also_needs, may_be_missing=may_be_missing)
    elif not study.features:
        columns.append(replace(model_columns(view)[0], required=False))  # all that there is to know a record by
    if role == "calibration":
        measured = dict.fromkeys(name for assay in study.assays for name in (assay.response, assay.column))
        columns += [Column(name, "text", required=False) for name in measured]
    return Schema(settings.id_column, columns, "optional" if role in ("candidates", "support") else "unique")
