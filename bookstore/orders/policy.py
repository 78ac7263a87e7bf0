"""Which actions an order allows, for what amount, and whether they need review. No I/O here."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta
from decimal import Decimal

from bookstore.core.action_kinds import ActionKind
from bookstore.core.errors import Refusal, RefusalCode
from bookstore.core.money import price_copies
from bookstore.core.review_reasons import LINE_DOUBTS, ReviewReason
from bookstore.orders.snapshots import CustomerSnapshot, OrderSnapshot

ZERO = Decimal("0.00")
DAILY_ADDRESS_CHANGES = 3


@dataclass(frozen=True)
class Offer:
    amount: Decimal
    # Why support must decide. Empty for self-service.
    review_reason: str = ""

    @property
    def route(self) -> str:
        return "review" if self.review_reason else "self_service"

    def honours(self, shown: Offer) -> bool:
        """Whether `shown` is still valid: the same amount, and review if this offer needs it."""
        return self.amount == shown.amount and (bool(shown.review_reason) or not self.review_reason)


@dataclass(frozen=True)
class Policy:
    currency: str
    self_service_limit: Decimal
    daily_limit: Decimal
    two_approvers_over: Decimal
    two_approvers: bool
    return_days: int
    file_fresh_minutes: int
    daily_address_changes: int = DAILY_ADDRESS_CHANGES

    @property
    def label(self) -> str:
        threshold = self.two_approvers_over if self.two_approvers else "off"
        label = (
            f"{self.currency} one={self.self_service_limit} day={self.daily_limit} "
            f"two={threshold} return={self.return_days}d file={self.file_fresh_minutes}m"
        )
        # Omitting the default keeps approvals valid that were stored before this setting existed.
        if self.daily_address_changes != DAILY_ADDRESS_CHANGES:
            label += f" addresses={self.daily_address_changes}"
        return label

    def get_cancellation_offer(
        self, order: OrderSnapshot, self_served_today: Decimal, now: datetime
    ) -> Offer:
        self._require_processing(order)
        line_ids = [line.id for line in order.lines if line.quantity > line.cancelled]
        reason = self._find_review_reason(order, now) or _find_digital_item(order, line_ids)
        return self._route_refund(order, get_refundable_amount(order), reason, self_served_today)

    def get_item_cancellation_offer(
        self,
        order: OrderSnapshot,
        customer: CustomerSnapshot,
        copies: Mapping[int, int],
        now: datetime,
    ) -> Offer:
        """The offer for `copies`, by line id. For all that is left, it is the whole order's."""
        if is_whole_order(order, copies):
            return self.get_cancellation_offer(order, customer.self_served_today, now)
        self._require_unshipped_copies(order, customer)
        if not copies or not is_within_limits(copies, get_cancellable_copies(order)):
            raise self._build_refusal(order, RefusalCode.BAD_CANCELLED_BOOKS)
        reason = (
            self._find_review_reason(order, now)
            or next(iter(get_item_warnings(order, copies)), "")
            or _find_digital_item(order, copies)
        )
        amount = get_item_amount(order, copies)
        return self._route_refund(order, amount, reason, customer.self_served_today)

    def require_divisible(self, order: OrderSnapshot, customer: CustomerSnapshot) -> None:
        """Refuse unless some copies can be cancelled without the whole order."""
        self._require_unshipped_copies(order, customer)
        copies = get_cancellable_copies(order)
        if sum(copies.values()) == 1 and is_whole_order(order, copies):
            raise self._build_refusal(order, RefusalCode.SINGLE_COPY)

    def _require_unshipped_copies(self, order: OrderSnapshot, customer: CustomerSnapshot) -> None:
        # One request at a time, so that each is priced after all earlier ones.
        pending = (order.number, ActionKind.ITEM_CANCELLATION, "awaiting_review")
        if any((each.order, each.kind, each.status) == pending for each in customer.requests):
            raise self._build_refusal(order, RefusalCode.REQUEST_PENDING)
        if not get_cancellable_copies(order):
            self._require_processing(order)
            raise self._build_refusal(order, RefusalCode.NOT_PROCESSING)

    def _route_refund(
        self, order: OrderSnapshot, amount: Decimal, reason: str, self_served_today: Decimal
    ) -> Offer:
        if reason:
            return Offer(amount, reason)
        # The order's earlier refunds, the shop's own included, count towards every limit.
        is_large = order.refunded + amount > self.self_service_limit
        if amount and (is_large or self.count_required_approvers(order, amount) > 1):
            return Offer(amount, ReviewReason.OVER_LIMIT)
        if amount and self_served_today + order.shop_refunded + amount > self.daily_limit:
            return Offer(amount, ReviewReason.OVER_DAILY_LIMIT)
        return Offer(amount)

    def get_address_offer(self, order: OrderSnapshot, now: datetime) -> Offer:
        self._require_processing(order)
        if reason := self._find_review_reason(order, now):
            return Offer(ZERO, reason)
        if order.total > self.self_service_limit:
            return Offer(ZERO, ReviewReason.OVER_LIMIT)
        # Without a stored country, any new address may be in another one.
        if not order.has_country:
            return Offer(ZERO, ReviewReason.COUNTRY_CHANGED)
        if order.address_change_count >= self.daily_address_changes:
            return Offer(ZERO, ReviewReason.OVER_ADDRESS_LIMIT)
        return Offer(ZERO)

    def count_required_approvers(self, order: OrderSnapshot, amount: Decimal) -> int:
        is_large = order.refunded + amount > self.two_approvers_over
        return 2 if self.two_approvers and (is_large or order.currency != self.currency) else 1

    def _find_review_reason(self, order: OrderSnapshot, now: datetime) -> str:
        if order.currency != self.currency:
            return ReviewReason.OTHER_CURRENCY
        if warnings := get_order_warnings(order):
            return warnings[0]
        max_age = timedelta(minutes=self.file_fresh_minutes)
        if order.imported_at and now > order.imported_at + max_age:
            return ReviewReason.STALE_IMPORT
        return ""

    def _require_processing(self, order: OrderSnapshot) -> None:
        if order.status != "processing":
            raise self._build_refusal(
                order, NOT_CHANGEABLE.get(order.status, RefusalCode.NOT_PROCESSING)
            )

    def _build_refusal(self, order: OrderSnapshot, code: RefusalCode) -> Refusal:
        return Refusal(code, order=order.number, days=self.return_days)


NOT_CHANGEABLE = {
    "held": RefusalCode.UNDER_REVIEW,
    "shipped": RefusalCode.ALREADY_SHIPPED,
    "delivered": RefusalCode.ALREADY_DELIVERED,
    "cancelled": RefusalCode.ALREADY_CANCELLED,
}


def may_have_arrived(status: str, imported_at: datetime | None) -> bool:
    """Some shops' files, Shopify's among them, never advance from shipped to delivered."""
    return status == "delivered" or (status == "shipped" and imported_at is not None)


def get_refundable_amount(order: OrderSnapshot) -> Decimal:
    """Paid, less refunded or owed. If the payment is unknown, this is an upper bound."""
    paid = order.total if order.paid is None else order.paid
    return max(paid - order.refunded, ZERO)


def get_order_warnings(order: OrderSnapshot) -> list[str]:
    """The doubts about a refund of the whole order, the most specific first."""
    warnings = [doubt for doubt in order.doubts if doubt not in LINE_DOUBTS]
    unknown_payment = {ReviewReason.UNKNOWN_PAYMENT, ReviewReason.PAY_ON_DELIVERY}
    if order.paid is None and unknown_payment.isdisjoint(warnings):
        warnings.append(ReviewReason.UNKNOWN_PAYMENT.value)
    return warnings


def get_return_warnings(order: OrderSnapshot, line_ids: Collection[int]) -> list[str]:
    """The doubts about a refund of copies of these lines."""
    lines = [line for line in order.lines if line.id in line_ids]
    conditions = {
        ReviewReason.SHOP_REFUND: order.shop_refunded > 0,
        ReviewReason.PARTLY_PAID: order.paid is not None and order.paid < order.total,
        ReviewReason.UNKNOWN_PRICE: any(line.total is None for line in lines),
    }
    return [
        # Returned copies have shipped, regardless of the file.
        *(code for code in get_order_warnings(order) if code != ReviewReason.UNREAD_FULFILMENT),
        *(doubt for doubt in order.doubts if doubt in LINE_DOUBTS),
        *(doubt.value for doubt, applies in conditions.items() if applies),
    ]


def is_within_limits(copies: Mapping[int, int], limits: Mapping[int, int]) -> bool:
    return all(0 < count <= limits.get(line_id, 0) for line_id, count in copies.items())


def get_cancellable_copies(order: OrderSnapshot) -> dict[int, int]:
    """By line id, without the lines that have none."""
    is_active = order.status in ("processing", "shipped")
    return {line.id: line.unshipped for line in order.lines if is_active and line.unshipped}


def is_whole_order(order: OrderSnapshot, copies: Mapping[int, int]) -> bool:
    """Whether `copies` are all that is left of an order of which nothing has shipped."""
    return order.status == "processing" and bool(copies) and copies == get_cancellable_copies(order)


def get_item_warnings(order: OrderSnapshot, line_ids: Collection[int]) -> list[str]:
    """The doubts about a refund of unshipped copies of these lines."""
    return [*dict.fromkeys([*get_order_warnings(order), *get_return_warnings(order, line_ids)])]


def get_item_amount(
    order: OrderSnapshot, copies: Mapping[int, int], *, is_reserved: bool = False
) -> Decimal:
    """The price of cancelled `copies`. With `is_reserved`, their lines already count them.

    Cancellations take a line's copies from the end and returns from the start, so that its
    refunds sum to its total.
    """
    starts = {
        line.id: line.quantity - line.cancelled - (0 if is_reserved else copies.get(line.id, 0))
        for line in order.lines
    }
    return get_return_amount(order, copies, starts)


def _find_digital_item(order: OrderSnapshot, line_ids: Collection[int]) -> str:
    """The customer may already have downloaded or spent it."""
    is_digital = any(line.type != "physical" for line in order.lines if line.id in line_ids)
    return ReviewReason.DIGITAL_ITEM if is_digital else ""


def get_return_amount(
    order: OrderSnapshot,
    copies: Mapping[int, int],
    refunded_copies: Mapping[int, int] | None = None,
) -> Decimal:
    """The price of `copies`, by line id. If a price is missing, this is an upper bound.

    A line's copies differ by at most a cent. The count starts after `refunded_copies`, or by
    default after all copies in other returns, so that a line's refunds sum to its total.
    """
    value = ZERO
    for line in order.lines:
        if count := copies.get(line.id):
            if line.total is None:
                return get_refundable_amount(order)
            start = line.returned if refunded_copies is None else refunded_copies.get(line.id, 0)
            value += price_copies(line.total, line.quantity, start, count)
    return min(value, get_refundable_amount(order))
