"""An upload's first load and prediction, in a process of its own with limits on time and memory."""

import os
import subprocess
import sys
import threading

import msgspec

from tiltcert import limits
from tiltcert.compression import decompressed
from tiltcert.errors import TiltcertError
from tiltcert.surrogates.inert import invalid
from tiltcert.surrogates.surrogate import ROWS_AT_ONCE, Description, Surrogate

_one_at_a_time = threading.Lock()


def describe_upload(artifact: bytes) -> Description:
    """Raises unless `Surrogate(artifact)` is safe to call in the server."""
    # The child gets no keys or database address, and one thread, whose stack counts against its limit.
    environment = {name: value for name, value in os.environ.items() if not name.startswith("TILTCERT_")}
    try:
        with _one_at_a_time:
            child = subprocess.run(
                [sys.executable, "-P", "-m", __name__],
                input=artifact,
                capture_output=True,
                timeout=limits.TRIAL_SECONDS,
                env=environment | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"},
            )
    except subprocess.TimeoutExpired:
        raise invalid(f"The model did not load and predict within {limits.TRIAL_SECONDS} s.") from None
    if child.returncode:
        raise invalid("The model crashed, or ran out of memory, in a trial prediction.")
    # The last line, because native libraries print to the same stream.
    verdict = msgspec.json.decode(child.stdout.splitlines()[-1], type=Description | tuple[str, str])
    if isinstance(verdict, tuple):
        raise TiltcertError(*verdict)
    assert isinstance(verdict, Description)
    return verdict


def _try(artifact: bytes) -> Description:
    try:
        unpacked = decompressed(artifact)
    except ValueError as error:
        raise invalid(f"The file is damaged: {error}.") from error
    if sys.platform == "linux":
        import resource

        resource.setrlimit(resource.RLIMIT_DATA, (limits.TRIAL_BYTES + 4 * len(unpacked),) * 2)
    surrogate = Surrogate(unpacked)
    surrogate.rehearse(ROWS_AT_ONCE)
    return surrogate.description


if __name__ == "__main__":
    try:
        answer: object = _try(sys.stdin.buffer.read())
    except TiltcertError as refusal:
        answer = (refusal.code, refusal.detail.encode(errors="replace").decode())
    sys.stdout.buffer.write(b"\n" + msgspec.json.encode(answer))
    sys.stdout.flush()
    os._exit(0)  # an orderly exit takes a quarter of a second, and there is nothing to save
