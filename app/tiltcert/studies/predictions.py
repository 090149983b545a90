"""A study's surrogates at work, and whether they still give the predictions that it holds."""

from dataclasses import dataclass

import numpy as np

from tiltcert.core.errors import CellError, TiltcertError
from tiltcert.numerics.arrays import Floats, Integers, Keys, Text
from tiltcert.store import Store
from tiltcert.studies.design_tables import DesignTable
from tiltcert.studies.stored_surrogates import StoredSurrogate, load_surrogate
from tiltcert.studies.study import Study
from tiltcert.surrogates.first_load import describe_upload
from tiltcert.surrogates.surrogate import Surrogate, UnpredictableRow
from tiltcert.tables.table import Table, invalid

_ROWS_CHECKED = 16
_UNPREDICTABLE = (
    "The surrogate gives no finite prediction for this row. It does not accept a missing value, a category that it "
    "never saw, or a number so far out of range."
)


@dataclass(frozen=True)
class Model:
    """One surrogate, and where its inputs are among the study's features."""

    surrogate: Surrogate
    suffix: str  # of the names of its μ and σ
    features: list[str]
    numeric: Integers | slice
    text: list[str]
    single_precision: bool

    @classmethod
    def of(cls, study: Study, suffix: str, surrogate: Surrogate) -> "Model":
        described = surrogate.description
        features = described.features or study.features[: described.width]
        text = [features[column] for column in described.text_columns]
        places = {
            name: place
            for place, name in enumerate(name for name in study.features if name not in (study.text_features or ()))
        }
        numeric = [places[name] for name in features if name not in text]
        is_all = numeric == list(range(len(places)))
        return cls(
            surrogate,
            suffix,
            features,
            slice(None) if is_all else np.array(numeric, np.int64),
            text,
            study.single_precision,
        )

    def predict(self, designs: DesignTable) -> dict[str, Floats]:
        mu, sigma = self.surrogate.predict(*self._inputs(designs))
        # A target whose model has no σ takes one from elsewhere.
        has_sigma = not self.suffix or self.surrogate.description.sigma_floor is not None
        return {f"mu{self.suffix}": mu} | ({f"sigma{self.suffix}": sigma} if has_sigma else {})

    def memorised(self, designs: DesignTable) -> Keys:
        return self.surrogate.memorised(*self._inputs(designs))

    def agrees(self, designs: DesignTable) -> bool:
        """With the predictions that `designs` hold."""
        try:
            predicted = self.predict(designs)
        except UnpredictableRow:
            return False
        mu, *sigma = ((values, designs.predicted.get(name, np.nan)) for name, values in predicted.items())
        # A Gaussian process's variance is a difference of large numbers, so near zero only its floor is exact.
        floor = 100 * (self.surrogate.description.sigma_floor or 0)
        tolerance = 1e-4 if self.single_precision else 1e-7
        return np.allclose(*mu, tolerance, tolerance * np.abs(mu[1]).max()) and all(
            np.allclose(*pair, 100 * tolerance, floor) for pair in sigma
        )

    def _inputs(self, designs: DesignTable) -> tuple[Floats, list[Text]]:
        numbers = designs.numbers[:, self.numeric]
        if self.single_precision:
            with np.errstate(over="ignore"):
                numbers = numbers.astype(np.float32)
        return numbers, [designs.text[name] for name in self.text]


def checked_models(store: Store, study: Study) -> list[Model]:
    """An upgrade of the libraries under a surrogate must not change μ unnoticed."""
    models = [Model.of(study, suffix, load_surrogate(store, id)) for suffix, id in study.settings.surrogates.items()]
    calibration = DesignTable.stored(store, study, "calibration") if models else None
    sample = calibration and calibration.take(np.arange(min(len(calibration), _ROWS_CHECKED)))
    if sample and not all(model.agrees(sample) for model in models):
        raise TiltcertError(
            "surrogate-changed",
            "With this server's libraries the surrogate no longer gives the predictions that the study holds. "
            "The frozen candidates can still be certified; for new ones, start a new study.",
        )
    return models


def predict(
    models: list[Model], designs: DesignTable, source: Table | None, rows: Integers | range
) -> dict[str, Floats]:
    """Each μ and σ for `designs`, which are those `rows` of the uploaded `source`."""
    predicted: dict[str, Floats] = {}
    for model in models:
        try:
            predicted |= model.predict(designs)
        except UnpredictableRow as failure:
            column = None if failure.column is None else model.features[failure.column]
            fault = (
                source.fault(rows[failure.row], column, _UNPREDICTABLE)
                if source
                else CellError(row=None, id=designs.ids[failure.row], column=column, detail=_UNPREDICTABLE)
            )
            raise invalid([fault]) from None
    return predicted


def artifact_agrees(store: Store, study: Study, artifact: bytes) -> bool:
    """Whether another dump is the study's own model, as far as its rows can tell."""
    designs = DesignTable.stored(store, study, "calibration") or DesignTable.stored(store, study, "candidates")
    if designs is None:
        raise TiltcertError("missing-table", "Upload the calibration designs first: the comparison is made on them.")
    described = describe_upload(artifact)
    if not study.settings.surrogate:
        return False
    own = StoredSurrogate.get(store, study.settings.surrogate).description
    if (described.width, described.text_columns) != (own.width, own.text_columns):
        return False
    return described.features in (None, study.features[: own.width]) and Model.of(
        study, "", Surrogate(artifact)
    ).agrees(designs)
