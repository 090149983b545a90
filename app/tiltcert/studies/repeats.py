"""Leaves repeated designs out of a freeze, and says how far they could be looked for."""

from collections.abc import Mapping

import numpy as np

from tiltcert.conformal import repeats
from tiltcert.core.errors import TiltcertError
from tiltcert.numerics.arrays import Flags
from tiltcert.schema.vocabulary import TableRole
from tiltcert.studies.design_tables import DesignTable
from tiltcert.studies.study import Repeats


def rows_to_keep(tables: Mapping[TableRole, DesignTable]) -> tuple[dict[TableRole, Flags], Repeats]:
    """Which calibration rows may calibrate. Validation rows stand in for them in the weights, so follow the rule."""
    if not tables["calibration"].width:
        return {}, Repeats(checked="none", left_out=0)
    sees_training = "training" in tables and tables["training"].width > 0
    training = tables["training"].identities if sees_training else np.empty(0, np.uint64)
    candidates = tables["candidates"].identities
    kept: dict[TableRole, Flags] = {
        role: repeats.may_calibrate(table.identities, table.id_keys(), training=training, candidates=candidates)
        for role, table in tables.items()
        if role in ("calibration", "validation")
    }
    calibration = kept["calibration"]
    if repeats.too_few_remain(calibration):
        raise TiltcertError(
            "overlapping-splits",
            f"Only {calibration.sum():,} of the {len(calibration):,} calibration rows may calibrate: the others repeat "
            "a training design or each other. Split the history with each design's replicates together, as "
            "`tiltcert split` does, and fit the model again. If they are different designs, name the features, or "
            "the `design` column, that tell them apart.",
        )
    return kept, Repeats(checked="all" if sees_training else "within-calibration", left_out=int((~calibration).sum()))
