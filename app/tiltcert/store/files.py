"""Secrets on disk."""

import os
import tempfile
from pathlib import Path


def write_private(path: Path, content: bytes, *, owned_like: Path | None = None) -> None:
    """Readable by its owner only, and either wholly there or not at all.

    It takes the owner of `owned_like`, or the service could not read what root had written for it.
    """
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
        draft = Path(scratch) / path.name
        draft.touch(0o600)
        with draft.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        if owned_like and hasattr(os, "chown"):
            model = owned_like.stat()
            os.chown(draft, model.st_uid, model.st_gid)
            if owned_like.is_file():
                draft.chmod(model.st_mode)
        draft.replace(path)
