"""The application."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from fastapi import FastAPI
from fastapi_offline import FastAPIOffline

from tiltcert import __version__
from tiltcert.api import budget, errors
from tiltcert.api.certify_queue import CertifyQueue
from tiltcert.api.routes import (
    audit,
    certificates,
    certify,
    design_problems,
    keys,
    pages,
    service,
    sign_in,
    studies,
    surrogates,
)
from tiltcert.api.telemetry import Telemetry
from tiltcert.core import limits
from tiltcert.schema import replies
from tiltcert.store import Store

_DESCRIPTION = """Which model-proposed designs are worth making?

Upload a surrogate, create a study, give it calibration designs and candidates, and freeze its weights. Then send
the calibration responses, and `POST /certify`. Errors are `application/problem+json`, with a stable `code`."""

# FastAPI's own would give exception messages, which may hold responses, to any OpenTelemetry exporter.
_NO_TELEMETRY = dict.fromkeys(("tracing", "metrics", "logs"), False)


def create_app(store: Store) -> FastAPI:
    """`store` has been prepared, and is closed with the application."""

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        yield
        store.close()

    app = FastAPIOffline(
        title="tiltcert",
        version=__version__,
        description=_DESCRIPTION,
        lifespan=lifespan,
        redoc_url=None,
        telemetry=_NO_TELEMETRY,
    )
    app.state.store = store
    app.state.certify_queue = CertifyQueue(store)
    app.state.byte_budget = budget.Budget(limits.BYTES_AT_ONCE, "large requests")
    app.state.job_budget = budget.Budget(limits.DESIGN_JOBS_AT_ONCE, "design jobs")
    refusals: dict[int | str, dict[str, Any]] = {"default": {"model": replies.Error, "description": "A problem"}}
    for module in (certify, surrogates, studies, certificates, design_problems, audit, keys, service, pages):
        app.include_router(module.router, responses=refusals)
    app.include_router(service.public, responses=refusals)
    app.include_router(sign_in.public)
    errors.install(app)
    app.add_middleware(certify.Dispatch)
    app.add_middleware(budget.GivingBack)
    app.add_middleware(Telemetry)
    _document_keys(app)
    return app


def _document_keys(app: FastAPI) -> None:
    """Keys are checked by the route class, which FastAPI's generator does not see."""
    generate = app.openapi

    def openapi() -> dict[str, Any]:
        document = generate()
        document["security"] = [{"bearer": []}, {"header": []}]
        document["components"]["securitySchemes"] = {
            "bearer": {"type": "http", "scheme": "bearer"},
            "header": {"type": "apiKey", "in": "header", "name": "X-API-Key"},
        }
        for operation in (operation for path in document["paths"].values() for operation in path.values()):
            problem = operation["responses"]["default"]["content"]
            operation["responses"]["default"]["content"] = {"application/problem+json": next(iter(problem.values()))}
        return document

    app.openapi = openapi  # type: ignore[method-assign]
