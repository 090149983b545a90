"""A server's configuration, from TILTCERT_* variables."""

from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, Field, SecretStr
from pydantic_settings import BaseSettings, SettingsConfigDict

from tiltcert.core import paths


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="TILTCERT_", env_ignore_empty=True)

    home: Annotated[Path, AfterValidator(Path.expanduser)] = Field(default_factory=paths.home)
    database_url: SecretStr | None = None
    admin_key: SecretStr | None = None
    signing_key_file: Path | None = None

    @classmethod
    def of_folder(cls, home: Path) -> "Settings":
        """A home with a SQLite file and keys of its own, whatever the environment names."""
        return cls(home=home, database_url=None, admin_key=None, signing_key_file=None)

    @property
    def sqlite_file(self) -> Path:
        return self.home / "tiltcert.db"

    @property
    def signing_key_path(self) -> Path:
        return self.signing_key_file or self.home / "signing-key.pem"
