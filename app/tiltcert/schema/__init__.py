"""Requests and replies, stated once for the server, the client, the commands and OpenAPI. None is stored."""
