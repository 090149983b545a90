import base64
import copy
import hashlib
import json
import shutil
import sqlite3
import struct
from contextlib import closing

import httpx
import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from cryptography.hazmat.primitives.serialization import load_pem_public_key

from benchmarks import servers
from tests.service.test_design_problems import problem
from tests.support import Lab, command, refused
from tiltcert.core.settings import Settings
from tiltcert.follow_up import lookup
from tiltcert.follow_up.replay import replay
from tiltcert.receipts import chain, signatures
from tiltcert.store import Store
from tiltcert.store.tables import metadata
from tiltcert.store.verification import verify_database


@pytest.fixture(scope="module")
def kept(tmp_path_factory):
    """A stopped home, an earlier backup of it, and what a lab would have kept."""
    folder, lab = tmp_path_factory.mktemp("proof"), Lab(calibration=100, candidates=20)
    with servers.tiltcert(home=folder / "home") as server, server.client() as client:
        study = lab.calibrated(client, "auto", goal="minimize", unit="µM")
        new = [{"id": "é", "a": 0, "b": 0, "mu": 0}, {"id": "far", "a": 0, "b": 1e9, "mu": 80}]
        certificates = [
            client.certify(study, 60, fdr=0.2),
            client.certify(study, 60, new),
            client.propose(problem(client)[0], 1, 3),
        ]
        command("backup", folder / "earlier", home=server.home)
        client.correct(study, "h1", None, "Contaminated.")
        certificates.append(client.certify(study, 60))
        export = httpx.get(f"{server.url}/audit/export", headers={"X-API-Key": server.key}).content
        return {
            "folder": folder,
            "certificates": certificates,
            "pem": client.public_key(),
            "export": export.splitlines(),
        }


def opened(home, url=None):
    return closing(Store(Settings(home=home, database_url=url, admin_key=None, signing_key_file=None)))


def verify(kept, certificate):
    return signatures.verify(json.dumps(certificate).encode(), signatures.load_public_key(kept["pem"]))


def leaves(value, path=()):
    if isinstance(value, dict | list) and value:
        for key in value if isinstance(value, dict) else range(len(value)):
            yield from leaves(value[key], (*path, key))
    else:
        yield path, value


def test_a_certificate_verifies_after_a_lims_has_rewritten_it(kept, tmp_path):
    for certificate in kept["certificates"]:
        rewritten = json.loads(
            json.dumps(certificate, sort_keys=True),
            parse_float=lambda n: int(float(n)) if float(n).is_integer() else float(n),
        )
        assert verify(kept, rewritten) == verify(kept, json.loads(json.dumps(certificate), parse_int=float))
    (tmp_path / "key.pem").write_bytes(kept["pem"])
    for document, status in ((certificate, 0), (certificate | {"alpha": 0.01}, 1), ([], 1)):
        (tmp_path / "c.json").write_text(json.dumps(document, indent=2), encoding="utf-16")
        command("verify", "c.json", "--public-key", "key.pem", cwd=tmp_path, expect=status)


@pytest.mark.parametrize("which", range(3))
def test_any_changed_removed_or_added_value_fails(kept, which):
    certificate = kept["certificates"][which]
    for (*parents, key), value in leaves(certificate):
        nudged = (
            value * (1 + 1e-15) or 1e-300
            if type(value) is float
            else value + "x"
            if type(value) is str
            else 0
            if value != 0
            else 1
        )
        for change in ("nudge", "retype", "remove", "add"):
            container = forged = copy.deepcopy(certificate)
            for step in parents:
                container = container[step]
            if change == "remove":
                del container[key]
            elif change == "add":
                container.append(None) if isinstance(container, list) else container.update(extra=None)
            else:
                container[key] = nudged if change == "nudge" else [value] if type(value) is str else json.dumps(value)
            with refused("not-verified"):
                verify(kept, forged)


def test_a_field_given_twice_fails(kept):
    with refused("not-verified", "twice"):
        signatures.verify(
            b'{"alpha": 0.01, ' + json.dumps(kept["certificates"][0]).encode()[1:],
            signatures.load_public_key(kept["pem"]),
        )


def test_the_documented_format_is_enough_to_write_another_verifier(kept):
    def sized(count, tiny, most, *markers):
        if count <= most:
            return bytes([tiny + count])
        return next(bytes([marker]) + count.to_bytes(width) for marker, width in markers if count < 256**width)

    def encode(value):
        if value is None or isinstance(value, bool):
            return {None: b"\xc0", False: b"\xc2", True: b"\xc3"}[value]
        if isinstance(value, int | float):
            return b"\xcb" + struct.pack(">d", value + 0.0)
        if isinstance(value, str):
            return sized(len(value.encode()), 0xA0, 31, (0xD9, 1), (0xDA, 2), (0xDB, 4)) + value.encode()
        if isinstance(value, list):
            return sized(len(value), 0x90, 15, (0xDC, 2), (0xDD, 4)) + b"".join(map(encode, value))
        return sized(len(value), 0x80, 15, (0xDE, 2), (0xDF, 4)) + b"".join(
            encode(k) + encode(value[k]) for k in sorted(value)
        )

    for certificate in copy.deepcopy(kept["certificates"]):
        receipt, rows = certificate.pop("receipt"), certificate.pop("results")
        content = hashlib.sha256(
            encode(certificate) + encode({name: [row[name] for row in rows] for name in rows[0]})
        ).hexdigest()
        lines = ["tiltcert-receipt", "1", receipt["key_id"], str(receipt["sequence"]), receipt["hash"], content]
        load_pem_public_key(kept["pem"]).verify(base64.b64decode(receipt["signature"]), "\n".join(lines).encode())
        event = json.loads(kept["export"][receipt["sequence"] - 1])
        assert event.pop("hash") == hashlib.sha256(encode(event)).hexdigest() == receipt["hash"]


def test_an_export_shows_edits_gaps_reordering_and_a_cut(kept):
    lines, last = kept["export"], [json.dumps(kept["certificates"][-1]).encode()]
    assert chain.verify_export(lines, last) == len(lines)
    for forged in (
        [*lines[:4], lines[4].replace(b"admin", b"other"), *lines[5:]],
        lines[:4] + lines[5:],
        [*lines[:4], lines[5], lines[4], *lines[6:]],
    ):
        with refused("not-verified", "event 5"):
            chain.verify_export(forged)
    with refused("not-verified", "cut off"):
        chain.verify_export(lines[:-1], last)


def test_a_trail_rewritten_with_fresh_hashes_shows_against_a_kept_certificate(kept):
    forged, previous = [], "0" * 64
    for line in kept["export"]:
        event = json.loads(line.replace(b"Contaminated", b"Routine")) | {"previous": previous}
        del event["hash"]
        forged.append(json.dumps(event | {"hash": (previous := signatures.event_hash(event))}).encode())
    assert chain.verify_export(forged) == len(forged)
    with refused("not-verified", "rewritten"):
        chain.verify_export(forged, [json.dumps(kept["certificates"][-1]).encode()])


@pytest.mark.parametrize(
    "tampering",
    [
        "UPDATE events SET body = replace(body, 'admin', 'other') WHERE sequence = 5",
        "UPDATE events SET study = NULL WHERE sequence = 5",
        "DELETE FROM events WHERE sequence = 5",
        "DELETE FROM events WHERE sequence = (SELECT max(sequence) FROM events)",
        "UPDATE records SET document = replace(document, 'minimize', 'maximize') WHERE kind = 'study'",
        "UPDATE records SET payload = payload || x'00' WHERE kind = 'certificate'",
        "UPDATE records SET receipt = replace(receipt, 'ture\":\"', 'ture\":\"AAAA') WHERE kind = 'certificate'",
        "UPDATE records SET claim = 'mine' WHERE kind = 'api-key'",
        "DELETE FROM records WHERE kind = 'study' AND version = 6",
        "INSERT INTO records SELECT 999, kind, 'ak_x', 1, 1, study, 'mine', receipt, document, payload "
        "FROM records WHERE kind = 'api-key'",
        "UPDATE blobs SET data = zeroblob(9) WHERE rowid = 3",
        "DELETE FROM blobs WHERE rowid = 1",
    ],
)
def test_tampering_with_the_database_is_found(kept, tmp_path, tampering):
    home = shutil.copytree(kept["folder"] / "home", tmp_path / "home")
    with closing(sqlite3.connect(home / "tiltcert.db")) as database, database:
        for (trigger,) in database.execute("SELECT name FROM sqlite_master WHERE type = 'trigger'").fetchall():
            database.execute(f"DROP TRIGGER {trigger}")
        assert database.execute(tampering).rowcount
    with opened(home) as store, refused("not-verified"):
        verify_database(store.engine)


def test_the_commands_verify_and_replay_and_see_a_rollback(kept, tmp_path):
    home, last = kept["folder"] / "home", tmp_path / "last.json"
    last.write_text(json.dumps(kept["certificates"][-1]))
    (tmp_path / "export.jsonl").write_bytes(b"\n".join(kept["export"]))
    assert f"{len(kept['export'])} events" in command("audit", "verify", "--against", last, home=home).stdout
    command("audit", "verify", tmp_path / "export.jsonl", "--against", last, home=tmp_path / "none")
    assert (
        "rolled back" in command("audit", "verify", "--against", last, home=kept["folder"] / "earlier", expect=1).stderr
    )
    assert "no database" in command("audit", "verify", home=tmp_path / "none", expect=1).stderr
    assert "20 results" in command("replay", kept["certificates"][0]["id"], home=home).stdout


def test_replay_recomputes_every_kind_and_sees_a_difference(kept):
    with opened(kept["folder"] / "home") as store:
        for certificate in kept["certificates"]:
            review = lookup.look_up(store, certificate["id"])
            assert replay(review) == len(certificate["results"])
            review.certificate.columns["certified"][0] ^= True
            with refused("not-verified", "recomputed"):
                replay(review)


def test_the_migration_makes_the_tables_and_they_refuse_changes(database, tmp_path):
    with opened(tmp_path, database) as store:
        store.prepare()
        with store.engine.connect() as connection:
            assert compare_metadata(MigrationContext.configure(connection), metadata) == []
        for change in ["UPDATE events SET hash = ''", "DELETE FROM records", *["TRUNCATE blobs"] * bool(database)]:
            with pytest.raises(sa.exc.DBAPIError, match="append-only"), store.engine.begin() as connection:
                connection.exec_driver_sql(change)
        with store.engine.begin() as connection:
            connection.exec_driver_sql("UPDATE alembic_version SET version_num = '9999'")
    assert "newer tiltcert" in command("serve", "--port", 0, home=tmp_path, database_url=database, expect=1).stderr


def test_signing_keys_rotate_under_a_running_server_and_old_receipts_verify(database, tmp_path):
    settings = {"home": tmp_path, "database_url": database}
    with servers.tiltcert(**settings) as server, server.client() as client:
        study = Lab().calibrated(client)
        before, old_key = client.certify(study, 50), (tmp_path / "signing-key.pem").read_bytes()
        command("keys", "rotate", **settings)
        after = client.certify(study, 50)
        assert before["receipt"]["key_id"] != after["receipt"]["key_id"]
        for certificate, pem in (
            (before, client.public_key(before["receipt"]["key_id"])),
            (after, client.public_key()),
        ):
            verify({"pem": pem}, certificate)
    command("audit", "verify", **settings)
    assert {(tmp_path / name).stat().st_mode & 0o777 for name in ("admin.key", "signing-key.pem")} == {0o600}
    (tmp_path / "signing-key.pem").write_bytes(old_key)
    assert "tiltcert keys rotate" in command("serve", "--port", 0, expect=1, **settings).stderr


@pytest.mark.parametrize("change", [None, "DELETE FROM events WHERE sequence = 6", "UPDATE records SET receipt = NULL"])
def test_a_trail_that_is_checked_in_stretches(kept, tmp_path, monkeypatch, change):
    monkeypatch.setattr("tiltcert.store.verification._EVENTS_IN_A_STRETCH", 3)
    shutil.copytree(kept["folder"] / "home", tmp_path / "home")
    certificates = [json.dumps(each).encode() for each in kept["certificates"]]
    with opened(tmp_path / "home") as store:
        if change is None:
            assert verify_database(store.engine, certificates) == len(kept["export"])
            return
        with store.engine.begin() as connection:
            for statement in ("DROP TRIGGER events_refuse_delete", "DROP TRIGGER records_refuse_update", change):
                connection.exec_driver_sql(statement)
        first = 6 if "events" in change else kept["certificates"][0]["receipt"]["sequence"]
        with refused("not-verified", f"at event {first}:"):
            verify_database(store.engine)
