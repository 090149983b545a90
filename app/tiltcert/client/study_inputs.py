"""What a caller brings to a study, as the bytes that the service is sent."""

import hashlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from tiltcert.client.payloads import parquet_bytes
from tiltcert.core.errors import TiltcertError
from tiltcert.schema.files import FileOptions, MeasurementOptions
from tiltcert.schema.replies import Study
from tiltcert.schema.studies import StudySettings
from tiltcert.tables.columns import Schema, normalised
from tiltcert.tables.design_columns import MODEL_COLUMNS, feature_columns, model_columns
from tiltcert.tables.reader import read_table


def name_from(prefix: str, settings: object, *contents: bytes) -> str:
    """The same inputs give the same name, so a run that died, or two at once, go on with one study or problem."""
    digests = [hashlib.sha256(content).digest() for content in (repr(settings).encode(), *contents)]
    return f"{prefix}-{hashlib.sha256(b''.join(digests)).hexdigest()[:12]}"


def without_responses(table: bytes, study: Study, reading: MeasurementOptions) -> bytes:
    """A calibration table with the study's design columns and no others, so that its responses stay here."""
    features = study["features"]
    id_column = study["id_column"]
    columns = feature_columns(features, study["text_features"])
    columns += model_columns(features, has_surrogate=bool(study["surrogate"]))
    may_repeat = reading.replicates == "mean"
    read = read_table(table, Schema(id_column, columns, "any" if may_repeat else "unique"), reading)
    designs = {id_column: read.ids, **read.by_name()}
    if not may_repeat:
        return parquet_bytes(designs)
    import pandas

    return parquet_bytes(pandas.DataFrame(designs).drop_duplicates().reset_index(drop=True))


def with_predictions(
    model: Any, tables: Mapping[str, bytes], settings: StudySettings, reading: FileOptions
) -> tuple[dict[str, bytes], StudySettings]:
    """For a model that the service cannot load: the tables with its `mu`, and the settings of a study of those."""
    import pandas

    from tiltcert.client import own_models

    features = settings.features
    if features is None:
        features = [*map(str, getattr(model, "feature_names_in_", ()))] or _other_columns(
            tables["candidates"], settings, reading
        )
    text_features = settings.text_features
    predicted = dict(tables)
    for role in (role for role in tables if role != "training"):
        with about(role):
            schema = Schema(settings.id_column, feature_columns(features, text_features), "unused")
            table = read_table(tables[role], schema, reading)
        text_features = list(table.text)
        designs = pandas.DataFrame(table.by_name())[features]
        columns = {settings.id_column: table.ids, **table.by_name(), **own_models.predict(model, designs)}
        predicted[role] = parquet_bytes(columns)
    described = own_models.describe(model)
    model_ref = f"{settings.model_ref} ({described})" if settings.model_ref else described
    return predicted, settings.model_copy(update={"features": features, "model_ref": model_ref})


def _other_columns(table: bytes, settings: StudySettings, reading: FileOptions) -> list[str]:
    header = read_table(table, Schema(settings.id_column, [], "unused", others="text"), reading).text
    return [name for name in header if normalised(name) not in map(normalised, (settings.response, *MODEL_COLUMNS))]


@contextmanager
def about(table: str) -> Iterator[None]:
    """Says which of a call's tables an error is about."""
    try:
        yield
    except TiltcertError as error:
        if error.code != "invalid-table":
            raise
        raise TiltcertError(error.code, f"In the {table} table: {error.detail}", error.errors) from None
