"""A database that is set up badly, a disk that is too small, and more work than fits."""

import json
import os
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from pathlib import Path

import httpx
import numpy as np
import pandas as pd
import psycopg
import pytest
import sqlalchemy as sa

from benchmarks import servers
from tests.operations.test_faults import Load, full_disk_server, wait_until
from tests.operations.test_proof import opened
from tests.postgres import Cluster
from tests.service.test_design_problems import problem
from tests.support import Lab, refused, study_of_scores
from tiltcert import Client
from tiltcert.core import limits
from tiltcert.store.tables import blobs, records

ROOT = Path(__file__).parents[2]


def run_sql(url, *statements):
    with psycopg.connect(url, autocommit=True) as connection:
        for statement in statements:
            connection.execute(statement)


def test_postgres_settings_are_not_inherited(postgres, tmp_path):
    url = postgres.new_database()
    name = url.rpartition("/")[2]
    settings = {"synchronous_commit": "off", "default_transaction_isolation": "repeatable read"}
    run_sql(url, *(f"ALTER DATABASE {name} SET {setting} = '{value}'" for setting, value in settings.items()))
    with opened(tmp_path, url) as store:
        assert [store.read.rows(sa.text(f"SHOW {each}"))[0][0] for each in settings] == ["on", "read committed"]


def test_a_read_only_database_is_not_ready_and_a_stalled_writer_is_ended(postgres, tmp_path):
    url = postgres.new_database()
    name = url.rpartition("/")[2]
    reconnect = f"SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = '{name}'"
    with (
        servers.tiltcert(home=tmp_path, database_url=url) as server,
        Client(server.url, server.key, retries=0) as client,
    ):
        study = study_of_scores(client, range(1, 20))
        with closing(psycopg.connect(url)) as paused:
            paused.execute("UPDATE head SET sequence = sequence")
            assert client.certify(study, 80, [{"mu": 100}])["summary"]["certified"] == 1

        run_sql(postgres.url(), f"ALTER DATABASE {name} SET default_transaction_read_only = on", reconnect)
        wait_until(lambda: httpx.get(f"{server.url}/ready").status_code == 503)
        with refused("unavailable"):
            client.certify(study, 80, [{"mu": 100}])
        run_sql(postgres.url(), f"ALTER DATABASE {name} RESET default_transaction_read_only", reconnect)
        wait_until(lambda: httpx.get(f"{server.url}/ready").status_code == 200)


@pytest.mark.parametrize("kind", ["sqlite", "postgres"])
def test_an_upload_that_does_not_fit_leaves_nothing(kind, tmp_path):
    with full_disk_server(kind, tmp_path) as (server, url, _), Client(server.url, server.key, retries=0) as client:
        study = study_of_scores(client, range(1, 20))
        large = pd.DataFrame(np.random.default_rng(0).random((40_000, 100))).add_prefix("x")
        opened_study = client.create_study("y", features=list(large))
        with refused("unavailable"):
            client.put_table(opened_study, "candidates", large.assign(mu=1))
        with opened(server.home, url) as store:
            assert store.read.rows(sa.select(blobs.c.digest).where(blobs.c.part > 0)) == []
        with Load(study, server) as load:
            load.acknowledge(300)
        assert not load.refusals


def test_responses_sent_one_by_one_take_linear_space_and_plates_queue(server, client, request):
    def stored(rows):
        lab = Lab(calibration=rows)
        study = lab.frozen(client)
        plates = lab.calibration[["id", lab.response]].to_dict("records")
        with ThreadPoolExecutor(8) as pool:
            list(pool.map(lambda row: client.add_responses(study, [row]), plates))
        assert client.study(study)["state"] == "calibrated"
        url = None if (server.home / "tiltcert.db").exists() else request.getfixturevalue("postgres").url()
        with opened(server.home, url) as store:
            size = sa.func.sum(sa.func.length(records.c.document) + sa.func.length(records.c.payload))
            before = store.read.rows(sa.select(size).where(records.c.study == study["id"]))[0][0]
            return before + store.read.rows(sa.select(sa.func.sum(sa.func.length(blobs.c.data))))[0][0]

    start, few, many = stored(1), stored(40), stored(160)
    assert many - few < 6 * (few - start)


def test_an_outcome_can_be_corrected_and_a_late_retry_undoes_nothing(client):
    lab = Lab()
    study = lab.calibrated(client)
    certificate = client.certify(study, 50, wells=80)
    client.add_outcomes(certificate, [{"id": "c1", lab.response: 6.1}])
    for value in (61, 6.2, 61):  # the last is the first, retried late
        client.correct_outcome(certificate, "c1", value, "Mistyped.", idempotency_key=f"outcome {value}")
        client.correct(study, "h1", value, "Mistyped.", idempotency_key=f"response {value}")
    assert client.evaluation(certificate)["plate_hits"] == 0
    assert list(client.rows(study, "responses"))[1][lab.response] == 6.2


def held_open(server, size):
    """A request that has declared a body of this size, and sent only its start."""
    connection = socket.create_connection(("127.0.0.1", httpx.URL(server.url).port), timeout=90)
    head = f"POST /surrogates HTTP/1.1\r\nHost: x\r\nX-API-Key: {server.key}\r\nContent-Length: {size}\r\n"
    connection.sendall(f"{head}Expect: 100-continue\r\n\r\n".encode())
    return connection


def test_large_requests_take_turns_and_a_stalled_one_cannot_block_a_stop():
    with servers.tiltcert() as server, server.client() as client, ExitStack() as stack:
        first = stack.enter_context(held_open(server, limits.BYTES_AT_ONCE))
        assert b"100 Continue" in first.recv(99)
        second = stack.enter_context(held_open(server, limits.BYTES_AT_ONCE))
        assert client.create_study("y", features=[])["state"] == "open"
        with pytest.raises(BlockingIOError):
            second.setblocking(False), second.recv(99)
        first.close()
        second.settimeout(90)
        assert b"100 Continue" in second.recv(99)
        server.process.terminate()
        assert b" 422 " in second.recv(99)
        server.process.wait(60)


def test_a_design_job_ends_when_its_client_has_gone(sqlite_server):
    server = sqlite_server
    with server.client() as client:
        made = problem(client)[0]
        path = f"/design-problems/{made['id']}/tradeoff"
        asked = {
            "inverse_temperatures": list(np.linspace(0, 0.1, 20)),
            "draws": 300,
            "grid": {"start": -9, "stop": 9, "step": 0.01},
        }
        for _ in range(4):
            with suppress(httpx.ReadTimeout):
                httpx.post(server.url + path, json=asked, headers={"X-API-Key": server.key}, timeout=0.3)
        log = server.home / "server.log"
        wait_until(lambda: log.read_text().count('tradeoff","status":422') >= 4)
        assert "tradeoff-swept" not in {event["action"] for event in client.items("audit", study=made)}


def test_workers_stop_with_a_killed_supervisor():
    with servers.tiltcert(workers=2) as server:
        log = server.home / "server.log"
        wait_until(lambda: log.read_text().count("startup complete") == 2)
        server.process.send_signal(signal.SIGKILL)
        wait_until(lambda: log.read_text().count("shutdown complete") == 2)


def test_the_kernels_need_no_writable_cache():
    # The only place that numba is allowed to try is one for notebooks, which never takes a module's file.
    environment = os.environ | {"NUMBA_CACHE_LOCATOR_CLASSES": "IPythonCacheLocator"}
    script = "import numpy; from tiltcert.numerics.row_keys import row_keys; print(row_keys(numpy.zeros((1, 1)))[0])"
    done = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True, text=True)
    assert json.loads(done.stdout) == 0xE220A8397B1DCDAF


def test_composes_role_takes_over_a_superusers_tables_and_has_no_other_power(tmp_path):
    with Cluster() as cluster:
        with servers.tiltcert(home=tmp_path, database_url=cluster.url()) as server, server.client() as client:
            study = study_of_scores(client, range(1, 20))
        run_sql(cluster.url(), *[(ROOT / "deploy/service-role.sql").read_text()] * 2)
        url = cluster.url().replace("postgres@", "service@")
        with servers.tiltcert(home=tmp_path, database_url=url) as server, server.client() as client:
            assert client.certify(study, 80, [{"mu": 100}])["summary"]["certified"] == 1
        with pytest.raises(psycopg.errors.InsufficientPrivilege):
            run_sql(url, "CREATE ROLE another")
