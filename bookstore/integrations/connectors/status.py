"""The connector's state, for `bookstore doctor`, the set-up checklist and the status page."""

from dataclasses import dataclass
from datetime import timedelta
from enum import StrEnum, auto

from django.conf import settings
from django.utils import timezone
from django.utils.timesince import timesince
from django.utils.translation import gettext as _

from bookstore.integrations.connectors.protocol import ConnectorError
from bookstore.integrations.connectors.registry import get_connector
from bookstore.models.connectors import ShopConnection


class SyncState(StrEnum):
    NOT_CONFIGURED = auto()
    # The first sync has not finished, and may not have begun.
    FIRST_SYNC = auto()
    SYNCED = auto()
    # The latest attempt failed, or none has succeeded for CONNECTOR_OUTAGE_SECONDS.
    FAILING = auto()


@dataclass(frozen=True)
class ConnectorStatus:
    state: SyncState
    # One translated line of plain text.
    message: str
    is_writing_enabled: bool = False

    @property
    def is_working(self) -> bool:
        return self.state in (SyncState.FIRST_SYNC, SyncState.SYNCED)


def get_connector_status() -> ConnectorStatus:
    """Report the stored state, with one query and no request. Any process may call this."""
    if not settings.CONNECTOR:
        return ConnectorStatus(SyncState.NOT_CONFIGURED, _("No shop platform is connected."))
    connection = find_connection() or ShopConnection()
    return ConnectorStatus(*_describe_sync(connection), connection.is_writing_enabled)


def find_credentials_error() -> str:
    """Ask the shop now. Return why orders cannot be read, or "". Not for the web process."""
    try:
        get_connector().check_credentials()
    except ConnectorError as error:
        return str(error)
    return ""


def find_connection() -> ShopConnection | None:
    return ShopConnection.objects.filter(url=settings.CONNECTOR_URL).first()


def has_sync_stopped(connection: ShopConnection) -> bool:
    age = timezone.now() - (connection.progressed_at or connection.created_at)
    return age > timedelta(seconds=settings.CONNECTOR_OUTAGE_SECONDS)


def _describe_sync(connection: ShopConnection) -> tuple[SyncState, str]:
    if connection.error:
        return SyncState.FAILING, _("Syncing fails: %(error)s") % {"error": connection.error}
    if has_sync_stopped(connection):
        message = _("Nothing has been read for %(age)s. Check that the shop worker is running.")
        age = timesince(connection.progressed_at or connection.created_at, depth=1)
        return SyncState.FAILING, message % {"age": age}
    if connection.synced_at:
        return SyncState.SYNCED, _("Orders are in sync with %(url)s.") % {"url": connection.url}
    if not connection.progressed_at:
        return SyncState.FIRST_SYNC, _("The first sync starts within a minute.")
    counts = {"count": connection.read_count, "total": connection.total_count}
    if connection.total_count:
        return SyncState.FIRST_SYNC, _("First sync: %(count)s of %(total)s orders read.") % counts
    return SyncState.FIRST_SYNC, _("First sync: %(count)s orders read.") % counts
