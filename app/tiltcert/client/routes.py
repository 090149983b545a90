"""One method for each route.

Options are passed on as they are given. They are the fields of the request that each method names, in
`tiltcert.schema`, and the service checks them.
"""

import copy
import uuid
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Literal, Self
from urllib.parse import quote

import httpx
import msgspec

from tiltcert.client.certificate import Certificate
from tiltcert.client.payloads import Estimator, File, TableLike, artifact_bytes, is_a_file, table_bytes
from tiltcert.client.transport import Progress, Transport
from tiltcert.core.errors import TiltcertError
from tiltcert.schema import replies

# A study, design problem, surrogate or certificate: as it was returned, or by its id or name.
Reference = str | Mapping[str, Any]


class Routes:
    def __init__(
        self, url: str | None = None, api_key: str | None = None, *, http: httpx.Client | None = None, retries: int = 4
    ) -> None:
        """Connects by TILTCERT_URL and TILTCERT_API_KEY, or else to a server on this machine with its own key."""
        self._transport = Transport(url, api_key, http, retries)
        self._estimators: dict[str, Estimator] = {}  # those that were uploaded as objects, by their surrogate's id

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Closes the connections, and stops the service of a local client."""
        self._transport.close()

    def upload_surrogate(self, surrogate: File | Estimator) -> replies.Surrogate:
        """Stores a fitted model, or the file that holds one. The same bytes give the same surrogate.

        A model that is given as an object is checked against the service's predictions, now and on each table.
        """
        stored: replies.Surrogate = self._call("POST", "/surrogates", content=artifact_bytes(surrogate))
        if not is_a_file(surrogate):
            from tiltcert.client import agreement

            agreement.check_on_made_up_rows(surrogate, self._call("GET", _path("surrogates", stored, "examples")))
            # A copy, because the caller may go on to fit it again.
            self._estimators[stored["id"]] = copy.deepcopy(surrogate)
        return stored

    def create_study(
        self, response: str | None = None, surrogate: Reference | None = None, **settings: Any
    ) -> replies.Study:
        """Opens a study with these `StudySettings`. The same name and settings give the existing one."""
        body = {"response": response, "surrogate": surrogate and _id(surrogate), **settings}
        return self._call("POST", "/studies", json=body, repeatable=bool(settings.get("name")))

    def study(self, study: Reference) -> replies.Study:
        """Returns the study as it stands now, with its next step."""
        return self._call("GET", _path("studies", study))

    def find_study(self, name: str) -> replies.Study | None:
        """Returns the study of this name, or None if there is none."""
        try:
            return self.study(name)
        except TiltcertError as error:
            if error.code != "not-found":
                raise
        return None

    def put_table(self, study: Reference, role: str, table: TableLike, **reading: Any) -> replies.Upload:
        """Gives a study its calibration, candidates, training, validation or support designs. Takes `FileOptions`."""
        upload = self._call("PUT", _path("studies", study, role), content=table_bytes(table), params=reading)
        if self._estimators and role != "training":
            from tiltcert.client import agreement

            held = self.study(study)
            for suffix, estimator in agreement.estimators_of(held, self._estimators).items():
                rows = self._call("GET", _path("studies", study, role), params={"limit": agreement.ROWS})["items"]
                agreement.check_on_rows(estimator, held, rows, f"mu{suffix}")
        return upload

    def table_agrees(self, study: Reference, role: str, table: TableLike, **reading: Any) -> bool:
        """Says whether the study holds these rows under `role`, in any order. Nothing is stored."""
        path = _path("studies", study, role, "check")
        return self._call("POST", path, content=table_bytes(table), params=reading)["agrees"]

    def surrogate_agrees(self, study: Reference, surrogate: File | Estimator) -> bool:
        """Says whether a model predicts the calibration rows as the study's own does. Nothing is stored."""
        path = _path("studies", study, "surrogate-check")
        return self._call("POST", path, content=artifact_bytes(surrogate))["agrees"]

    def rows(self, study: Reference, role: str) -> Iterator[dict[str, Any]]:
        """Yields the rows of a study's table, or of its `responses`."""
        return self._pages(_path("studies", study, role), {})

    def freeze(self, study: Reference, *, dry_run: bool = False, **recipe: Any) -> replies.Study:
        """Fits the weights once, by a `FreezeRequest`. A dry run shows them and their outlook without freezing."""
        return self._call("POST", _path("studies", study, "freeze"), json=recipe, params={"dry_run": dry_run})

    def add_responses(self, study: Reference, table: TableLike, **reading: Any) -> replies.Study:
        """Sends a frozen study some or all of its calibration responses. Takes `MeasurementOptions`."""
        return self._call("POST", _path("studies", study, "responses"), content=table_bytes(table), params=reading)

    def seal(self, study: Reference) -> replies.Study:
        """Stops waiting for responses. Those still out count as failed assays."""
        return self._call("POST", _path("studies", study, "seal"))

    def correct(
        self,
        study: Reference,
        id: str,
        value: float | str | None,
        reason: str,
        *,
        response: str | None = None,
        idempotency_key: str | None = None,
    ) -> replies.Study:
        """Replaces one response, with None for a failed assay. Earlier certificates become superseded."""
        return self._correct(
            _path("studies", study, "corrections"),
            idempotency_key,
            id=id,
            value=value,
            reason=reason,
            response=response,
        )

    def withdraw(self, study: Reference, reason: str) -> replies.Study:
        """Stops a study from certifying, for good, and marks its certificates as withdrawn."""
        return self._call("POST", _path("studies", study, "withdraw"), json={"reason": reason})

    def certify(
        self,
        study: Reference,
        threshold: float | None = None,
        candidates: TableLike | None = None,
        *,
        idempotency_key: str | None = None,
        **options: Any,
    ) -> Certificate:
        """Issues a certificate for `candidates`, or else for the frozen ones. Takes the options of `POST /certify`."""
        asked = {"study": _id(study), "threshold": threshold, **options}
        request: dict[str, Any] = (
            {"json": asked} if candidates is None else {"content": table_bytes(candidates), "params": asked}
        )
        return Certificate(self._call("POST", "/certify", headers=_once(idempotency_key), **request))

    def certificate(self, certificate: Reference) -> Certificate:
        """Returns an earlier certificate, exactly as it was issued."""
        return Certificate(self._call("GET", _path("certificates", certificate)))

    def export(self, certificate: Reference, format: Literal["json", "csv", "order", "html"]) -> bytes:
        """Returns a certificate as a file: the signed JSON, its results or its order as CSV, or a report."""
        return self._transport.send("GET", _path("certificates", certificate), params={"format": format})

    def status(self, certificate: Reference) -> replies.Status:
        """Says whether a certificate is current, superseded by a correction, or withdrawn."""
        return self._call("GET", _path("certificates", certificate, "status"))

    def advice(self, certificate: Reference) -> replies.Advice:
        """Says what holds a certificate's candidates back, and what would change that."""
        return self._call("GET", _path("certificates", certificate, "advice"))

    def add_outcomes(self, certificate: Reference, table: TableLike, **reading: Any) -> replies.Outcomes:
        """Records later measurements of a certificate's candidates. Takes `MeasurementOptions`."""
        path = _path("certificates", certificate, "outcomes")
        return self._call("POST", path, content=table_bytes(table), params=reading)

    def correct_outcome(
        self,
        certificate: Reference,
        id: str,
        value: float | str | None,
        reason: str,
        *,
        response: str | None = None,
        idempotency_key: str | None = None,
    ) -> replies.Outcomes:
        """Replaces an outcome that was mistyped, or takes it back with None."""
        return self._correct(
            _path("certificates", certificate, "corrections"),
            idempotency_key,
            id=id,
            value=value,
            reason=reason,
            response=response,
        )

    def evaluation(self, certificate: Reference) -> dict[str, Any]:
        """Says how a certificate's promises fared against its outcomes so far."""
        return self._call("GET", _path("certificates", certificate, "evaluation"))

    def create_design_problem(
        self, response: str, features: Sequence[str], penalty: float, degree: int = 2, **settings: Any
    ) -> replies.DesignProblem:
        """Opens a design problem with these `ProblemSettings`. The same name and settings give the existing one."""
        body = {"response": response, "features": features, "penalty": penalty, "degree": degree, **settings}
        return self._call("POST", "/design-problems", json=body, repeatable=bool(settings.get("name")))

    def design_problem(self, problem: Reference) -> replies.DesignProblem:
        """Returns the design problem as it stands now."""
        return self._call("GET", _path("design-problems", problem))

    def put_library(self, problem: Reference, table: TableLike, **reading: Any) -> replies.Upload:
        """Gives a design problem every design that may be proposed. Takes `FileOptions`."""
        path = _path("design-problems", problem, "library")
        return self._call("PUT", path, content=table_bytes(table), params=reading)

    def put_measurements(self, problem: Reference, table: TableLike, **reading: Any) -> replies.Upload:
        """Gives a design problem its measurements, as library ids with responses. Takes `FileOptions`."""
        path = _path("design-problems", problem, "measurements")
        return self._call("PUT", path, content=table_bytes(table), params=reading)

    def propose(
        self,
        problem: Reference,
        inverse_temperature: float,
        count: int,
        *,
        progress: Progress | None = None,
        **options: Any,
    ) -> Certificate:
        """Draws designs by a `ProposeRequest`. `progress` is called with the number of sets done and their total."""
        body = {"inverse_temperature": inverse_temperature, "count": count, **options}
        path = _path("design-problems", problem, "propose")
        return Certificate(self._call("POST", path, json=body, headers=_once(), progress=progress))

    def intervals(
        self,
        problem: Reference,
        inverse_temperature: float,
        ids: Sequence[str],
        *,
        progress: Progress | None = None,
        **options: Any,
    ) -> Certificate:
        """Gives confidence sets to designs that were drawn elsewhere by the same rule. Takes `SetOptions`."""
        body = {"inverse_temperature": inverse_temperature, "ids": ids, **options}
        path = _path("design-problems", problem, "intervals")
        return Certificate(self._call("POST", path, json=body, headers=_once(), progress=progress))

    def tradeoff(
        self,
        problem: Reference,
        inverse_temperatures: Sequence[float],
        draws: int = 100,
        *,
        progress: Progress | None = None,
        **options: Any,
    ) -> replies.Tradeoff:
        """Sweeps λ by a `TradeoffRequest`, to show mean prediction against width and the share certified."""
        body = {"inverse_temperatures": inverse_temperatures, "draws": draws, **options}
        return self._call("POST", _path("design-problems", problem, "tradeoff"), json=body, progress=progress)

    def items(self, collection: str, *, study: Reference | None = None) -> Iterator[dict[str, Any]]:
        """Yields all of `surrogates`, `studies`, `design-problems`, `certificates` or `audit`, oldest first."""
        return self._pages(f"/{collection}", {"study": study and _id(study)})

    def create_key(self, name: str, role: str, *, days: float | None = None) -> replies.NewApiKey:
        """Makes an API key. The reply is the only time that it is shown."""
        return self._call("POST", "/keys", json={"name": name, "role": role, "days": days}, repeatable=False)

    def keys(self) -> list[replies.ApiKey]:
        """Lists the API keys, revoked ones too."""
        return self._call("GET", "/keys")["items"]

    def revoke_key(self, key: Reference) -> None:
        """Revokes an API key, unless it is the last admin key."""
        self._transport.send("DELETE", _path("keys", key))

    def trail_receipt(self) -> bytes:
        """Returns a signed receipt for everything done so far. Keep one after a revocation or a withdrawal."""
        return self._transport.send("GET", "/audit/receipt")

    def public_key(self, id: str | None = None) -> bytes:
        """Returns the PEM that verifies receipts: the current one, or the one that a receipt's `key_id` names."""
        return self._transport.send("GET", "/public-key", params={"id": id})

    def _call(self, method: str, path: str, **request: Any) -> Any:
        return msgspec.json.decode(self._transport.send(method, path, **request))

    def _correct(self, path: str, idempotency_key: str | None, **body: Any) -> Any:
        # Without a key, the same value and reason count as a retry, so that a script can be run again from the top.
        return self._call("POST", path, json=body, headers=_once(idempotency_key) if idempotency_key else None)

    def _pages(self, path: str, params: dict[str, Any]) -> Iterator[dict[str, Any]]:
        cursor = None
        while True:
            page = self._call("GET", path, params=params | {"limit": 1000, "cursor": cursor})
            yield from page["items"]
            if (cursor := page["next_cursor"]) is None:
                return


def _id(reference: Reference) -> str:
    return reference if isinstance(reference, str) else str(reference["id"])


def _path(collection: str, reference: Reference, *rest: str) -> str:
    return "/".join(["", collection, *(quote(part, safe="") for part in (_id(reference), *rest))])


def _once(key: str | None = None) -> dict[str, str]:
    """Makes a request that issues a certificate safe to retry."""
    return {"Idempotency-Key": key or uuid.uuid4().hex}
