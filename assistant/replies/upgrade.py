"""Stores the replies of existing turns after `migrate`, before any order or article can change."""

from django.db import connections
from django.db.migrations.executor import MigrationExecutor

from assistant.replies.history import store_all_replies


def store_existing_replies(using: str) -> None:
    """Rendering needs the current models, so it is not a migration."""
    executor = MigrationExecutor(connections[using])
    if not executor.migration_plan(executor.loader.graph.leaf_nodes()):
        store_all_replies(is_upgrade=True)
