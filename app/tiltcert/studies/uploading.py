"""Giving an open study its tables of designs."""

import numpy as np

from tiltcert.core.errors import TiltcertError
from tiltcert.schema.files import FileOptions
from tiltcert.schema.vocabulary import TableRole
from tiltcert.store import Store, documents
from tiltcert.store.documents import Change
from tiltcert.studies import design_tables
from tiltcert.studies.design_tables import DesignTable
from tiltcert.studies.predictions import checked_models, predict
from tiltcert.studies.study import Study
from tiltcert.tables.numbers import NO_VALUE
from tiltcert.tables.reader import Source, read_table
from tiltcert.tables.table import Table


def put_table(store: Store, study: Study, role: TableRole, source: Source, reading: FileOptions, actor: str) -> Table:
    table: Table

    def decide(study: Study) -> Change | None:
        nonlocal table
        if study.state == "open" and study.tables.keys() == {role} and not study.settings.surrogates:
            study = study.model_copy(update={"text_features": study.settings.text_features})
        table, designs = _read(study, role, source, reading)
        if _holds(store, study, role, designs):
            return None
        if study.state != "open":
            raise TiltcertError(
                "weights-frozen",
                f"The weights are frozen, so the {role} table cannot change. Start a new study.",
            )
        if role != "training":
            # A model gives on a table of float32 what it would in Python. The first such table decides for the study.
            if table.is_single_precision and study.tables.keys() <= {role, "training"}:
                study = study.model_copy(update={"single_precision": True})
            _predict_each_design_once(store, study, designs, table, role)
            designs.by_target(study.settings)

        stored, blob = designs.packed()
        fields = {
            "single_precision": study.single_precision,
            "tables": study.tables | {role: stored},
            "text_features": list(designs.text) if designs.width == len(study.features) else study.text_features,
        }
        return Change(f"{role}-uploaded", fields, {"rows": len(designs), "content": stored.content}, [blob])

    documents.update(store, study, actor, decide)
    return table


def holds_table(store: Store, study: Study, role: TableRole, source: Source, reading: FileOptions) -> bool:
    """Whether this is the table that the study has. Nothing is stored."""
    return _holds(store, study, role, _read(study, role, source, reading)[1])


def _holds(store: Store, study: Study, role: TableRole, designs: DesignTable) -> bool:
    if role not in study.tables or study.tables[role].rows != len(designs):
        return False
    if study.tables[role].content == designs.content():
        return True
    stored = DesignTable.stored(store, study, role)
    return stored is not None and stored.matches(designs)


def _read(study: Study, role: TableRole, source: Source, reading: FileOptions) -> tuple[Table, DesignTable]:
    table = read_table(source, design_tables.schema(study, role, reading=reading), reading)
    _refuse_responses(table, study)
    designs = DesignTable.of(table, study)
    if designs.unpredicted.all():
        table.refuse([0], "mu", "No row has a prediction.")
    if designs.width != len(study.features):
        # A training table that lacks some feature counts by its ids alone.
        table.ignored_columns = [*table.ignored_columns, *(name for name in study.features if name in table)]
        designs = DesignTable(designs.ids, np.empty((len(designs), 0)), {}, {})
    return table, designs


def _refuse_responses(table: Table, study: Study) -> None:
    why = (
        "Calibration responses must wait for the freeze. Send the designs without this column, and the responses after."
    )
    for response in [name for name in table.text if name not in study.features]:
        filled = (row for row, cell in enumerate(table.text.pop(response)) if cell and cell.lower() not in NO_VALUE)
        table.refuse(filled, response, why, "responses-before-freeze")
        table.ignored_columns = [*table.ignored_columns, response]


def _predict_each_design_once(store: Store, study: Study, designs: DesignTable, source: Table, role: TableRole) -> None:
    """In an order set by content, so that not even the last digit of μ depends on the order of the rows."""
    others = {name: table for name, table in study.tables.items() if name != role}
    if not (models := checked_models(store, study.model_copy(update={"tables": others}))):
        return
    _, first, inverse = np.unique(designs.feature_keys, return_index=True, return_inverse=True)
    distinct = predict(models, designs.take(first), source, first)
    designs.predicted = {name: values[inverse] for name, values in distinct.items()}
