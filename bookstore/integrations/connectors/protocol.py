"""The interface between the connector core and one shop platform.

A connector only translates between this interface and HTTP. It does not use the database: the core
stores cursors and attempts, schedules retries, and decides what goes to a person.
"""

import re
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import timedelta
from decimal import Decimal
from enum import StrEnum, auto
from typing import Any, ClassVar, NamedTuple
from uuid import UUID

from django.conf import settings

from bookstore.integrations.products.upsert import ProductUpdate
from bookstore.integrations.updates import OrderUpdate

# JSON that only the connector interprets. It is empty before the first sync.
type Cursor = dict[str, Any]

KEY_PATTERN = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")


class ConnectorError(Exception):
    """The message is shown to staff. It must contain no credential and no customer data."""


class ShopUnavailable(ConnectorError):
    """A read failed, or a write certainly was not executed, as on a refused connection."""

    def __init__(self, message: str, retry_after: float = 0) -> None:
        super().__init__(message)
        # The seconds that a throttling shop asked us to wait.
        self.retry_after = retry_after


class CredentialsRejected(ShopUnavailable):
    """A credential is missing or invalid, or lacks a permission. Nothing was executed."""


class OutcomeUnknown(ConnectorError):
    """A write may have been executed, as after a timeout, a broken connection or a 5xx."""


class ShopRefused(ConnectorError):
    """The shop answered that it will not execute the write. It goes to the to-do list."""


class Unsupported(ShopRefused):
    """The connector cannot execute the write safely, and sent nothing."""


class JobPending(ConnectorError):
    """The shop is executing the write. The core calls again, with `Operation.job_id`."""

    def __init__(self, job_id: str) -> None:
        super().__init__(f"Job {job_id} is still running.")
        self.job_id = job_id


class InvalidSignature(Exception):
    """A webhook request did not come from the shop."""


class RefundState(StrEnum):
    # The gateway has confirmed the payment.
    PAID = auto()
    # The gateway has accepted it, and will report PAID or FAILED.
    PENDING = auto()
    # The gateway has confirmed that no money moved.
    FAILED = auto()
    # The shop has a record, but no evidence that money moved.
    UNVERIFIED = auto()


class ShopRefund(NamedTuple):
    external_id: str
    amount: Decimal
    state: RefundState
    # `parse_key` of its note. None for a refund that the shop made itself.
    key: UUID | None = None


@dataclass(slots=True, kw_only=True)
class ShopOrder:
    external_id: str
    # The core overwrites `updated_at`, `refunded` and `refund_is_unverified`.
    update: OrderUpdate
    # The platform's id of each of `update.lines`.
    line_ids: list[str]
    # All of them, ours included.
    refunds: list[ShopRefund] = field(default_factory=list)
    # Only if the platform has verified that this account owns `update.email`: it signs in.
    customer_external_id: str = ""
    # `update.status` is "processing" only because the shop's on-hold status has our marker.
    is_held_by_us: bool = False
    # For the connector's own write methods. It is never stored.
    raw: Any = None


class UnreadableOrder(NamedTuple):
    """An order that cannot be represented. It does not stop the sync, and staff see `reason`."""

    external_id: str
    reason: str
    # A request for its details failed, so it is read again even if it does not change.
    should_retry: bool = False


class ProductChanges(NamedTuple):
    updates: Sequence[ProductUpdate] = ()
    # Products that customers can no longer see in the shop.
    removed_skus: Sequence[str] = ()


class Page[Content](NamedTuple):
    """One page of a pass, which reads all that has changed since the previous pass began."""

    content: Content
    # Where to continue: within this pass if `has_more`, and otherwise with the next pass.
    cursor: Cursor
    has_more: bool
    # The number of records in the whole pass, if known.
    total_count: int | None = None


class Resource(StrEnum):
    ORDER = auto()
    PRODUCT = auto()


class Notification(NamedTuple):
    """A webhook's only effect is that this record is read again."""

    resource: Resource
    external_id: str
    # Only if it is unique to one event. A repeat is then dropped.
    delivery_id: str = ""


class LineSelection(NamedTuple):
    external_id: str
    quantity: int
    # The copies ordered, less all that we have removed, including `quantity` in a removal.
    remaining_quantity: int


@dataclass(frozen=True, slots=True, kw_only=True)
class Operation:
    """The arguments of one write. If `order` already shows its effect, the method just returns."""

    # Read immediately before the call.
    order: ShopOrder
    # The same on every attempt. For a refund, it is the payment id.
    key: UUID
    # An earlier attempt may have been executed, or may still be executing. A method that cannot
    # safely send again, and does not find the effect in `order`, raises OutcomeUnknown.
    is_repeat: bool = False
    # From the JobPending of the previous attempt.
    job_id: str = ""
    # The copies to remove, or those that a refund is for. Empty for a whole order's refund.
    lines: Sequence[LineSelection] = ()
    # For `change_address`: the fields of `AddressForm`.
    address: Mapping[str, str] = field(default_factory=dict)
    # For `send_refund`: the exact amount in the order's currency, and the refund's `ActionKind`.
    amount: Decimal = Decimal(0)
    refund_kind: str = ""


class Connector(ABC):
    """One instance serves a process, so it may keep connections and an access token.

    The constructor reads the settings, sends no request, and raises CredentialsRejected for a
    missing variable. Reads raise only ShopUnavailable. Any method may wait out a few seconds of
    throttling. Every request has a timeout of `settings.CONNECTOR_TIMEOUT_SECONDS`.
    """

    label: ClassVar[str]
    # For this long after the first attempt, the platform pays one key and amount at most once.
    # With zero, the core never sends a refund again.
    refund_idempotency_window: ClassVar[timedelta] = timedelta(0)

    @classmethod
    @abstractmethod
    def parse_webhook(cls, headers: Mapping[str, str], body: bytes) -> Notification | None:
        """Raise InvalidSignature, or return None for a request that needs only a 200.

        This runs in the web process, which has no API credential. `headers` ignores case.
        """

    @abstractmethod
    def check_credentials(self) -> None:
        """Raise CredentialsRejected or ShopUnavailable unless orders can be read."""

    @abstractmethod
    def register_webhooks(self, url: str) -> None:
        """Create, repair or re-enable the subscriptions for `url`. This is called every hour."""

    @abstractmethod
    def fetch_orders(self, cursor: Cursor) -> Page[Sequence[ShopOrder | UnreadableOrder]]:
        """Passes must overlap, so that no change is missed. Repeated orders are harmless."""

    @abstractmethod
    def fetch_order(self, external_id: str) -> ShopOrder | UnreadableOrder | None:
        """Return None if the shop has no such order."""

    @abstractmethod
    def fetch_products(self, cursor: Cursor) -> Page[ProductChanges]:
        """Values are validated as in `products.fields`. An invalid product is omitted."""

    @abstractmethod
    def fetch_product(self, external_id: str) -> ProductChanges: ...

    @abstractmethod
    def hold_order(self, operation: Operation) -> None: ...

    @abstractmethod
    def release_order(self, operation: Operation) -> None:
        """Release only our own hold. There may be none."""

    @abstractmethod
    def cancel_order(self, operation: Operation) -> None:
        """Cancel without refunding. Return only once the shop has cancelled the order."""

    @abstractmethod
    def remove_copies(self, operation: Operation) -> None:
        """Take `operation.lines` out of the shipment, without refunding."""

    @abstractmethod
    def change_address(self, operation: Operation) -> None: ...

    @abstractmethod
    def send_refund(self, operation: Operation) -> ShopRefund:
        """Pay `operation.amount` through the gateway, with `operation.key` in the refund's note.

        The core has committed its intent, and has checked that no refund of `operation.order` has
        this key. `is_repeat` is true only within `refund_idempotency_window`, for the same amount.
        """


def parse_key(note: str | None) -> UUID | None:
    """Return the `Operation.key` in a refund's note, if it has one."""
    match = KEY_PATTERN.search(note or "")
    return UUID(match[0]) if match else None


def require_settings(*names: str) -> None:
    """Raise CredentialsRejected for each empty setting, naming its variable."""
    if missing := [f"BOOKSTORE_{name}" for name in names if not getattr(settings, name)]:
        raise CredentialsRejected(f"{' and '.join(missing)} must be set.")
