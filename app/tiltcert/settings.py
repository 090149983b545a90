"""A server's configuration, from TILTCERT_* variables."""

from pathlib import Path

from pydantic import Field, SecretStr
from pydantic_settings import BaseSettings, SettingsConfigDict

from tiltcert import paths


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="TILTCERT_", env_ignore_empty=True)

    home: Path = Field(default_factory=paths.home)
    database_url: SecretStr | None = None
    admin_key: SecretStr | None = None
    signing_key_file: Path | None = None

    def in_home(self, name: str) -> Path:
        return self.home.expanduser() / name

    @property
    def sqlite_file(self) -> Path:
        return self.in_home("tiltcert.db")

    @property
    def signing_key_path(self) -> Path:
        return self.signing_key_file or self.in_home("signing-key.pem")
