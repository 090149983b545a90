"""A throwaway Postgres cluster, on a free port of this machine."""

import os
import shutil
import subprocess
import tempfile
import uuid
from pathlib import Path

import psycopg

from benchmarks.servers import free_port
from tests.support import require


class Cluster:
    def __init__(self):
        found = [*sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"), reverse=True), shutil.which("initdb")][0]
        require(found, "Postgres is not installed: initdb was not found")
        self._programs, self.port = Path(found).resolve().parent, free_port()
        self.folder = Path(tempfile.mkdtemp(prefix="tiltcert-postgres-"))
        # Postgres refuses to run as root.
        self._user = "postgres" if os.geteuid() == 0 else None
        if self._user:
            shutil.chown(self.folder, self._user)

    def __enter__(self):
        self.run("initdb", "-D", "data", "-U", "postgres", "-A", "trust", "-E", "UTF8", "--no-sync", "--wal-segsize=1")
        self.start()
        return self

    def __exit__(self, *_):
        self.stop(check=False)
        shutil.rmtree(self.folder)

    def run(self, program, *arguments, check=True, **options):
        command = [self._programs / program, *arguments]
        return subprocess.run(command, cwd=self.folder, user=self._user, check=check, capture_output=True, **options)

    def start(self):
        options = f"-p {self.port} -c listen_addresses=127.0.0.1 -c unix_socket_directories=''"
        self.run("pg_ctl", "-D", "data", "-l", "log", "-o", options, "-w", "start")

    def stop(self, check=True):
        """As a crash would."""
        self.run("pg_ctl", "-D", "data", "-m", "immediate", "-w", "stop", check=check)

    def url(self, database="postgres"):
        return f"postgresql://postgres@127.0.0.1:{self.port}/{database}"

    def new_database(self):
        name = f"test_{uuid.uuid4().hex}"
        with psycopg.connect(self.url(), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return self.url(name)
