"""Where tiltcert keeps its files, and finds those that it ships with."""

import os
from pathlib import Path

import platformdirs


def home() -> Path:
    return Path(os.environ.get("TILTCERT_HOME") or platformdirs.user_data_dir("tiltcert", appauthor=False)).expanduser()


def admin_key_file(folder: Path) -> Path:
    return folder / "admin.key"


def admin_key(folder: Path) -> str | None:
    """The one that was made in this home, if it can be read."""
    try:
        return admin_key_file(folder).read_text().strip()
    except OSError:
        return None


def bundled(folder: str) -> Path:
    """`migrations` or `models`: inside the package in a wheel, and at the root of a checkout."""
    package = Path(__file__).parents[1]
    packaged = package / "bundled" / folder
    return packaged if packaged.is_dir() else package.parents[1] / folder
