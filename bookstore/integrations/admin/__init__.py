"""Importing each module registers its pages."""

from . import conflicts, connection, failed_refunds, imports, to_do, webhooks  # noqa: F401
