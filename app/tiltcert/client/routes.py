"""One method for each route."""

import uuid
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Literal, Self, Unpack
from urllib.parse import quote

import httpx
import msgspec

from tiltcert import shapes
from tiltcert.client import options
from tiltcert.client.payloads import Estimator, File, TableLike, artifact_bytes, table_bytes
from tiltcert.client.transport import Progress, Transport

# A study, design problem, surrogate or certificate: as it was returned, or by its id or name.
Reference = str | Mapping[str, Any]


class Routes:
    def __init__(
        self,
        url: str | None = None,
        api_key: str | None = None,
        *,
        http: httpx.Client | None = None,
        retries: int = 4,
    ) -> None:
        """By default from TILTCERT_URL and TILTCERT_API_KEY, or else a server on this machine with its own key."""
        self._transport = Transport(url, api_key, http, retries)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._transport.close()

    def upload_surrogate(self, surrogate: File | Estimator) -> shapes.Surrogate:
        return self._call("POST", "/surrogates", content=artifact_bytes(surrogate))

    def create_study(
        self, response: str, surrogate: Reference | None = None, **settings: Unpack[options.StudyOptions]
    ) -> shapes.Study:
        body = {"response": response, "surrogate": surrogate and _id(surrogate), **settings}
        return self._call("POST", "/studies", json=body, repeatable=bool(settings.get("name")))

    def study(self, study: Reference) -> shapes.Study:
        return self._call("GET", _path("studies", study))

    def put_table(
        self, study: Reference, role: str, table: TableLike, **reading: Unpack[options.FileOptions]
    ) -> shapes.Upload:
        """`role` is calibration, candidates, training, validation or support."""
        return self._call("PUT", _path("studies", study, role), content=table_bytes(table), params=reading)

    def surrogate_agrees(self, study: Reference, surrogate: File | Estimator) -> bool:
        return bool(
            self._call("POST", _path("studies", study, "surrogate-check"), content=artifact_bytes(surrogate))["agrees"]
        )

    def freeze(
        self, study: Reference, *, dry_run: bool = False, **recipe: Unpack[options.FreezeOptions]
    ) -> shapes.Study:
        return self._call("POST", _path("studies", study, "freeze"), json=recipe, params={"dry_run": dry_run})

    def add_responses(
        self, study: Reference, table: TableLike, **reading: Unpack[options.PlateOptions]
    ) -> shapes.Study:
        return self._call("POST", _path("studies", study, "responses"), content=table_bytes(table), params=reading)

    def seal(self, study: Reference) -> shapes.Study:
        return self._call("POST", _path("studies", study, "seal"))

    def correct(self, study: Reference, id: str, value: float | str | None, reason: str) -> shapes.Study:
        return self._call(
            "POST", _path("studies", study, "corrections"), json={"id": id, "value": value, "reason": reason}
        )

    def withdraw(self, study: Reference, reason: str) -> shapes.Study:
        return self._call("POST", _path("studies", study, "withdraw"), json={"reason": reason})

    def certify(
        self,
        study: Reference,
        threshold: float,
        candidates: TableLike | None = None,
        *,
        idempotency_key: str | None = None,
        **levels: Unpack[options.CertifyOptions],
    ) -> shapes.Certificate:
        """Of `candidates`, or else of the frozen ones."""
        asked, once = {"study": _id(study), "threshold": threshold, **levels}, _once(idempotency_key)
        if candidates is None:
            return self._call("POST", "/certify", json=asked, headers=once)
        return self._call("POST", "/certify", content=table_bytes(candidates), params=asked, headers=once)

    def certificate(self, certificate: Reference) -> shapes.Certificate:
        return self._call("GET", _path("certificates", certificate))

    def export(self, certificate: Reference, format: Literal["json", "csv", "html"]) -> bytes:
        return self._transport.send("GET", _path("certificates", certificate), params={"format": format})

    def status(self, certificate: Reference) -> shapes.Status:
        return self._call("GET", _path("certificates", certificate, "status"))

    def advice(self, certificate: Reference) -> shapes.Advice:
        return self._call("GET", _path("certificates", certificate, "advice"))

    def add_outcomes(
        self, certificate: Reference, table: TableLike, **reading: Unpack[options.PlateOptions]
    ) -> dict[str, Any]:
        return self._call(
            "POST", _path("certificates", certificate, "outcomes"), content=table_bytes(table), params=reading
        )

    def evaluation(self, certificate: Reference) -> shapes.Evaluation:
        return self._call("GET", _path("certificates", certificate, "evaluation"))

    def create_design_problem(
        self,
        response: str,
        features: Sequence[str],
        penalty: float,
        degree: int = 2,
        **naming: Unpack[options.Naming],
    ) -> shapes.DesignProblem:
        body = {"response": response, "features": features, "penalty": penalty, "degree": degree, **naming}
        return self._call("POST", "/design-problems", json=body, repeatable=bool(naming.get("name")))

    def put_library(
        self, problem: Reference, table: TableLike, **reading: Unpack[options.FileOptions]
    ) -> shapes.Upload:
        return self._call(
            "PUT", _path("design-problems", problem, "library"), content=table_bytes(table), params=reading
        )

    def put_measurements(
        self, problem: Reference, table: TableLike, **reading: Unpack[options.FileOptions]
    ) -> shapes.Upload:
        return self._call(
            "PUT",
            _path("design-problems", problem, "measurements"),
            content=table_bytes(table),
            params=reading,
        )

    def propose(
        self,
        problem: Reference,
        inverse_temperature: float,
        count: int,
        *,
        seed: int | None = None,
        progress: Progress | None = None,
        **sets: Unpack[options.SetOptions],
    ) -> shapes.Certificate:
        """`progress` is called with the number of sets done and their total."""
        body = {"inverse_temperature": inverse_temperature, "count": count, "seed": seed, **sets}
        return self._call(
            "POST",
            _path("design-problems", problem, "propose"),
            json=body,
            headers=_once(),
            progress=progress,
        )

    def intervals(
        self,
        problem: Reference,
        inverse_temperature: float,
        ids: Sequence[str],
        *,
        progress: Progress | None = None,
        **sets: Unpack[options.SetOptions],
    ) -> shapes.Certificate:
        body = {"inverse_temperature": inverse_temperature, "ids": ids, **sets}
        return self._call(
            "POST",
            _path("design-problems", problem, "intervals"),
            json=body,
            headers=_once(),
            progress=progress,
        )

    def tradeoff(
        self,
        problem: Reference,
        inverse_temperatures: Sequence[float],
        draws: int = 100,
        *,
        seed: int = 0,
        progress: Progress | None = None,
        **sets: Unpack[options.SetOptions],
    ) -> shapes.Tradeoff:
        body = {"inverse_temperatures": inverse_temperatures, "draws": draws, "seed": seed, **sets}
        return self._call("POST", _path("design-problems", problem, "tradeoff"), json=body, progress=progress)

    def items(self, collection: str, *, study: Reference | None = None) -> Iterator[dict[str, Any]]:
        """All of `surrogates`, `studies`, `design-problems`, `certificates` or `audit`, a page at a time."""
        params = {"study": study and _id(study), "limit": 1000, "cursor": None}
        while True:
            page = self._call("GET", f"/{collection}", params=params)
            yield from page["items"]
            if page["next_cursor"] is None:
                return
            params["cursor"] = page["next_cursor"]

    def create_key(self, name: str, role: str) -> dict[str, Any]:
        return self._call("POST", "/keys", json={"name": name, "role": role}, repeatable=False)

    def keys(self) -> list[dict[str, Any]]:
        return list(self._call("GET", "/keys")["items"])

    def revoke_key(self, key: Reference) -> None:
        self._transport.send("DELETE", _path("keys", key))

    def public_key(self, id: str | None = None) -> bytes:
        return self._transport.send("GET", "/public-key", params={"id": id})

    def _call(self, method: str, path: str, **request: Any) -> Any:
        return msgspec.json.decode(self._transport.send(method, path, **request))


def _id(reference: Reference) -> str:
    return reference if isinstance(reference, str) else str(reference["id"])


def _path(collection: str, reference: Reference, *rest: str) -> str:
    return "/".join(["", collection, *(quote(part, safe="") for part in (_id(reference), *rest))])


def _once(key: str | None = None) -> dict[str, str]:
    """Makes a request that issues a certificate safe to retry."""
    return {"Idempotency-Key": key or uuid.uuid4().hex}
