"""A worker's exclusive claim on one turn. Every read and write uses the turn's token."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import timedelta
from uuid import UUID

from django.db.models import QuerySet
from django.utils import timezone

from assistant.agent.context import TurnInput, load_turn_input
from assistant.models import Turn
from bookstore.accounts.tokens import use_token
from bookstore.core.locks import lock_customer
from bookstore.core.prepared import PreparedQuery, update_rows
from bookstore.core.pubsub import publish_update

# If the lease is not renewed within this time, the sweep treats the worker as dead.
LEASE_SECONDS = 15


@PreparedQuery
def _fetch_visible_id(turn_id: UUID) -> QuerySet[Turn, UUID]:
    """Row-level security hides the turn once the token is revoked."""
    return Turn.objects.filter(id=turn_id).values_list("id", flat=True)


class LeaseLost(Exception):
    """A retry or a hand-over revoked the token, so this worker may no longer write the turn."""


@dataclass(frozen=True)
class Lease:
    token: str = field(repr=False)
    turn: TurnInput

    @classmethod
    def claim(cls, turn_id: UUID, token: str, queue: str) -> Lease | None:
        """None if `token` is revoked or the turn is claimed, as on a task's second delivery."""
        with use_token(token):
            queued = {"id": turn_id, "status": Turn.Status.QUEUED, "queue": queue}
            expires_at = timezone.now() + timedelta(seconds=LEASE_SECONDS)
            if update_rows(Turn, queued, status=Turn.Status.RUNNING, lease_until=expires_at):
                return cls(token, load_turn_input(turn_id))
        return None

    @contextmanager
    def atomic(self) -> Iterator[None]:
        """A transaction during which the token stays valid."""
        with use_token(self.token):
            # Revoking the token takes this lock too, so it cannot happen during a write.
            lock_customer(self.turn.customer_id)
            if not _fetch_visible_id(self.turn.id):
                raise LeaseLost
            yield

    def renew(self, seconds: float = LEASE_SECONDS, /, **columns: object) -> None:
        """Extend the lease by `seconds` and write `columns` to the turn. Call inside `atomic`."""
        expires_at = timezone.now() + timedelta(seconds=seconds)
        update_rows(Turn, {"id": self.turn.id}, lease_until=expires_at, **columns)
        if "status" in columns or seconds != LEASE_SECONDS:
            publish_update(self.turn.customer_id)
