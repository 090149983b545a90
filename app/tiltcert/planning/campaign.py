"""One round of a campaign as a study on the service: found again if it was planned before, and otherwise fitted."""

import pickle
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from tiltcert.client import Client, orders
from tiltcert.client.study_inputs import about, name_from
from tiltcert.conformal import criteria, repeats
from tiltcert.core.errors import TiltcertError, quoted
from tiltcert.numerics.arrays import Flags
from tiltcert.numerics.row_keys import row_keys
from tiltcert.planning import earlier_rounds, study_tables
from tiltcert.planning import library as libraries
from tiltcert.planning.history import Columns, Designs, History
from tiltcert.planning.library import Library
from tiltcert.planning.options import PlanOptions
from tiltcert.schema.files import FileOptions
from tiltcert.schema.replies import Study
from tiltcert.schema.studies import StudySettings
from tiltcert.tables.measurements import assays_of
from tiltcert.tables.table import Table

# Of a larger library only the best predicted are frozen. No plate reaches the rest, and each costs time and storage.
MOST_CANDIDATES = 20_000


class Campaign:
    def __init__(
        self,
        tables: Mapping[str, bytes],
        settings: StudySettings,
        options: PlanOptions,
        design: str | None,
        reading: FileOptions,
        on_step: Callable[[str], None],
    ) -> None:
        """Reads the `history`, the `library` and any `chosen` table, and says what it took them for."""
        self._settings = settings
        self._options = options
        self._reading = reading
        self._on_step = on_step
        self._library_file = tables["library"]
        id_column = settings.id_column

        on_step("Reading the tables")
        with about("history"):
            columns = Columns(id_column, settings.features, options.exclude or (), design)
            self._history = history = History(tables["history"], assays_of(settings), columns, reading)
        with about("library"):
            is_named = settings.features is not None
            self._table = libraries.read_like(
                history, tables["library"], id_column, history.possible, reading, required=is_named
            )
        with about("history"):
            self._designs = history.designs(_filled_columns(self._table))
        with about("library"):
            self._all_designs = self._designs_like_the_history()
        self._listed = np.zeros(len(history.table), bool)
        if "chosen" in tables:
            self._listed = libraries.listed_in(tables["chosen"], history, self._designs, id_column, reading)
            if not self._listed.any():
                raise TiltcertError("invalid-table", "None of the chosen table's designs is in the history.")
        self._was_run = self._rows_that_were_run()
        self._library = self._library_without(self._was_run)
        features = f"The features are {quoted(list(self._designs.frame), 12)}."
        for remark in (
            *history.remarks,
            features,
            *self._library.remarks,
            *libraries.surprises(self._library.designs, self._designs),
        ):
            on_step(remark)

    def study(self, client: Client, estimator: Any, among: int | None) -> Study:
        """Frozen, and calibrated unless it is a pilot that is still to be measured."""
        earlier = earlier_rounds.frozen_studies(client, self._designs)
        everything = np.ones(len(self._was_run), bool)
        name = self._name(everything, estimator, among)
        if among and (measured := self._measured_pilot(client, earlier, estimator, among)):
            return measured
        study = client.find_study(name)
        if study and study["state"] != "open":
            self._on_step("These tables were planned before, so nothing is fitted again.")
        else:
            study = self._fitted(client, name, earlier, estimator, among)
        if among or study["state"] == "calibrated":
            return study
        self._on_step("Sending the responses")
        # The study may have been frozen by a run that died, so it is asked which rows it has.
        return client.calibrate(
            study,
            [
                study_tables.responses(
                    self._history,
                    self._settings.id_column,
                    study_tables.history_ids(self._history, self._designs),
                    everything,
                )
            ],
            unknown_ids="ignore",
        )

    @property
    def is_hit_or_miss(self) -> bool:
        return criteria.is_hit_or_miss(self._history.readings[0])

    def own_rows(self, ids: Sequence[str]) -> orders.Columns:
        """The library's own cells, for these ids of the study."""
        wanted = set(ids)
        own = {id: own_id for id, own_id in zip(self._library.ids, self._library.own_ids, strict=True) if id in wanted}
        id_column = self._settings.id_column
        return orders.own_rows(self._library_file, [own[id] for id in ids], id_column, self._reading) | {
            id_column: list(ids)
        }

    def _designs_like_the_history(self) -> Designs:
        design = self._designs.design
        if (
            design
            and design["column"] not in self._table
            and (self._table.numbered or design["column"] != self._settings.id_column)
        ):
            raise TiltcertError("invalid-table", f"The table has no column {quoted([design['column']])}.")
        return Designs.of(self._table, list(self._designs.frame), design)

    def _rows_that_were_run(self) -> Flags:
        """Those that can be called a hit or a miss. A failed assay is a miss."""
        history = self._history
        table = history.table
        if self._options.blanks == "failed":
            return np.ones(len(table), bool)
        rules = [assay.criterion for assay in history.assays if assay.criterion]
        known = (criteria.meets_all(rules, history.readings) if rules else history.readings[0]).received
        for assay in history.assays:
            known |= table.failed.get(assay.column, np.False_)
        if not known.all():
            lacking = (
                "that pass every target that was measured, and lack another" if len(rules) > 1 else "without a response"
            )
            history.remarks.append(f"Rows {lacking}, taken as never run and not as failed assays: {(~known).sum():,}.")
        return known

    def _library_without(self, rows: Flags) -> Library:
        with about("library"):
            return Library.of(self._table, self._all_designs, self._designs.keys[rows], self._settings.id_column)

    def _name(self, rows: Flags, estimator: Any, among: int | None) -> str:
        """From the content of these rows of the history, and of the library, in whatever order and format."""
        history = self._history
        numbers = [part for each in history.readings for part in (each.value + 0.0, each.relation)]
        measured = row_keys(np.column_stack([*numbers, self._listed, self._was_run]).astype(float))
        pairs = row_keys(np.column_stack([self._designs.keys, measured]))[rows]
        # Row numbers count only where they are the ids.
        has_ids = not self._library.is_named_by_design
        listed = row_keys(self._all_designs.keys[:, None], [self._table.ids] * has_ids)
        settings = self._settings.model_dump(
            mode="json", include={"response", "goal", "targets", "conversions", "id_column"}
        )
        recipe = (
            settings,
            sorted(self._designs.frame),
            self._options.pilot,
            among,
            self._options.seed,
            _fingerprint(estimator),
        )
        return name_from(self._settings.name or "plan", recipe, np.sort(pairs).tobytes(), np.sort(listed).tobytes())

    def _measured_pilot(self, client: Client, earlier: Sequence[Study], estimator: Any, among: int) -> Study | None:
        """A pilot of these very tables, whose results have since been added to the history."""
        for study in (study for study in earlier if study["recipe"] and study["recipe"]["method"] == "pilot"):
            drawn = list(client.rows(study, "calibration"))
            places = earlier_rounds.matching_rows(self._designs, study, drawn)
            if (added := places >= 0).any() and study["name"] == self._name(~added, estimator, among):
                self._on_step("The history now holds the pilot's results, so its study goes on.")
                self._library = self._library_without(self._was_run & ~added)
                ids = [drawn[place][study["id_column"]] if place >= 0 else "" for place in places.tolist()]
                return client.calibrate(
                    study,
                    [study_tables.responses(self._history, self._settings.id_column, ids, added)],
                    blanks=self._options.blanks,
                    replicates="mean",
                )
            if added.sum() > len(drawn) / 2:
                self._on_step(
                    f"The history holds the pilot of {quoted([study['name']])}, which speaks only for the tables and "
                    "sizes that it was drawn for. To use it, run this with those again."
                )
        return None

    def _fitted(self, client: Client, name: str, earlier: Sequence[Study], estimator: Any, among: int | None) -> Study:
        # Imported here, so that asking again does not wait for scikit-learn.
        from tiltcert.planning.predictions import Predictor

        designs = self._designs
        ordered, ranked_with_an_order = earlier_rounds.ordered_before(client, earlier, designs)
        was_chosen = np.isin(designs.keys, designs.keys[self._listed | ordered])
        calibrates = self._was_run & ~was_chosen & ~ranked_with_an_order
        if not among:
            self._require_rows_to_calibrate(calibrates, was_chosen)
        is_held_out = ~was_chosen | bool(among)  # a pilot's history only trains, and judges the models
        predictor = Predictor(self._history, designs, is_held_out, estimator, self._options.seed, self._on_step)
        for fit in predictor.fits:
            self._on_step(f"Fitted {fit}.")
        errors = [fit.error for fit in predictor.fits]
        predicted = predictor.of_library(self._library.designs)
        most = among or MOST_CANDIDATES
        share = f" Its candidates are the best {most:,} of {predicted.shape[1]:,}." * (most < predicted.shape[1])

        self._on_step("Freezing the study")
        described = (
            "; ".join(map(str, predictor.fits))
            if len(errors) == 1
            else "; ".join(f"{fit.response}: rank correlation {fit.rank_correlation:.2f}" for fit in predictor.fits)
        )
        study = client.find_study(name) or self._opened(client, name, f"{described}.{share}"[:500], errors)
        best = np.sort(np.lexsort((self._library.designs.keys, earlier_rounds.merit(study, predicted)))[-most:])
        ids = [self._library.ids[row] for row in best.tolist()]
        client.put_table(
            study,
            "candidates",
            study_tables.design_table(self._settings, ids, self._library.designs.take(best), predicted[:, best]),
        )
        allowance = {"reuse_calibration": self._options.reuse_calibration}
        if among:
            return client.freeze(study, method="pilot", pilot=self._options.pilot, among=among, **allowance)
        rows = np.flatnonzero(calibrates)
        history_ids = study_tables.history_ids(self._history, self._designs)
        calibration = study_tables.design_table(
            self._settings, [history_ids[row] for row in rows], designs.take(rows), predictor.of_history()[:, rows]
        )
        client.put_table(study, "calibration", calibration)
        return client.freeze(study, cross_fitted=True, **allowance)

    def _require_rows_to_calibrate(self, calibrates: Flags, was_chosen: Flags) -> None:
        count = len(np.unique(self._designs.keys[calibrates]))
        chosen = f"Rows that a model chose, which train and do not calibrate: {was_chosen.sum():,}. " * bool(
            was_chosen.any()
        )
        if count < repeats.FEWEST_ROWS:
            why = f"{chosen}Only {count} designs are left to calibrate on, and a floor needs {repeats.FEWEST_ROWS}."
            raise TiltcertError("too-little-calibration", f"{why} Measure a pilot instead: add `pilot` 24.")
        self._on_step(f"{chosen}Designs left to calibrate on: {count:,}.")

    def _opened(self, client: Client, name: str, model_ref: str, errors: Sequence[float]) -> Study:
        settings = self._settings.model_dump(exclude={"name", "features", "text_features", "design", "model_ref"})
        for target, error in zip(settings["targets"], errors, strict=False):
            target["error"] = max(error, 1e-50)
        designs = study_tables.as_features(self._designs, self._settings.id_column)
        return client.create_study(
            **settings,
            name=name,
            features=list(designs.frame),
            text_features=designs.text,
            design=designs.design,
            model_ref=model_ref,
        )


def _filled_columns(table: Table) -> list[str]:
    """A column that the library leaves empty is not known before a design is made."""
    numeric = [name for name in table.numeric if not np.isnan(table.column(name)).all()]
    return numeric + [name for name, cells in table.text.items() if any(cells)]


def _fingerprint(estimator: Any) -> str | None:
    if estimator is None:
        return None
    import joblib
    from sklearn.base import clone

    try:
        return str(joblib.hash(clone(estimator)))
    except pickle.PicklingError:  # it holds a lambda, whose address is in its text
        return repr(estimator.get_params())
