"""The columns of a study's tables of designs, which the service and the client must agree on."""

from collections.abc import Sequence

from tiltcert.tables.columns import Column, Kind

MODEL_COLUMNS = ("mu", "sigma", "log_weight")


def feature_columns(
    features: Sequence[str], text_features: Sequence[str] | None, *, required: bool = True
) -> list[Column]:
    """Without `text_features`, each is whichever most of its cells are."""

    def kind(feature: str) -> Kind:
        if text_features is None:
            return "either"
        return "text" if feature in text_features else "feature"

    return [Column(name, kind(name), required) for name in features]


def model_columns(features: Sequence[str], *, has_surrogate: bool, also_needs: Sequence[str] = ()) -> list[Column]:
    """Those that a table may carry beside its features."""
    names = ("log_weight",) if has_surrogate else MODEL_COLUMNS
    return [Column(name, "number", required=name in ("mu", *also_needs)) for name in names if name not in features]
