"""A typed client for the service."""

from tiltcert.client.certificate import Certificate
from tiltcert.client.client import Client

__all__ = ["Certificate", "Client"]
