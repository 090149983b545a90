"""What a caller brings to a study, as the bytes that the service is sent."""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import chain, compress
from typing import Any

from tiltcert.client.payloads import parquet_bytes
from tiltcert.core.errors import TiltcertError
from tiltcert.featurisers import spelling
from tiltcert.schema.files import FileOptions, MeasurementOptions
from tiltcert.schema.replies import Study
from tiltcert.schema.studies import StudySettings
from tiltcert.tables.columns import Column, Schema, normalised
from tiltcert.tables.design_columns import MODEL_COLUMNS, canonical_designs, feature_columns, model_columns
from tiltcert.tables.measurements import assays_of, is_blank, read_plate
from tiltcert.tables.reader import read_table


def name_from(prefix: str, settings: object, *contents: bytes) -> str:
    """The same inputs give the same name, so a run that died, or two at once, go on with one study or problem."""
    digests = [hashlib.sha256(content).digest() for content in (repr(settings).encode(), *contents)]
    return f"{prefix}-{hashlib.sha256(b''.join(digests)).hexdigest()[:12]}"


def without_responses(
    table: bytes, study: Study, reading: MeasurementOptions, only_ids: frozenset[str] | None
) -> tuple[bytes, list[str]]:
    """A calibration table with the study's design columns alone, so that its responses stay here, and any remarks."""
    id_column = study["id_column"]
    may_repeat = reading.replicates == "mean"
    schema = Schema(
        id_column, feature_columns(study) + model_columns(study), "any" if may_repeat else "unique", only_ids=only_ids
    )
    read = read_table(table, schema, reading)
    if design := study["design"]:
        canonical_designs(read, design["column"], design["kind"])  # here, where an error can name the file's own row
    designs = {id_column: read.ids, **read.as_given(study["features"])}
    if not may_repeat:
        return parquet_bytes(designs), read.remarks
    import pandas

    return parquet_bytes(pandas.DataFrame(designs).drop_duplicates().reset_index(drop=True)), read.remarks


def assayed_ids(plates: Sequence[bytes], settings: StudySettings, reading: MeasurementOptions) -> frozenset[str]:
    """Those with a value, or with a word such as "n.d." that says that the assay was run and failed."""
    tables = (read_plate(plate, reading, settings.id_column, assays_of(settings))[0] for plate in plates)
    return frozenset(id for table in tables for id in compress(table.ids, ~is_blank(table)))


def design_in(table: bytes, column: str, id_column: str, reading: FileOptions) -> dict[str, str]:
    """A study's `design`, from the column alone, or from "COLUMN:KIND" where its kind cannot be told."""
    column, kind = spelling.named(column)
    if kind is None:
        read = read_table(table, Schema(id_column, [Column(column, "text")] * (column != id_column), "unused"), reading)
        kind = spelling.required_kind(column, read.text.get(column) or list(read.ids))
    return {"column": column, "kind": kind}


def with_predictions(
    models: Mapping[str, Any], tables: Mapping[str, bytes], settings: StudySettings, reading: FileOptions
) -> tuple[dict[str, bytes], StudySettings]:
    """For models that the service does not run: the tables with their `mu`, and the settings of a study of those.

    Each model is under the suffix that its columns get.
    """
    import pandas

    from tiltcert.client import own_models

    known = {suffix: [*map(str, getattr(model, "feature_names_in_", ()))] for suffix, model in models.items()}
    features = settings.features
    if features is None:
        named = list(dict.fromkeys(chain.from_iterable(known.values())))
        features = named if all(known.values()) else _other_columns(tables["candidates"], settings, reading)
    design = [settings.design.column] if settings.design else []
    inputs = list(dict.fromkeys([*features, *design]))
    given = [f"{part}_{response}" for response in settings.responses() for part in ("mu", "sigma")]
    text = settings.text_features
    predicted = dict(tables)
    for role in (role for role in tables if role != "training"):
        columns = [
            Column(name, "text" if name in [*design, *(text or ())] else "either" if text is None else "feature")
            for name in inputs
            if name != settings.id_column
        ]
        columns += [Column(name, "number", required=False) for name in (*given, "log_weight") if name not in inputs]
        with about(role):
            table = read_table(tables[role], Schema(settings.id_column, columns, "unused"), reading)
        text = list(table.text)
        designs = {settings.id_column: table.ids, **table.as_given(inputs)}
        frame = pandas.DataFrame(designs)
        for suffix, model in models.items():
            own = known[suffix] if known[suffix] and set(known[suffix]) <= set(inputs) else inputs
            designs |= {name + suffix: values for name, values in own_models.predict(model, frame[own]).items()}
        predicted[role] = parquet_bytes(designs)
    described = own_models.describe(models.values())
    model_ref = f"{settings.model_ref} ({described})" if settings.model_ref else described
    return predicted, settings.model_copy(update={"features": features, "model_ref": model_ref})


def _other_columns(table: bytes, settings: StudySettings, reading: FileOptions) -> list[str]:
    header = read_table(table, Schema(settings.id_column, [], "unused", others="text"), reading).text
    measured = [name for assay in assays_of(settings) for name in (assay.column, assay.response)]
    taken = {*measured, *MODEL_COLUMNS, *(f"{part}_{name}" for name in measured for part in MODEL_COLUMNS)}
    return [name for name in header if normalised(name) not in set(map(normalised, taken))]


@contextmanager
def about(table: str) -> Iterator[None]:
    """Says which of a call's tables an error is about."""
    try:
        yield
    except TiltcertError as error:
        if error.code != "invalid-table":
            raise
        raise TiltcertError(error.code, f"In the {table} table: {error.detail}", error.errors) from None
