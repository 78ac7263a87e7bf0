"""Dialogue commands, state and policy. Nothing here reads a message or a database."""
