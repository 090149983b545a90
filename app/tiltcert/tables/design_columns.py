"""The columns of a study's tables of designs, which the service and the client must agree on."""

from collections.abc import Sequence

from tiltcert.featurisers import spelling
from tiltcert.numerics.arrays import Text
from tiltcert.schema.replies import Study
from tiltcert.schema.vocabulary import DesignKind
from tiltcert.tables.columns import Column, Kind
from tiltcert.tables.table import Table, invalid

MODEL_COLUMNS = ("mu", "sigma", "log_weight")


def feature_columns(study: Study, *, required: bool = True) -> list[Column]:
    """Until a table has shown which features are text, each is whichever most of its cells are."""
    text = study["text_features"]

    def kind(feature: str) -> Kind:
        if feature in (text or ()) or (study["design"] and feature == study["design"]["column"]):
            return "text"
        return "either" if text is None else "descriptor" if study["takes_failed_descriptors"] else "feature"

    return [Column(name, kind(name), required) for name in study["features"] if name != study["id_column"]]


def model_columns(study: Study, *, also_needs: Sequence[str] = (), may_be_missing: bool = False) -> list[Column]:
    """Those that a table may carry beside its features."""
    predictions = [] if study["surrogate"] or study["targets"] else ["mu"]
    predictions += [f"mu_{target['response']}" for target in study["targets"] if not target["surrogate"]]
    scales = [f"sigma_{target['response']}" for target in study["targets"]] or ["sigma"] * len(predictions)
    kind: Kind = "feature" if may_be_missing else "number"
    columns = [
        *(Column(name, kind) for name in predictions),
        *(Column(name, kind, name in also_needs) for name in scales),
        Column("log_weight", "number", "log_weight" in also_needs),
    ]
    return [column for column in columns if column.name not in study["features"]]


def canonical_designs(table: Table, column: str, kind: DesignKind) -> Text:
    """A column that is not among the table's own is its ids."""
    try:
        return list(spelling.canonical(kind, table.text[column] if column in table.text else list(table.ids)))
    except spelling.BadDesigns as bad:
        raise invalid([table.fault(row, column, why) for row, why in bad.faults.items()]) from None
