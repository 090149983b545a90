"""What is hashed and signed, and how a certificate or a trail is checked with no database."""
