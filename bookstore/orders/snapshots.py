"""The order data for the policy and the assistant: no address, e-mail or payment detail.

The field names are public: `GET order-facts/` returns them.
"""

from dataclasses import dataclass, field
from datetime import date, datetime
from decimal import Decimal

from pydantic import computed_field

from bookstore.core.money import price_copies


@dataclass(frozen=True, slots=True)
class LineSnapshot:
    id: int
    title: str
    quantity: int = 1
    # Paid for all copies. None if the shop has not reported it.
    total: Decimal | None = None
    # Each copy is in one of these five counts. Returned: in a return or a claim, or refunded.
    returned: int = 0
    cancelled: int = 0
    unshipped: int = 0
    in_transit: int = 0
    delivered: int = 0
    sku: str = ""
    author: str = ""
    # "physical", "digital" or "gift_card".
    type: str = "physical"
    release_date: date | None = None

    @computed_field  # type: ignore[prop-decorator]
    @property
    def unit_price(self) -> Decimal | None:
        """The value of the last copy, which no rounding has raised."""
        if self.total is None:
            return None
        return price_copies(self.total, self.quantity, self.quantity - 1, 1)


@dataclass(frozen=True, slots=True)
class ShipmentSnapshot:
    carrier: str = ""
    tracking_number: str = ""
    tracking_url: str = ""
    shipped_at: datetime | None = None
    expected_at: datetime | None = None
    delivered_at: datetime | None = None
    # By line id.
    copies: dict[int, int] = field(default_factory=dict)
    # True also for a delivered order whose delivery date is unknown.
    is_delivered: bool = False


@dataclass(frozen=True, slots=True)
class OrderSnapshot:
    id: int
    number: str
    status: str
    total: Decimal
    placed_at: datetime
    lines: tuple[LineSnapshot, ...]
    currency: str = "TRY"
    # None if the shop has not reported it.
    paid: Decimal | None = None
    # Paid back or owed, by us or by the shop on its own.
    refunded: Decimal = Decimal(0)
    delivered_at: datetime | None = None
    tracking: str = ""
    # Set while the order is known only from a file.
    imported_at: datetime | None = None
    # The part of `refunded` that the shop made on its own.
    shop_refunded: Decimal = Decimal(0)
    # `ReviewReason` codes.
    doubts: tuple[str, ...] = ()
    # Whether the stored address names a country.
    has_country: bool = True
    # The customer's self-service address changes in the last 24 hours, on any order.
    address_change_count: int = 0
    shipping_total: Decimal | None = None
    invoice_url: str = ""
    # A shipped order with no stored shipment has one implicit shipment.
    shipments: tuple[ShipmentSnapshot, ...] = ()

    @property
    def titles(self) -> list[str]:
        return [line.title for line in self.lines]


@dataclass(frozen=True, slots=True)
class RequestSnapshot:
    """A refund or a review, for counting and for the model. Pages read the rows themselves."""

    order: str
    kind: str
    # The refund's status, or the review's if there is no refund.
    status: str
    amount: Decimal = Decimal(0)
    review_id: int | None = None
    is_withdrawable: bool = False


@dataclass(frozen=True, slots=True)
class CustomerSnapshot:
    # Newest first.
    orders: tuple[OrderSnapshot, ...]
    self_served_today: Decimal = Decimal(0)
    requests: tuple[RequestSnapshot, ...] = ()
