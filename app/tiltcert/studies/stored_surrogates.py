"""Uploaded surrogates: stored once, and loaded on demand."""

import hashlib
import threading
from contextlib import suppress

import cachetools
import msgspec

from tiltcert.core.errors import TiltcertError, quoted
from tiltcert.schema import replies
from tiltcert.store import Store
from tiltcert.store.entries import Blob, Entry, Record, Superseded, Version, now
from tiltcert.surrogates.first_load import describe_upload
from tiltcert.surrogates.surrogate import Description, Surrogate

KIND = "surrogate"
_CACHE_BYTES = 2**31


class StoredSurrogate(msgspec.Struct):
    id: str
    sha256: str
    created_at: str
    description: Description

    @classmethod
    def get(cls, store: Store, id: str) -> "StoredSurrogate":
        if (row := store.read.record(KIND, id)) is None:
            raise TiltcertError("not-found", f"There is no surrogate {quoted([id])}. Use the id from POST /surrogates.")
        return msgspec.json.decode(row.document, type=cls)

    def view(self) -> replies.Surrogate:
        described = self.description
        return {
            "id": self.id,
            "sha256": self.sha256,
            "created_at": self.created_at,
            "kind": described.kind,
            "features": described.features,
            "feature_count": described.width,
            "has_sigma": described.sigma_floor is not None,
            "sigma_floor": described.sigma_floor,
        }


def add_surrogate(store: Store, data: bytes, actor: str) -> StoredSurrogate:
    sha256 = hashlib.sha256(data).hexdigest()
    id = f"sg_{sha256[:27]}"
    if store.read.record(KIND, id) is None:
        artifact = StoredSurrogate(id, sha256, now(), describe_upload(data))
        record = Record(Version(KIND, id, 1), msgspec.json.encode(artifact), blobs=[Blob.of(data)])
        details = {"surrogate": id, "sha256": sha256, "kind": artifact.description.kind}
        with suppress(Superseded):
            store.trail.append(Entry("surrogate-uploaded", actor, None, details, record, [Version(KIND, id, 0)]))
    return StoredSurrogate.get(store, id)


@cachetools.cached(
    cachetools.LRUCache[str, Surrogate](
        _CACHE_BYTES, lambda surrogate: min(surrogate.description.size + 2**24, _CACHE_BYTES)
    ),
    key=lambda store, id: id,
    condition=threading.Condition(),
)
def load_surrogate(store: Store, id: str) -> Surrogate:
    return Surrogate(store.read.blob(StoredSurrogate.get(store, id).sha256))
