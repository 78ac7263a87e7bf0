"""Customer tokens, with which an unprivileged process acts as one customer."""

import hashlib
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from uuid import UUID

from django.conf import settings
from django.db import transaction
from django.utils import timezone

from bookstore.core.prepared import execute_prepared, insert_row
from bookstore.models import CustomerToken


def hash_token(token: str) -> str:
    # live_token() in grants.sql computes the same digest.
    return hashlib.sha256(token.encode()).hexdigest()


def issue_token(
    customer_id: int,
    seconds: float,
    *,
    conversation: UUID | None = None,
    turn: UUID | None = None,
    parent: str = "",
) -> str:
    token = secrets.token_urlsafe(32)
    row = CustomerToken(
        digest=hash_token(token),
        customer_id=customer_id,
        conversation=conversation,
        turn=turn,
        parent=parent,
        expires_at=timezone.now() + timedelta(seconds=seconds),
    )
    insert_row(row)
    return token


@contextmanager
def use_token(token: str, using: str = "default") -> Iterator[None]:
    """Open a transaction in which row-level security exposes only the customer of `token`."""
    with transaction.atomic(using):
        execute_prepared(
            "SELECT set_config('bookstore.token', $1, true),"
            " set_config('statement_timeout', $2, true)",
            [token, f"{settings.TOOL_SECONDS}s"],
            using,
        )
        yield
