"""What earlier studies ordered, and how they ranked their designs."""

from collections.abc import Iterator, Mapping, Sequence, Set
from itertools import compress
from typing import Any, cast

import numpy as np
import pandas as pd

from tiltcert.client.routes import Routes
from tiltcert.conformal.criteria import Criterion
from tiltcert.numerics.arrays import Flags, Floats, Integers
from tiltcert.numerics.orientation import orient
from tiltcert.planning.history import Designs
from tiltcert.schema.replies import Study
from tiltcert.tables.columns import normalised


def ordered_before(client: Routes, studies: Sequence[Study], designs: Designs) -> tuple[Flags, Flags]:
    """Which rows of the history were on an order or in a pilot of these studies, and which ranked with such an order.

    An order takes the library's best by its model. The rows that it would have taken too are then better than what is
    left, whatever a later model says of them, and would make a later floor too high.
    """
    ordered = np.zeros(len(designs.frame), bool)
    alike = np.zeros(len(designs.frame), bool)
    for study in studies:
        rows = list(client.rows(study, "ordered"))
        places = matching_rows(designs, study, rows)
        ordered |= places >= 0
        if (places >= 0).any() and (study["recipe"] or {}).get("cross_fitted"):
            made = {rows[place][study["id_column"]] for place in places[places >= 0].tolist()}
            alike |= matching_rows(designs, study, _ranking_with(client, study, made)) >= 0
    return ordered, alike & ~ordered


def _ranking_with(client: Routes, study: Study, made: Set[str]) -> list[dict[str, Any]]:
    """The study's calibration rows that its model put at or above the lowest of the designs that were made."""
    results = client.certificate(next(client.items("certificates", study=study)))["results"]
    lowest = _merits(study, [row for row in results if row["id"] in made]).min(initial=np.inf)
    rows = list(client.rows(study, "calibration"))
    return list(compress(rows, _merits(study, rows) >= lowest))


def _merits(study: Study, rows: Sequence[Mapping[str, Any]]) -> Floats:
    names = [f"mu_{target['response']}" for target in study["targets"]] or ["mu"]
    return merit(study, np.array([[row[name] for row in rows] for name in names], float))


def merit(study: Study, predicted: Floats) -> Floats:
    """What the study ranks designs by, from predictions (responses, designs)."""
    if not study["targets"]:
        return orient(study["goal"], np.asarray(predicted[0]))
    chances = [
        Criterion(target["at_least"], target["at_most"]).probability(mu, np.full(len(mu), target["error"]))
        for target, mu in zip(study["targets"], predicted, strict=True)
    ]
    return np.asarray(np.prod(chances, axis=0))


def matching_rows(designs: Designs, study: Study, rows: list[dict[str, object]]) -> Integers:
    """For each of `designs`, its place among these rows of a study, or −1."""
    if not rows or not (pairs := _shared_columns(designs, study)):
        return np.full(len(designs.frame), -1)
    theirs = pd.DataFrame(rows, dtype=object)
    ours = designs.frame[list(pairs)]
    same = pd.DataFrame({name: theirs[pairs[name]].astype(ours[name].dtype) for name in pairs})
    places = {key: place for place, key in enumerate(Designs(same, None).keys.tolist())}
    return np.array([places.get(key, -1) for key in Designs(ours, None).keys.tolist()])


def frozen_studies(client: Routes, designs: Designs) -> list[Study]:
    """Those about such designs.

    Of any response: one assay goes by several names, and a model that chose for one property biases others too.
    """
    studies = cast(Iterator[Study], client.items("studies"))
    return [study for study in studies if study["state"] != "open" and _shared_columns(designs, study)]


def _shared_columns(designs: Designs, study: Study) -> dict[str, str]:
    """The study's name for each of our features by which designs can be compared, if it is about such designs."""
    names = {normalised(name): name for name in study["features"]}
    if designs.design and study["design"] and designs.design["kind"] == study["design"]["kind"]:
        pairs = {designs.design["column"]: study["design"]["column"]}
    else:
        pairs = {name: names[normalised(name)] for name in designs.frame if normalised(name) in names}
        # Rounds may differ in a feature or two. A study with few of ours is about other designs.
        pairs = pairs if 2 * len(pairs) > len(designs.frame.columns) else {}
    is_alike = all((name in designs.text) == (pairs[name] in (study["text_features"] or ())) for name in pairs)
    return pairs if is_alike else {}
