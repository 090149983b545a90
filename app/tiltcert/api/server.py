"""Running the application: as a service, or for the length of one command."""

import gc
import logging
import multiprocessing
import os
import signal
import socket
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from importlib import import_module
from tempfile import TemporaryDirectory

import uvicorn
from fastapi import FastAPI

from tiltcert.api.app import create_app
from tiltcert.core import isolation
from tiltcert.core.settings import Settings
from tiltcert.store import Store

_LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {"json": {"()": "tiltcert.api.telemetry.JsonFormatter"}},
    "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": "json"}},
    "loggers": {
        name: {"handlers": ["stderr"], "level": "INFO", "propagate": False}
        for name in ("tiltcert", "uvicorn", "py.warnings")
    },
}


def serve(host: str, port: int, workers: int) -> None:
    # First in this process, so that a wrong schema or signing key is one clear message and not a restart loop.
    with closing(Store(Settings())) as store:
        store.prepare()
    with ExitStack() as stack:
        if workers > 1:
            os.environ["PROMETHEUS_MULTIPROC_DIR"] = stack.enter_context(TemporaryDirectory(prefix="tiltcert-metrics-"))
        uvicorn.run(
            f"{__name__}:worker",
            factory=True,
            host=host,
            port=port,
            workers=workers,
            access_log=False,
            server_header=False,
            proxy_headers=False,
            log_config=_LOGGING,
            timeout_graceful_shutdown=100,
            # A worker that is starting on a busy machine does not answer within uvicorn's usual 5 s.
            timeout_worker_healthcheck=300,
        )


def worker() -> FastAPI:
    threading.Thread(target=_stop_with_the_supervisor, daemon=True).start()
    isolation.start_ahead(isolation.SURROGATE_TRIAL, again=True)
    store = Store(Settings())
    store.prepare()
    app = create_app(store)
    logging.captureWarnings(True)
    # Loaded now, or the first freeze and the first report would wait for them.
    for module in ("sklearn.ensemble", "sklearn.linear_model", "tiltcert.reports.plots"):
        import_module(module)
    # Full collections no longer walk the libraries' objects, which would stall every request in flight.
    gc.freeze()
    gc.set_threshold(20_000)
    # A single request takes the GIL back many times, and by default waits 5 ms each time behind a large batch.
    sys.setswitchinterval(0.0001)
    return app


def _stop_with_the_supervisor() -> None:
    """Or a worker would outlive one that was killed, and keep its port."""
    if supervisor := multiprocessing.parent_process():
        supervisor.join()
        os.kill(os.getpid(), signal.SIGTERM)


@contextmanager
def local_server(settings: Settings) -> Iterator[str]:
    """The URL of a server in this process, on a free port of this machine."""
    store = Store(settings)
    store.prepare()
    server = uvicorn.Server(uvicorn.Config(create_app(store), log_config=None, log_level="error", access_log=False))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            server.should_exit = True
            thread.join(5)
