"""An upload's first load and prediction, which happen in isolation."""

import msgspec

from tiltcert.core import isolation, limits
from tiltcert.core.compression import decompressed
from tiltcert.surrogates.loaded import invalid
from tiltcert.surrogates.surrogate import ROWS_AT_ONCE, Description, Surrogate


def describe_upload(artifact: bytes) -> Description:
    """Raises unless `Surrogate(artifact)` is safe to call in the server."""
    try:
        return msgspec.msgpack.decode(isolation.run_isolated(isolation.SURROGATE_TRIAL, artifact), type=Description)
    except isolation.Overran as why:
        raise invalid(f"A trial prediction with the model {why}.") from None


def _try(artifact: bytes) -> Description:
    try:
        unpacked = decompressed(artifact, may_be_zlib=True)
    except ValueError as error:
        raise invalid(f"The file is damaged: {error}.") from error
    isolation.limit_memory(limits.ISOLATED_BYTES + 4 * len(unpacked))
    surrogate = Surrogate(unpacked, is_new=True)
    surrogate.rehearse(ROWS_AT_ONCE)
    return surrogate.description


if __name__ == "__main__":
    import sklearn.preprocessing  # noqa: F401  (most models need it, and the upload may not have come yet)

    isolation.answer(_try)
