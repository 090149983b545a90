"""Everything durable but the private signing key. Nothing is ever changed: a change is a new version."""

from tiltcert.core.settings import Settings
from tiltcert.store import database, home
from tiltcert.store.keys import ApiKeys
from tiltcert.store.reader import Reader
from tiltcert.store.signing import Signer
from tiltcert.store.trail import Trail


class Store:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.engine = database.connect(settings)
        self.read = Reader(self.engine)
        self.trail = Trail(self.engine)
        self.keys = ApiKeys(self.read, self.trail)
        self.signer = Signer(self.read, self.trail, settings.signing_key_path)

    def prepare(self) -> None:
        """Migrates, and makes the first keys. Any number of processes may do so at once."""
        with database.migrated(self.engine, self.settings):
            self.require_own_home()
            self.trail.discard_unfinished()
            self.signer.ensure_key()
            self.keys.ensure_admin(self.settings)
            home.bind(self.settings, self.read.first_hash() or "")

    def require_own_home(self) -> None:
        home.require_own(self.settings, self.read.first_hash())

    def close(self) -> None:
        self.trail.close()
        self.engine.dispose()
