"""The client: its routes, and whole jobs in one call."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self

from tiltcert.client.certificate import Certificate
from tiltcert.client.payloads import TableLike, table_bytes
from tiltcert.client.routes import Routes
from tiltcert.core import paths
from tiltcert.core.errors import TiltcertError, quoted
from tiltcert.schema.replies import Study

if TYPE_CHECKING:
    from tiltcert.schema.fields import Request


class Client(Routes):
    """A typed client for the service. It raises `TiltcertError`, and retries whatever is safe to retry."""

    @classmethod
    def local(cls, home: str | os.PathLike[str] | None = None) -> Self:
        """Works with no server, by running the service inside this process until the client is closed.

        It uses the commands' home folder and database. Given a `home`, it uses that folder alone.
        """
        from tiltcert.api.server import local_server
        from tiltcert.core.settings import Settings

        settings = Settings() if home is None else Settings.of_folder(Path(home))
        with ExitStack() as service:
            url = service.enter_context(local_server(settings))
            named = None if home else os.environ.get("TILTCERT_API_KEY") or os.environ.get("TILTCERT_ADMIN_KEY")
            client = cls(url, named or paths.admin_key(settings.home))
            client._transport.resources.enter_context(service.pop_all())
        return client

    @classmethod
    def configured(cls) -> Self:
        """Connects to the server at TILTCERT_URL if that is set, and otherwise works with none, as the commands do."""
        return cls() if os.environ.get("TILTCERT_URL") else cls.local()

    def run_study(
        self,
        *,
        calibration: TableLike,
        candidates: TableLike,
        surrogate: Any = None,
        training: TableLike | None = None,
        validation: TableLike | None = None,
        support: TableLike | None = None,
        plates: Sequence[TableLike] = (),
        blanks: Literal["failed", "not-run"] = "failed",
        reading: Mapping[str, Any] | None = None,
        on_step: Callable[[str], None] = lambda step: None,
        **options: Any,
    ) -> Certificate:
        """Uploads the designs, freezes, and only then sends the responses, seals and certifies.

        `options` are those of a study, a freeze and a certificate together, such as `response`, `threshold` and
        `held_out`. The responses are in `plates`, or else in `calibration`, where they are held back until the freeze.
        A blank one counts as a failed assay, unless `blanks` says that such rows were never run.
        `surrogate` is a file, an estimator, or any function of a DataFrame of the features. One that the service cannot
        load predicts on this side. Another call with the same designs and model finds the same study.
        """
        from tiltcert.answers.question import AnswerOptions
        from tiltcert.client.study_run import StudyRun
        from tiltcert.schema.files import Blanks, MeasurementOptions
        from tiltcert.schema.studies import FreezeRequest, StudySettings

        refuse_unknown(options, StudySettings, FreezeRequest, AnswerOptions)
        refuse_unknown(reading or {}, MeasurementOptions)
        asked = AnswerOptions.picked_from(options)
        tables = {
            "calibration": calibration,
            "candidates": candidates,
            "training": training,
            "validation": validation,
            "support": support,
        }
        run = StudyRun(self, tables, options, reading or {}, on_step)
        measured = list(map(table_bytes, plates)) or [run.measured]
        if Blanks.picked_from({"blanks": blanks}).blanks == "not-run":
            run.leave_out_blanks(measured)
        study = run.freeze(surrogate)
        on_step("Sending the responses")
        self.calibrate(study, measured, **reading or {})
        on_step("Certifying")
        return run.certify(study, asked)

    def calibrate(self, study: Study, plates: Sequence[TableLike], *, blanks: str = "not-run", **reading: Any) -> Study:
        """Sends a frozen study all its responses, and seals it, so that any still out count as failed assays.

        A pilot has no rows to spare, so it waits for the rest, unless `blanks` is "failed".
        """
        from tiltcert.client.study_inputs import about

        with about("responses"):
            for plate in plates:
                study = self.add_responses(study, plate, **reading)
        # A seal is for good, and a table with no responses at all is one that has not been measured yet.
        if not study["responses"]["received"]:
            why = f"The column {quoted([reading.get('column') or study['response']])} has no value in any row."
            raise TiltcertError(
                "not-calibrated", f"{why} The weights are frozen: run this again once it has its responses."
            )
        if study["state"] == "frozen" and (study["recipe"] or {})["method"] == "pilot" and blanks != "failed":
            counts = study["responses"]
            raise TiltcertError(
                "not-calibrated",
                f"Only {counts['received']} of the pilot's {counts['expected']} designs have a result, by the ids "
                "in its file. Run this again with the rest. If their assays failed, set `blanks` to failed.",
            )
        return self.seal(study)

    def draw_pilot(
        self,
        *,
        candidates: TableLike,
        surrogate: Any = None,
        wells: int = 96,
        pilot: int = 24,
        reading: Mapping[str, Any] | None = None,
        on_step: Callable[[str], None] = lambda step: None,
        **settings: Any,
    ) -> Study:
        """Freezes a study whose calibration designs are a random `pilot` of the best `pilot + wells` candidates.

        `rows(study, "calibration")` lists those. Measure them, and then call `add_responses` and `certify`. Another
        call with the same candidates and model finds the same study.
        """
        from tiltcert.client.study_run import StudyRun
        from tiltcert.schema.studies import FreezeRequest, StudySettings

        refuse_unknown(settings, StudySettings, FreezeRequest)
        options = settings | {"method": "pilot", "pilot": pilot, "among": pilot + wells}
        return StudyRun(self, {"candidates": candidates}, options, reading or {}, on_step).freeze(surrogate)


def refuse_unknown(options: Iterable[str], *requests: "type[Request]") -> None:
    """As Python does for a mistyped keyword."""
    if unknown := set(options) - {name for request in requests for name in request.model_fields}:
        raise TypeError(f"unexpected keyword arguments {sorted(unknown)}")
