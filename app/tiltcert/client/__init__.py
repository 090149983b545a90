"""A typed client for the service."""

from tiltcert.client.client import Client

__all__ = ["Client"]
