"""Risky work on an upload, in a process of its own with limits on time and memory."""

import os
import subprocess
import sys
import threading
from collections.abc import Callable
from typing import NoReturn

import msgspec

from tiltcert.core import limits
from tiltcert.core.errors import TiltcertError

SURROGATE_TRIAL = "tiltcert.surrogates.first_load"

_REFUSED = 3
_few_at_a_time = threading.Semaphore(2)
_waiting: dict[str, tuple[subprocess.Popen[bytes], bool]] = {}


class Overran(Exception):
    """The process crashed, or passed a limit."""


def start_ahead(module: str, *, again: bool) -> None:
    """Starts the process for the next upload now, since importing takes it far longer than a small upload does.

    It serves one upload, and ends with this process if none comes. With `again`, another then takes its place.
    """
    _waiting[module] = _start(module, ()), again


def run_isolated(module: str, upload: bytes, *arguments: str) -> bytes:
    """The MessagePack that `module` answers with through `answer`. Its refusal is raised here."""
    with _few_at_a_time:
        ahead, again = _waiting.pop(module, (None, False))
        with ahead if ahead and ahead.poll() is None else _start(module, arguments) as child:
            try:
                output, _ = child.communicate(upload, limits.ISOLATED_SECONDS)
            except subprocess.TimeoutExpired:
                child.kill()
                raise Overran(f"did not finish within {limits.ISOLATED_SECONDS} s") from None
            finally:
                if again:
                    start_ahead(module, again=True)
    if child.returncode == _REFUSED:
        raise TiltcertError(*msgspec.msgpack.decode(output))
    if child.returncode:
        raise Overran("crashed, or ran out of memory")
    return output


def _start(module: str, arguments: tuple[str, ...]) -> subprocess.Popen[bytes]:
    # The child gets no keys or database address, and one thread, whose stack counts against its limit.
    environment = {name: value for name, value in os.environ.items() if not name.startswith("TILTCERT_")}
    return subprocess.Popen(
        [sys.executable, "-P", "-m", module, msgspec.json.encode(arguments).decode()],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        env=environment | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"},
    )


def answer(work: Callable[..., object]) -> NoReturn:
    """The child's side: calls `work` with the upload and the arguments."""
    output = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # native libraries print to standard output
    try:
        result = work(sys.stdin.buffer.read(), *msgspec.json.decode(sys.argv[1]))
        status = 0
    except TiltcertError as refusal:
        result = (refusal.code, refusal.detail.encode(errors="replace").decode())
        status = _REFUSED
    output.write(msgspec.msgpack.encode(result))
    output.flush()
    os._exit(status)  # an orderly exit takes a quarter of a second, and there is nothing to save


def limit_memory(size: int) -> None:
    if sys.platform == "linux":
        import resource

        _, ceiling = resource.getrlimit(resource.RLIMIT_DATA)
        size = size if ceiling == resource.RLIM_INFINITY else min(size, ceiling)
        resource.setrlimit(resource.RLIMIT_DATA, (size, size))
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
