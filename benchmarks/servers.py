"""Real server processes, on free ports of this machine."""

import os
import socket
import subprocess
import sys
import threading
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx

from tiltcert import Client


@dataclass
class Server:
    url: str
    process: subprocess.Popen
    key: str = ""
    home: Path | None = None

    def client(self):
        return Client(self.url, self.key)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@contextmanager
def running(command, port, *, ready="/ready", environment=None, log=subprocess.DEVNULL, **options):
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("TILTCERT_")}
    process = subprocess.Popen(
        list(map(str, command)), env=inherited | (environment or {}), stdout=log, stderr=log, **options
    )
    try:
        url, deadline = f"http://127.0.0.1:{port}", time.monotonic() + 180
        with httpx.Client() as http:
            while True:
                with suppress(httpx.TransportError):
                    if http.get(url + ready).is_success:
                        break
                if process.poll() is not None or time.monotonic() > deadline:
                    raise RuntimeError(f"{command} did not start")
                time.sleep(0.05)
        yield Server(url, process)
    finally:
        process.terminate()
        process.wait(60)


@contextmanager
def tiltcert(*, home=None, workers=1, port=None, **settings):
    """With default settings, in a new home unless one is given. Its log goes to a file there."""
    with TemporaryDirectory(prefix="tiltcert-") as scratch:
        home, port = Path(home or scratch), port or free_port()
        home.mkdir(exist_ok=True)
        environment = {
            f"TILTCERT_{name.upper()}": str(value) for name, value in (settings | {"home": home}).items() if value
        }
        command = [sys.executable, "-m", "tiltcert", "serve", "--port", port, "--workers", workers]
        with (home / "server.log").open("a") as log, running(command, port, environment=environment, log=log) as server:
            server.home, server.key = home, settings.get("admin_key") or (home / "admin.key").read_text().strip()
            yield server


@contextmanager
def scratch_client():
    """The service inside this process, with a home that is then thrown away."""
    with TemporaryDirectory(prefix="tiltcert-") as home, Client.local(home) as client:
        yield client


@contextmanager
def peak_memory(process):
    """A function that gives the most that the process and its workers held during the block, in MB."""
    import psutil

    parent, samples, done = psutil.Process(process.pid), [], threading.Event()
    family = [parent, *parent.children()]

    def watch():
        while not samples or not done.wait(0.02):
            samples.append(sum(member.memory_info().rss for member in family))

    (watcher := threading.Thread(target=watch)).start()
    try:
        yield lambda: max(samples) / 1e6
    finally:
        done.set()
        watcher.join()
