"""Whether a surrogate still gives the predictions that a study holds."""

import numpy as np

from tiltcert.core.errors import TiltcertError
from tiltcert.store import Store
from tiltcert.studies.design_tables import DesignTable
from tiltcert.studies.stored_surrogates import load_surrogate
from tiltcert.studies.study import Study
from tiltcert.surrogates.first_load import describe_upload
from tiltcert.surrogates.surrogate import Surrogate, UnpredictableRow

_ROWS_CHECKED = 16


def checked_surrogate(store: Store, study: Study) -> Surrogate:
    """The study's surrogate. An upgrade of the libraries under it must not change μ unnoticed."""
    assert study.settings.surrogate
    surrogate = load_surrogate(store, study.settings.surrogate)
    calibration = DesignTable.stored(store, study, "calibration")
    if calibration and not _agrees(surrogate, calibration.take(np.arange(min(len(calibration), _ROWS_CHECKED)))):
        raise TiltcertError(
            "surrogate-changed",
            "With this server's libraries the surrogate no longer gives the predictions that the study holds. "
            "The frozen candidates can still be certified; for new ones, start a new study.",
        )
    return surrogate


def artifact_agrees(store: Store, study: Study, artifact: bytes) -> bool:
    """Whether another dump is the study's own model, as far as the calibration rows can tell."""
    calibration = DesignTable.stored(store, study, "calibration") or DesignTable.stored(store, study, "candidates")
    if calibration is None:
        raise TiltcertError("missing-table", "Upload the calibration designs first: the comparison is made on them.")
    described = describe_upload(artifact)
    if not study.settings.surrogate or described.width != len(study.features):
        return False
    return described.features in (None, study.features) and _agrees(Surrogate(artifact), calibration)


def _agrees(surrogate: Surrogate, designs: DesignTable) -> bool:
    if len(surrogate.description.text_columns) != len(designs.text):
        return False
    try:
        mu, sigma = surrogate.predict(designs.numbers, designs.words)
    except UnpredictableRow:
        return False
    stored = designs.predicted
    # A Gaussian process's variance is a difference of large numbers, so near zero only its floor is exact.
    floor = 100 * (surrogate.description.sigma_floor or 0)
    return np.allclose(mu, stored["mu"], 1e-7, 1e-7 * np.abs(stored["mu"]).max()) and np.allclose(
        sigma, stored["sigma"], 1e-5, floor
    )
