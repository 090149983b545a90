"""Real processes are killed, starved and raced. Every acknowledged certificate must survive it."""

import shutil
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress

import httpx
import psycopg
import pytest
from prometheus_client.parser import text_string_to_metric_families

from benchmarks import servers
from tests.operations.test_proof import opened
from tests.postgres import Cluster
from tests.support import Lab, command, refused, require, study_of_scores, unique
from tiltcert import Client, TiltcertError
from tiltcert.certificates.certificate import Certificate
from tiltcert.certificates.formats import to_json
from tiltcert.store.verification import verify_database


class Load:
    """Single certificates from several connections, until the block ends."""

    def __init__(self, study, *targets):
        self.acknowledged, self.refusals, self._stop = [], [], threading.Event()
        self._threads = [
            threading.Thread(target=self._send, args=(study, targets[index % len(targets)])) for index in range(6)
        ]

    def __enter__(self):
        for thread in self._threads:
            thread.start()
        return self

    def __exit__(self, *_):
        self._stop.set()
        for thread in self._threads:
            thread.join()

    def _send(self, study, server):
        with httpx.Client(base_url=server.url, headers={"X-API-Key": server.key}, timeout=60) as http:
            for _ in range(100_000):
                if self._stop.is_set():
                    return
                try:
                    reply = http.post(
                        "/certify",
                        json={"study": study["id"], "threshold": 80, "candidates": [{"id": unique(), "mu": 100}]},
                    )
                    (self.acknowledged if reply.is_success else self.refusals).append(reply)
                except httpx.TransportError:
                    time.sleep(0.05)

    def acknowledge(self, more):
        wanted = len(self.acknowledged) + more
        wait_until(lambda: len(self.acknowledged) >= wanted)

    def assert_all_kept(self, home, database, replies=None):
        replies = self.acknowledged if replies is None else replies
        with opened(home, database) as store:
            assert all(to_json(Certificate.get(store, reply.json()["id"])) == reply.content for reply in replies)
            assert verify_database(store.engine, [replies[-1].content]) > len(replies)
        print(f"{len(replies)} acknowledged, none lost; {len(self.refusals)} refused")

    def assert_refusals_say_retry(self):
        assert {(reply.status_code, reply.headers.get("retry-after")) for reply in self.refusals} == {(503, "1")}


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


@contextmanager
def small_disk(folder, megabytes):
    """Yields a function that fills it, and returns the file that does."""
    folder.mkdir(parents=True)
    mounted = subprocess.run(["mount", "-t", "tmpfs", "-o", f"size={megabytes}m", "tmpfs", folder], capture_output=True)
    require(mounted.returncode == 0, "a small disk cannot be mounted: that needs root")

    def fill():
        with suppress(OSError):
            (folder / "filler").write_bytes(bytes(megabytes * 2**20))
        return folder / "filler"

    try:
        yield fill
    finally:
        subprocess.run(["umount", "--lazy", folder], check=True)


def test_kill_9_under_load_loses_nothing_and_a_restart_changes_no_answer(database, tmp_path):
    settings, labs = {"home": tmp_path, "database_url": database, "port": servers.free_port()}, []

    def make_studies(server):
        with Client(server.url, server.key, retries=0) as client, suppress(TiltcertError):
            for _ in range(1000):
                labs.append((Lab(), unique("study")))
                labs[-1][0].calibrated(client, name=labs[-1][1])

    with servers.tiltcert(**settings) as server, server.client() as client:
        study, lab = study_of_scores(client, range(1, 20)), Lab()
        request = lab.calibrated(client, "auto"), 50, lab.draw(30, "n", 0.5)
        answer = client.certify(*request, fdr=0.1)["results"]
    with Load(study, server) as load:
        for kill in range(3):
            with servers.tiltcert(**settings) as server, ThreadPoolExecutor() as pool:
                pool.submit(make_studies, server)
                load.acknowledge(150 + 37 * kill)
                server.process.kill()
    load.assert_all_kept(tmp_path, database)
    with servers.tiltcert(**settings) as server, server.client() as client:
        assert client.certify(*request, fdr=0.1)["results"] == answer
        assert {lab.calibrated(client, name=name)["state"] for lab, name in labs} == {"calibrated"}


def test_sigterm_finishes_the_requests_in_flight(database, tmp_path):
    with servers.tiltcert(home=tmp_path, database_url=database) as server, server.client() as client:
        study = study_of_scores(client, range(1, 20))

        def body():
            yield b"mu\n100\n"
            time.sleep(0.5)
            server.process.terminate()
            time.sleep(0.5)
            yield b"100\n" * 5000

        reply = httpx.post(
            f"{server.url}/certify?study={study['id']}&threshold=80",
            content=body(),
            headers={"X-API-Key": server.key},
            timeout=60,
        )
        server.process.wait(60)
    with opened(tmp_path, database) as store:
        assert len(Certificate.get(store, reply.json()["id"])) == 5001


def test_a_postgres_crash_gives_503_and_the_service_recovers_by_itself(tmp_path):
    with (
        Cluster() as cluster,
        servers.tiltcert(home=tmp_path, database_url=cluster.url()) as server,
        server.client() as client,
    ):
        with Load(study_of_scores(client, range(1, 20)), server) as load:
            load.acknowledge(100)
            cluster.stop()
            wait_until(lambda: len(load.refusals) > 20)
            assert [httpx.get(server.url + path).status_code for path in ("/health", "/ready")] == [200, 503]
            cluster.start()
            load.acknowledge(100)
        load.assert_refusals_say_retry()
        load.assert_all_kept(tmp_path, cluster.url())


@contextmanager
def full_disk_server(kind, tmp_path):
    """A server with 24 MB for its database, that database's URL, and a function that fills the disk."""
    with ExitStack() as stack:
        home, url = tmp_path / "home", None
        if kind == "sqlite":
            fill = stack.enter_context(small_disk(home, 24))
        else:
            cluster = stack.enter_context(Cluster())
            fill = stack.enter_context(small_disk(disk := cluster.folder / "disk", 24))
            (disk / "tables").mkdir()
            shutil.chown(disk / "tables", cluster.folder.stat().st_uid)
            with psycopg.connect(cluster.url(), autocommit=True) as connection:
                connection.execute(f"CREATE TABLESPACE small LOCATION '{disk}/tables'")
                connection.execute("CREATE DATABASE small TABLESPACE small")
            url = cluster.url("small")
        yield stack.enter_context(servers.tiltcert(home=home, database_url=url)), url, fill


@pytest.mark.parametrize("kind", ["sqlite", "postgres"])
def test_a_full_disk_gives_503_and_the_service_recovers_by_itself(kind, tmp_path):
    with full_disk_server(kind, tmp_path) as (server, url, fill):
        with server.client() as client, Load(study_of_scores(client, range(1, 20)), server) as load:
            load.acknowledge(20)
            filler = fill()
            wait_until(lambda: len(load.refusals) > 20)
            wait_until(lambda: httpx.get(f"{server.url}/ready").status_code == 503)
            filler.unlink()
            load.acknowledge(100)
        load.assert_refusals_say_retry()
        load.assert_all_kept(server.home, url)


def test_two_replicas_act_as_one_service(database, tmp_path):
    """On Postgres they share only the database and the signing key. On SQLite they share a home."""
    homes = [tmp_path / "a", tmp_path / ("b" if database else "a")]
    settings = {"database_url": database, "admin_key": unique("admin-key"), "signing_key_file": tmp_path / "key.pem"}
    with ExitStack() as stack, ThreadPoolExecutor(16) as pool:
        replicas = list(pool.map(lambda home: stack.enter_context(servers.tiltcert(home=home, **settings)), homes))
        one, other = clients = [stack.enter_context(replica.client()) for replica in replicas]
        assert [event["action"] for event in other.items("audit")] == ["signing-key-added", "key-created"]

        study, row = study_of_scores(one, range(1, 10)), [{"mu": 100}]
        with Load(study, *replicas) as load:
            load.acknowledge(300)
            retries = pool.map(lambda client: client.certify(study, 80, row, idempotency_key="once")["id"], clients * 8)
            assert len(set(retries)) == 1
            for _ in range(5):
                frozen = Lab().open(one)
                racing = [
                    pool.submit(client.freeze, frozen, method=method, held_out=True)
                    for client, method in zip(clients, ("ess", "pooled"), strict=True)
                ]
                assert [race.exception().code for race in racing if race.exception()] == ["weights-frozen"]
        assert not load.refusals
        load.assert_all_kept(homes[0], database)

        one.correct(study, "h8", 70, "Transcribed wrongly.")
        assert other.certify(study, 80, row)["results"][0]["lower_bound"] == 70
        key = one.create_key("robot", "lims")
        robot = stack.enter_context(Client(replicas[1].url, key["key"]))
        robot.certify(study, 80, row)
        one.withdraw(study, "Drift.")
        with refused("study-withdrawn"):
            robot.certify(study, 80, row)
        one.revoke_key(key)
        time.sleep(1)
        with refused("unauthorized"):
            robot.study(study)


def test_a_backup_taken_under_load_restores_and_verifies(database, tmp_path, request):
    home, restored, url = tmp_path / "home", tmp_path / "restored", None
    with servers.tiltcert(home=home, database_url=database) as server, server.client() as client:
        with Load(study := study_of_scores(client, range(1, 20)), server) as load:
            load.acknowledge(100)
            before = list(load.acknowledged)
            if database:
                cluster = request.getfixturevalue("postgres")
                dump, url = cluster.run("pg_dump", "--format=custom", database).stdout, cluster.new_database()
                cluster.run("pg_restore", "--dbname", url, input=dump)
                shutil.copytree(home, restored)
            else:
                command("backup", restored, home=home)
            command("audit", "verify", home=home, database_url=database)
    load.assert_all_kept(restored, url, before)
    with servers.tiltcert(home=restored, database_url=url) as server, server.client() as client:
        assert client.certify(study, 80, [{"mu": 100}])["results"][0]["lower_bound"] == 82


def test_metrics_add_up_over_workers():
    with servers.tiltcert(workers=2) as server, ThreadPoolExecutor(8) as pool:
        wait_until(lambda: (server.home / "server.log").read_text().count("startup complete") == 2)
        list(pool.map(lambda _: httpx.get(f"{server.url}/studies"), range(60)))

        def counted():
            text = httpx.get(f"{server.url}/metrics", headers={"X-API-Key": server.key}).text
            samples = [sample for family in text_string_to_metric_families(text) for sample in family.samples]
            return [
                sample.value
                for sample in samples
                if sample.labels == {"method": "GET", "route": "/studies", "status": "401"}
            ]

        wait_until(lambda: counted() == [60])
        assert [counted() for _ in range(6)] == [[60]] * 6
