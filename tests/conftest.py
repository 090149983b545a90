"""Real servers for the tests: one on SQLite and one on Postgres, shared by each test process."""

import os

os.environ.setdefault("OMP_NUM_THREADS", "1")

from contextlib import ExitStack
from functools import cache
from pathlib import Path

import httpx
import pytest
from hypothesis import HealthCheck, settings

from benchmarks import servers
from tests.postgres import Cluster
from tests.support import require

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def postgres():
    with Cluster() as cluster:
        yield cluster


@pytest.fixture(params=["sqlite", "postgres"])
def database(request):
    """An empty one: a URL for TILTCERT_DATABASE_URL, or None for SQLite."""
    return request.getfixturevalue("postgres").new_database() if request.param == "postgres" else None


@pytest.fixture(scope="session")
def _servers():
    """Started on first use and kept, whatever order the tests come in."""
    with ExitStack() as stack:
        yield cache(lambda url: stack.enter_context(servers.tiltcert(database_url=url)))


@pytest.fixture(params=["sqlite", "postgres"])
def server(request, _servers):
    return _servers(request.getfixturevalue("postgres").url() if request.param == "postgres" else None)


@pytest.fixture
def sqlite_server(_servers):
    """For what does not depend on the database."""
    return _servers(None)


@pytest.fixture
def client(server):
    with server.client() as opened:
        yield opened


@pytest.fixture
def http(server):
    with httpx.Client(base_url=server.url, headers={"Authorization": f"Bearer {server.key}"}, timeout=60) as opened:
        yield opened


@pytest.fixture
def data():
    require(os.environ.get("TILTCERT_DATA"), "TILTCERT_DATA does not name the folder of public data")
    return Path(os.environ["TILTCERT_DATA"])
