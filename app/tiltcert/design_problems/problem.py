"""A design problem as it is stored: its settings, its library and its measurements."""

from typing import Literal, cast

import msgspec
import numpy as np
from pydantic import BaseModel

from tiltcert.conformal import ridge
from tiltcert.core import limits
from tiltcert.core.errors import TiltcertError
from tiltcert.numerics.arrays import Floats, pack, unpack
from tiltcert.schema import replies
from tiltcert.schema.design_problems import ProblemSettings
from tiltcert.schema.files import FileOptions
from tiltcert.schema.vocabulary import Goal
from tiltcert.store import Store, documents
from tiltcert.store.documents import Change, Document
from tiltcert.store.entries import Blob, new_id
from tiltcert.tables.columns import Column, Schema
from tiltcert.tables.reader import Source, read_table
from tiltcert.tables.table import Table

Part = Literal["library", "measurements"]


class Settings(BaseModel):
    response: str
    features: list[str]
    penalty: float
    degree: int
    name: str | None
    id_column: str
    goal: Goal
    unit: str | None

    @property
    def terms(self) -> int:
        return ridge.term_count(len(self.features), self.degree)


class Rows(msgspec.Struct):
    """Sorted by id and then value, so that the same rows in any order are the same table."""

    ids: list[str]
    numbers: Floats  # a library's features and then its prior, or one column of responses


class StoredRows(BaseModel):
    rows: int
    blob: str


class DesignProblem(Document):
    kind = "design-problem"

    settings: Settings
    tables: dict[Part, StoredRows] = {}

    def rows(self, store: Store, part: Part) -> Rows:
        if part not in self.tables:
            raise TiltcertError("missing-table", f"The design problem has no {part} yet. PUT that table first.")
        return unpack(store.read.blob(self.tables[part].blob), Rows)

    def view(self) -> replies.DesignProblem:
        tables = {part: {"rows": table.rows} for part, table in self.tables.items()}
        view = {"id": self.id, "created_at": self.created_at, **self.settings.model_dump(), "tables": tables}
        return cast(replies.DesignProblem, view)


def create_problem(store: Store, request: ProblemSettings, actor: str) -> DesignProblem:
    settings = Settings(**request.model_dump())
    names = [settings.id_column, settings.response, "prior", *settings.features]
    if len(set(names)) < len(names):
        raise TiltcertError(
            "invalid-request",
            "The id column, the response, 'prior' and each feature need names of their own.",
        )
    if settings.terms > limits.DESIGN_TERMS:
        why = f"These features make {settings.terms:,} terms, and the limit is {limits.DESIGN_TERMS:,}."
        raise TiltcertError("too-large", f"{why} Use fewer features, or degree 1.")
    new = DesignProblem(id=new_id("dp"), settings=settings)
    problem = documents.create(store, new, actor, name=settings.name, details=settings.model_dump(exclude={"features"}))
    if problem.settings != settings:
        raise TiltcertError(
            "name-taken", "A design problem of this name exists with other settings. Choose a new name."
        )
    return problem


def put_library(store: Store, problem: DesignProblem, source: Source, reading: FileOptions, actor: str) -> Table:
    settings = problem.settings
    columns = [
        *(Column(name, "feature") for name in settings.features),
        Column("prior", "number", required=False),
    ]
    table = read_table(source, Schema(settings.id_column, columns), reading)
    if len(table) * settings.terms > limits.DESIGN_CELLS:
        most = limits.DESIGN_CELLS // settings.terms
        raise TiltcertError(
            "too-large",
            f"With {settings.terms:,} terms a library may hold {most:,} designs. Use fewer, or degree 1.",
        )
    for name in settings.features:
        table.refuse(np.flatnonzero(np.isnan(table.column(name))), name, "A library's features cannot be missing.")
    prior = table.column("prior") if "prior" in table else np.ones(len(table))
    table.refuse(
        np.flatnonzero(prior <= 0),
        "prior",
        "A prior must be above zero: every design could have been measured.",
    )
    _replace(
        store,
        problem,
        "library",
        table.ids,
        np.column_stack([table.numbers[:, : len(settings.features)], prior]),
        actor,
    )
    return table


def put_measurements(store: Store, problem: DesignProblem, source: Source, reading: FileOptions, actor: str) -> Table:
    settings = problem.settings
    known = set(problem.rows(store, "library").ids)
    table = read_table(source, Schema(settings.id_column, [Column(settings.response, "reading")], "any"), reading)
    limits.require_at_most(len(table), limits.DESIGN_MEASUREMENTS, "measurements; with more, hold some out for a study")
    readings = table.readings(settings.response)
    why = "A design problem needs an exact response in every row, and cannot take one such as '<5' or none."
    table.refuse(np.flatnonzero(~readings.received | (readings.relation != 0)), settings.response, why)
    strays = (row for row, id in enumerate(table.ids) if id not in known)
    table.refuse(strays, settings.id_column, "The library has no design with this id.")
    _replace(store, problem, "measurements", table.ids, table.numbers, actor)
    return table


def _replace(store: Store, problem: DesignProblem, part: Part, ids: list[str], numbers: Floats, actor: str) -> None:
    last = numbers[:, -1].tolist()
    order = sorted(range(len(ids)), key=lambda row: (ids[row], last[row]))
    blob = Blob.of(pack(Rows([ids[row] for row in order], numbers[order])))
    stored = StoredRows(rows=len(ids), blob=blob.digest)

    def decide(problem: DesignProblem) -> Change | None:
        change = Change(f"{part}-uploaded", {"tables": problem.tables | {part: stored}}, {"rows": len(ids)}, [blob])
        return None if problem.tables.get(part) == stored else change

    documents.update(store, problem, actor, decide)
