"""Uploaded bytes to typed columns. One reader serves every table, format and interface."""

from tiltcert.tables.reader import Source, read_table
from tiltcert.tables.schema import Column, Dialect, Schema, normalised
from tiltcert.tables.table import Table, invalid

__all__ = ["Column", "Dialect", "Schema", "Source", "Table", "invalid", "normalised", "read_table"]
