"""A whole study in one call."""

import hashlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, Unpack

from tiltcert import shapes
from tiltcert.client import options
from tiltcert.client.payloads import (
    Estimator,
    File,
    TableLike,
    artifact_bytes,
    table_bytes,
    without_responses,
)
from tiltcert.client.routes import Routes
from tiltcert.client.transport import encode
from tiltcert.errors import TiltcertError


class Client(Routes):
    def run_study(
        self,
        *,
        response: str,
        threshold: float,
        calibration: TableLike,
        candidates: TableLike,
        surrogate: File | Estimator | None = None,
        training: TableLike | None = None,
        validation: TableLike | None = None,
        support: TableLike | None = None,
        plates: Sequence[TableLike] = (),
        reading: options.PlateOptions | None = None,
        on_step: Callable[[str], None] = lambda step: None,
        **settings: Unpack[options.WholeStudyOptions],
    ) -> shapes.Certificate:
        """Uploads the designs, freezes, and only then sends the responses, seals and certifies.

        The responses are in `plates`, or else in `calibration`, where they are held back until the freeze.
        Without a `name` the study is named by a hash of its inputs, so that another call finds it again.
        """
        from tiltcert.tables import Dialect

        if unknown := settings.keys() - options.WholeStudyOptions.__optional_keys__:
            raise TypeError(f"run_study() got unexpected keyword arguments {sorted(unknown)}")
        given = {
            "calibration": calibration,
            "candidates": candidates,
            "training": training,
            "validation": validation,
            "support": support,
        }
        tables = {role: table_bytes(table) for role, table in given.items() if table is not None}
        artifact, reading = None if surrogate is None else artifact_bytes(surrogate), reading or {}
        naming, recipe = _those(options.StudyOptions, settings), _those(options.FreezeOptions, settings)
        of_file = _those(options.FileOptions, reading)
        responses = [table_bytes(plate) for plate in plates] or [tables["calibration"]]

        def put_calibration(study: shapes.Study) -> None:
            with _about("calibration"):
                replicates = reading.get("replicates") == "mean"
                self.put_table(
                    study,
                    "calibration",
                    without_responses(tables["calibration"], study, Dialect(**of_file), replicates=replicates),
                )

        on_step("Opening the study")
        study = self._study_for(response, artifact, naming, _digest(response, naming, recipe, tables), put_calibration)
        for role, table in tables.items():
            on_step(f"Reading the {role} table")
            if role == "calibration":
                put_calibration(study)
                continue
            with _about(role):
                self.put_table(study, role, table, **of_file)
        on_step("Fitting and freezing the weights")
        self.freeze(study, **recipe)
        on_step("Sending the responses")
        with _about("responses"):
            for plate in responses:
                study = self.add_responses(study, plate, **reading)
        # A seal is for good, and a table with no responses at all is one that has not been measured yet.
        if study["responses"]["received"]:
            self.seal(study)
        on_step("Certifying")
        return self.certify(study, threshold, **_those(options.LevelOptions, settings))

    def _study_for(
        self,
        response: str,
        artifact: bytes | None,
        naming: dict[str, Any],
        digest: str,
        put_calibration: Callable[[shapes.Study], None],
    ) -> shapes.Study:
        name, surrogate = naming.get("name") or f"study-{digest}", None
        if artifact is not None:
            sha256, existing = hashlib.sha256(artifact).hexdigest(), self._existing(name)
            kept = existing and existing["surrogate"]
            same_bytes = kept and sha256.startswith(kept.removeprefix("sg_"))
            if existing and kept and not same_bytes and "calibration" not in existing["tables"]:
                put_calibration(existing)
            # One model dumped twice can differ in its bytes, so an existing study's is judged by its predictions.
            if existing and kept and (same_bytes or self.surrogate_agrees(existing, artifact)):
                surrogate = kept
            else:
                surrogate = self.upload_surrogate(artifact)["id"]
                if existing and not naming.get("name"):
                    name += f"-{sha256[:8]}"
        return self.create_study(response, surrogate, **naming | {"name": name})

    def _existing(self, name: str) -> shapes.Study | None:
        try:
            return self.study(name)
        except TiltcertError as error:
            if error.code != "not-found":
                raise
        return None


def _those(kind: Any, settings: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in settings.items() if name in kind.__optional_keys__ and value is not None}


def _digest(response: str, naming: dict[str, Any], recipe: dict[str, Any], tables: dict[str, bytes]) -> str:
    # Attesting and allowing change no weight, so adding one after a refusal goes on with the same study.
    fitting = {name: value for name, value in recipe.items() if name not in ("held_out", "reuse_calibration")}
    contents = {role: hashlib.sha256(table).hexdigest() for role, table in tables.items()}
    return hashlib.sha256(encode([response, sorted((naming | fitting | contents).items())])).hexdigest()[:12]


@contextmanager
def _about(table: str) -> Iterator[None]:
    """Says which of the call's tables an error is about."""
    try:
        yield
    except TiltcertError as error:
        if error.code != "invalid-table":
            raise
        raise TiltcertError(error.code, f"In the {table} table: {error.detail}", error.errors) from None
