"""A study from its inputs to its freeze, whether or not it was run before."""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from typing import Any, cast

from tiltcert.answers.question import AnswerOptions
from tiltcert.client import study_inputs
from tiltcert.client.certificate import Certificate
from tiltcert.client.payloads import TableLike, artifact_bytes, is_a_file, table_bytes
from tiltcert.client.routes import Routes
from tiltcert.client.study_inputs import about
from tiltcert.core.errors import TiltcertError, quoted
from tiltcert.schema.files import FileOptions, MeasurementOptions
from tiltcert.schema.replies import Study
from tiltcert.schema.studies import FreezeRequest, StudySettings

# They label a study, and change none of its results.
_LABELS = {"name", "unit", "model_ref"}


class StudyRun:
    def __init__(
        self,
        client: Routes,
        tables: Mapping[str, TableLike | None],
        options: Mapping[str, Any],
        reading: Mapping[str, Any],
        on_step: Callable[[str], None],
    ) -> None:
        """Checks every option, before anything is made."""
        self._client = client
        self._on_step = on_step
        self._freeze = FreezeRequest.picked_from(options)
        self._reading = MeasurementOptions.picked_from(reading)
        self._file_options = FileOptions.picked_from(reading).model_dump()
        self._tables = {role: table_bytes(table) for role, table in tables.items() if table is not None}
        if isinstance(design := options.get("design"), str):
            id_column = options.get("id_column") or "id"
            options = {
                **options,
                "design": study_inputs.design_in(self._tables["candidates"], design, id_column, self._reading),
            }
        self._settings = StudySettings.picked_from(options)
        self.measured = self._tables.get("calibration", b"")  # with its responses, which wait for the freeze
        self._assayed: frozenset[str] | None = None
        self._was_frozen = False

    def leave_out_blanks(self, plates: Sequence[bytes]) -> None:
        """Calibration rows with nothing at all in these plates were never run, and so are no failed assays."""
        with about("responses"):
            self._assayed = study_inputs.assayed_ids(plates, self._settings, self._reading)
        self._on_step(f"Leaving out the rows that were never run, which leaves {len(self._assayed):,}")

    def freeze(self, surrogate: Any) -> Study:
        """The frozen study with these designs, model and recipe: an earlier one, or else a new one."""
        self._on_step("Opening the study")
        if isinstance(surrogate, Mapping):
            return self._frozen_with_targets(surrogate)
        if surrogate is None or is_a_file(surrogate):
            return self._frozen(surrogate)
        if hasattr(surrogate, "fit"):
            try:
                return self._frozen(surrogate)
            except TiltcertError as error:
                if error.code != "unsupported-surrogate":
                    raise
        self._predict_here({"": surrogate})
        return self._frozen(None)

    def certify(self, study: Study, asked: AnswerOptions) -> Certificate:
        """The results come in the order of this run's candidates, which an earlier run may have had in another."""
        if not self._was_frozen:
            return self._client.certify(study, **asked.model_dump())
        candidates = self._tables["candidates"]
        return self._client.certify(study, candidates=candidates, **asked.model_dump(), **self._file_options)

    def _frozen_with_targets(self, models: Mapping[str, Any]) -> Study:
        """Files are uploaded if every model is one. Otherwise all predict on this side."""
        if strays := [
            response for response in models if response not in self._settings.responses() or not self._settings.targets
        ]:
            raise TiltcertError("invalid-request", f"There is a surrogate for {quoted(strays)}, but no such target.")
        if all(map(is_a_file, models.values())):
            ids = {response: self._client.upload_surrogate(model)["id"] for response, model in models.items()}
            targets = [
                each.model_copy(update={"surrogate": ids.get(each.response, each.surrogate)})
                for each in self._settings.targets
            ]
            self._settings = self._settings.model_copy(update={"targets": tuple(targets)})
        elif any(map(is_a_file, models.values())):
            raise TiltcertError("invalid-request", "Give the targets' surrogates all as files, or all as models.")
        else:
            self._predict_here({f"_{response}": model for response, model in models.items()})
        return self._frozen(None)

    def _predict_here(self, models: Mapping[str, Any]) -> None:
        self._on_step("Predicting")
        self._tables, self._settings = study_inputs.with_predictions(
            models, self._tables, self._settings, self._reading
        )

    def _frozen(self, surrogate: Any) -> Study:
        artifact = None if surrogate is None else artifact_bytes(surrogate)
        if not self._settings.name and (earlier := self._earlier(artifact)):
            self._was_frozen = True
            return earlier
        study = self._opened(surrogate, artifact)
        self._was_frozen = study["state"] != "open"
        for role in self._tables:
            self._on_step(f"Reading the {role} table")
            with about(role):
                designs, remarks = self._designs(role, study)
                remarks += self._client.put_table(study, role, designs, **self._file_options)["remarks"]
            for remark in remarks:
                self._on_step(f"Note, on the {role} table: {remark}")
        self._on_step("Fitting and freezing the weights")
        return self._client.freeze(study, **self._freeze.model_dump())

    def _earlier(self, artifact: bytes | None) -> Study | None:
        """The service compares content, so row order, file format and the interface that made it do not matter."""
        for study in cast(list[Study], list(self._client.items("studies")))[::-1]:
            is_alike = self._is_alike(study, has_surrogate=artifact is not None)
            if is_alike and self._holds_tables(study) and (artifact is None or self._has_model(study, artifact)):
                return study
        return None

    def _is_alike(self, study: Study, *, has_surrogate: bool) -> bool:
        ours = self._settings.model_dump(mode="json", exclude={*_LABELS, "surrogate"})
        ours = {name: value for name, value in ours.items() if value is not None}
        if design := self._settings.design:
            ours["features"] = ours.get("features", study["features"] if has_surrogate else [])
            ours |= {
                name: list(dict.fromkeys([*ours[name], design.column]))
                for name in ours.keys() & {"features", "text_features"}
            }
        return (
            study["recipe"] == self._freeze.recipe()
            and study["tables"].keys() == {"calibration", *self._tables}
            and bool(study["surrogate"]) == has_surrogate
            and (has_surrogate or bool(study["design"]) == bool(self._settings.design))
            and all(study.get(name) == value for name, value in ours.items())
        )

    def _holds_tables(self, study: Study) -> bool:
        try:
            return all(
                self._client.table_agrees(study, role, self._designs(role, study)[0], **self._file_options)
                for role in self._tables
            )
        except TiltcertError as error:
            if error.code != "invalid-table":
                raise
        return False  # they lack its columns

    def _has_model(self, study: Study, artifact: bytes) -> bool:
        """One model dumped twice can differ in its bytes, so then it is judged by its predictions."""
        if not (kept := study["surrogate"]):
            return False
        if hashlib.sha256(artifact).hexdigest().startswith(kept.removeprefix("sg_")):
            return True
        if not study["tables"].keys() & {"calibration", "candidates"}:
            self._client.put_table(study, "candidates", self._tables["candidates"], **self._file_options)
        return self._client.surrogate_agrees(study, artifact)

    def _opened(self, surrogate: Any, artifact: bytes | None) -> Study:
        settings = self._settings.model_dump(exclude={"surrogate"})
        inputs = [artifact or b"", *self._tables.values()]
        settings["name"] = settings["name"] or study_inputs.name_from(
            "study", (settings, self._freeze.recipe(), list(self._tables), sorted(self._assayed or ())), *inputs
        )
        if artifact is not None:
            named = self._client.find_study(settings["name"])
            is_same = named is not None and self._has_model(named, artifact)
            settings["surrogate"] = (
                named["surrogate"] if named and is_same else self._client.upload_surrogate(surrogate)
            )
        return self._client.create_study(**settings)

    def _designs(self, role: str, study: Study) -> tuple[bytes, list[str]]:
        if role != "calibration":
            return self._tables[role], []
        return study_inputs.without_responses(self._tables[role], study, self._reading, self._assayed or None)
