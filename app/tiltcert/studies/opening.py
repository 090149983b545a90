"""Creating a study, and giving it its tables of designs."""

from collections import Counter

import numpy as np

from tiltcert.core.errors import TiltcertError, quoted
from tiltcert.schema.files import FileOptions
from tiltcert.schema.studies import StudySettings
from tiltcert.schema.vocabulary import TableRole
from tiltcert.store import Store, documents
from tiltcert.store.documents import Change
from tiltcert.store.entries import new_id
from tiltcert.studies import design_tables
from tiltcert.studies.design_tables import DesignTable
from tiltcert.studies.predictions import checked_surrogate
from tiltcert.studies.stored_surrogates import StoredSurrogate
from tiltcert.studies.study import Settings, Study
from tiltcert.tables.design_columns import model_columns
from tiltcert.tables.numbers import NO_VALUE
from tiltcert.tables.reader import Source, read_table
from tiltcert.tables.table import Table


def create_study(store: Store, request: StudySettings, actor: str) -> Study:
    settings = Settings(**request.model_dump())
    features, text_features = _features(store, settings)
    reserved = [column.name for column in model_columns((), has_surrogate=bool(settings.surrogate))]
    names = Counter([settings.id_column, settings.response, *features, *reserved])
    if repeated := [name for name, count in names.items() if count > 1]:
        why = f"The id column, the response, each feature and {quoted(reserved)} all need names of their own"
        raise TiltcertError("invalid-request", f"{why}, but {quoted(repeated)} is used twice.")

    new = Study(id=new_id("st"), settings=settings, features=features, text_features=text_features)
    details = settings.model_dump(exclude={"features", "text_features"})
    study = documents.create(store, new, actor, name=settings.name, details=details)
    ours, theirs = (s.settings.model_dump() | {"features": s.features} for s in (new, study))
    if differing := [name for name in ours if ours[name] != theirs[name]]:
        raise TiltcertError(
            "name-taken", f"A study of this name exists with another {quoted(differing)}. Choose a new name."
        )
    return study


def _features(store: Store, settings: Settings) -> tuple[list[str], list[str] | None]:
    given = settings.features
    if settings.surrogate is None:
        if given is None:
            why = "Give a surrogate, or name the features, which the weights use. `features: []` goes without."
            raise TiltcertError("invalid-request", why)
        if strays := [name for name in settings.text_features or () if name not in given]:
            raise TiltcertError("invalid-request", f"text_features has {quoted(strays)}, which is not a feature.")
        return given, settings.text_features

    model = StoredSurrogate.get(store, settings.surrogate).description
    if settings.text_features is not None:
        raise TiltcertError("invalid-request", "The surrogate decides which features are text: drop text_features.")
    if model.features and given is not None and sorted(given) != sorted(model.features):
        raise TiltcertError(
            "invalid-request", f"The surrogate's features are {quoted(model.features)}: drop `features`."
        )
    features = model.features or given or []
    if len(features) != model.width:
        why = f"The surrogate was fitted without column names. List its {model.width} columns, in order, as `features`."
        raise TiltcertError("invalid-request", why)
    return features, [features[column] for column in model.text_columns]


def put_table(store: Store, study: Study, role: TableRole, source: Source, reading: FileOptions, actor: str) -> Table:
    table: Table

    def decide(study: Study) -> Change | None:
        nonlocal table
        if study.state == "open" and study.tables.keys() == {role} and not study.settings.surrogate:
            study = study.model_copy(update={"text_features": study.settings.text_features})
        table, designs = _read(study, role, source, reading)
        if _holds(store, study, role, designs):
            return None
        if study.state != "open":
            raise TiltcertError(
                "weights-frozen",
                f"The weights are frozen, so the {role} table cannot change. Start a new study.",
            )
        if study.settings.surrogate and role != "training":
            _predict_each_design_once(store, study, designs, table)

        stored, blob = designs.packed()
        fields = {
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
    table = read_table(source, design_tables.schema(study, role), reading)
    _refuse_responses(table, study)
    designs = DesignTable.of(table, study)
    if designs.width != len(study.features):
        # A training table that lacks some feature counts by its ids alone.
        table.ignored_columns = [*table.ignored_columns, *(name for name in study.features if name in table)]
        designs = DesignTable(designs.ids, np.empty((len(designs), 0)), {}, {})
    return table, designs


def _refuse_responses(table: Table, study: Study) -> None:
    response = study.settings.response
    if (cells := table.text.pop(response, None)) is None:
        return
    why = (
        "Calibration responses must wait for the freeze. Send the designs without this column, and the responses after."
    )
    filled = (row for row, cell in enumerate(cells) if cell and cell.lower() not in NO_VALUE)
    table.refuse(filled, response, why, "responses-before-freeze")
    table.ignored_columns = [*table.ignored_columns, response]


def _predict_each_design_once(store: Store, study: Study, designs: DesignTable, source: Table) -> None:
    """In an order set by content, so that not even the last digit of μ depends on the order of the rows."""
    _, first, inverse = np.unique(designs.feature_keys, return_index=True, return_inverse=True)
    distinct = design_tables.predict(
        checked_surrogate(store, study), designs.take(first), study.features, source, first
    )
    designs.predicted = {name: values[inverse] for name, values in distinct.items()}
