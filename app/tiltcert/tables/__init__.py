"""Uploaded bytes to typed columns. One reader serves every table, format and interface."""
