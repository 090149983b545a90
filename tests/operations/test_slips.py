"""Ordinary mistakes with homes, keys and backups."""

import os
import socket
import sqlite3
import time
from contextlib import closing

import httpx
import pytest

from benchmarks import servers
from tests.support import Lab, command, refused, require
from tiltcert import Client


def test_a_home_works_only_with_its_own_database(postgres, tmp_path):
    url = postgres.new_database()
    with servers.tiltcert(home=tmp_path, database_url=url):
        key = (tmp_path / "admin.key").read_text()
    for is_noted in (True, False):
        if not is_noted:  # as the first release left a home
            (tmp_path / "database.txt").unlink()
        for words in (["serve", "--port", 0], ["backup", tmp_path / "copy"], ["audit", "verify"]):
            assert "TILTCERT_DATABASE_URL" in command(*words, home=tmp_path, expect=1).stderr
        command("serve", "--port", 0, home=tmp_path, database_url=postgres.new_database(), expect=1)
    assert ((tmp_path / "admin.key").read_text(), (tmp_path / "tiltcert.db").exists()) == (key, False)
    command("audit", "verify", home=tmp_path, database_url=url)


def test_admin_keys_are_long_can_expire_and_can_be_recovered(database, tmp_path):
    settings = {"home": tmp_path, "database_url": database}
    assert "16 characters" in command("serve", "--port", 0, admin_key="a", expect=1, **settings).stderr
    with servers.tiltcert(**settings) as server, server.client() as client:
        brief = client.create_key("visitor", "admin", days=3 / 86400)
        with Client(server.url, brief["key"]) as visitor:
            visitor.revoke_key(client.keys()[0])
            assert "keys recover" in command("keys", "first", expect=1, **settings).stderr
            time.sleep(4)
            with refused("unauthorized"):
                visitor.keys()
        command("keys", "recover", signing_key_file=tmp_path / "none.pem", expect=1, **settings)
        recovered = command("keys", "recover", **settings).stdout
        assert command("keys", "first", **settings).stdout == recovered
        with Client(server.url, recovered) as admin:
            assert len(admin.keys()) == 3


def test_signing_out_ends_every_copy_of_the_cookie(server):
    def sign_in():
        return dict(httpx.post(f"{server.url}/ui/sign-in", data={"key": server.key}).cookies)

    ended, other = sign_in(), sign_in()
    httpx.post(f"{server.url}/ui/sign-out", cookies=ended)
    assert [httpx.get(f"{server.url}/studies", cookies=each).status_code for each in (ended, other)] == [401, 200]


def test_no_proxy_sees_a_request_to_this_machine(sqlite_server, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as proxy:
        for name in ("NO_PROXY", "no_proxy"):
            monkeypatch.delenv(name, raising=False)
        for name in ("HTTP_PROXY", "http_proxy", "ALL_PROXY"):
            monkeypatch.setenv(name, f"http://127.0.0.1:{proxy.getsockname()[1]}")
        with sqlite_server.client() as client:
            assert client.keys()
        proxy.setblocking(False)
        with pytest.raises(BlockingIOError):
            proxy.accept()


def test_a_rotation_or_a_backup_that_cannot_work_changes_nothing(database, tmp_path):
    home, file = tmp_path / "home", tmp_path / "key.pem"
    settings = {"home": home, "database_url": database}
    with servers.tiltcert(signing_key_file=file, **settings) as server:
        old = file.read_bytes()
        assert "TILTCERT_SIGNING_KEY_FILE" in command("keys", "rotate", expect=1, **settings).stderr
        command("backup", tmp_path / "copy", expect=1, **settings)
        assert not (tmp_path / "copy").exists()
        if not database:
            with closing(sqlite3.connect(home / "tiltcert.db")) as broken:
                broken.execute("CREATE TRIGGER stop BEFORE INSERT ON events BEGIN SELECT * FROM nowhere; END")
                command("keys", "rotate", signing_key_file=file, expect=1, **settings)
                broken.execute("DROP TRIGGER stop")
        assert (file.read_bytes(), httpx.get(f"{server.url}/ready").status_code) == (old, 200)

        require(os.geteuid() == 0, "a file cannot be given to another user: that needs root")
        os.chown(file, 10_001, 10_001)
        command("keys", "rotate", signing_key_file=file, **settings)
        assert (file.read_bytes() == old, file.stat().st_uid) == (False, 10_001)
        file.unlink()
        command("keys", "rotate", "--lost", signing_key_file=file, **settings)
        assert httpx.get(f"{server.url}/ready").status_code == 200


def test_a_restore_that_undoes_a_revocation_or_a_withdrawal_shows(tmp_path):
    with servers.tiltcert(home=tmp_path / "home") as server, server.client() as client:
        study, key = Lab().calibrated(client), client.create_key("robot", "lims")
        command("backup", tmp_path / "copy", home=server.home)
        with httpx.Client(base_url=server.url, headers={"X-API-Key": server.key}) as http:
            acts = [
                http.delete(f"/keys/{key['id']}"),
                http.post(f"/studies/{study['id']}/withdraw", json={"reason": "Drift."}),
            ]
        receipts = [*(act.headers["tiltcert-receipt"].encode() for act in acts), client.trail_receipt()]
    for receipt in receipts:
        (tmp_path / "kept.json").write_bytes(receipt)
        verify = ["audit", "verify", "--against", tmp_path / "kept.json"]
        command(*verify, home=tmp_path / "home")
        assert "rolled back" in command(*verify, home=tmp_path / "copy", expect=1).stderr


def test_a_log_line_names_the_client_and_the_object(server, client):
    study = Lab().calibrated(client)
    certificate = client.certify(study, 50)
    client.keys()
    log = (server.home / "server.log").read_text()
    assert all(f'"object":"{each["id"]}","client":"127.0.0.1"' in log for each in (study, certificate))
