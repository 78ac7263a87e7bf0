"""Connectors read orders from a shop platform's API and carry out the outbox there.

A platform implements `protocol.Connector` and is listed in `registry`. The other modules are the
same for every platform: `sync` polls, `refresh` reads single records, `ingest` stores what was
read, `dispatch` sends the outbox, and `status` reports on all of them.
"""
