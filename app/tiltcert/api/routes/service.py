"""Health, metrics and the public key."""

from fastapi import APIRouter, Response
from fastapi.openapi.docs import get_redoc_html
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_LATEST

from tiltcert import __version__
from tiltcert.api import telemetry
from tiltcert.api.access import Store, guarded_router
from tiltcert.core.errors import TiltcertError, quoted

public = APIRouter(tags=["Service"])
router = guarded_router("Service")
_NO_KEY: dict[str, object] = {"security": []}


@public.get("/health", openapi_extra=_NO_KEY)
async def health() -> dict[str, str]:
    """The process is up."""
    return {"status": "ok", "version": __version__}


@public.get("/ready", openapi_extra=_NO_KEY)
def ready(store: Store) -> dict[str, str]:
    """The database can be written, and this server holds its current signing key."""
    store.signer.reload()
    store.trail.require_writable()
    return {"status": "ready"}


@public.get("/public-key", response_class=PlainTextResponse, openapi_extra=_NO_KEY)
def public_key(store: Store, id: str | None = None) -> str:
    """The PEM that verifies receipts: the current one, or the one that a receipt's `key_id` names."""
    if not (keys := [key for key in store.signer.public_keys() if id in (None, key.key_id)]):
        raise TiltcertError("not-found", f"There is no signing key {quoted([id])}.")
    return keys[-1].pem


@public.get("/redoc", include_in_schema=False)
async def redoc() -> Response:
    assets = "/static-offline-docs"
    page = get_redoc_html(
        openapi_url="/openapi.json",
        title="tiltcert",
        redoc_js_url=f"{assets}/redoc.standalone.js",
        redoc_favicon_url=f"{assets}/favicon.png",
        with_google_fonts=False,
    )
    page.headers["Content-Security-Policy"] = "img-src 'self' data:"  # or ReDoc fetches its maker's logo
    return page


@router.get("/metrics", response_class=PlainTextResponse)
def metrics() -> Response:
    """For Prometheus, summed over this server's workers."""
    return Response(telemetry.metrics(), media_type=CONTENT_TYPE_LATEST)
