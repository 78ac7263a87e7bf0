"""The rows that replies are rendered from: one customer's, read once for any number of turns."""

from collections.abc import Iterable, Sequence
from datetime import datetime
from functools import cached_property
from uuid import UUID

from django.db.models import F, Min, QuerySet, prefetch_related_objects

from assistant.cards.current import get_order_numbers, load_open_cards
from assistant.models import Card, HelpArticle, Turn
from assistant.turns.outcomes import MAX_LISTED_ORDERS, Outcome
from bookstore.core.prepared import EqualsAny, PreparedQuery
from bookstore.models import Order, Refund, Review
from bookstore.orders.notices import ShipmentNotice
from bookstore.orders.selectors import load_requests, load_shared_snapshot, load_shipment_notices
from bookstore.orders.snapshots import CustomerSnapshot, OrderSnapshot


@PreparedQuery
def _fetch_turn_cards(customer_id: int, turn_ids: list[UUID]) -> QuerySet[Card]:
    cards = Card.objects.filter(EqualsAny(F("turn"), turn_ids), customer_id=customer_id)
    return cards.select_related("order", "review").order_by("created_at")


@PreparedQuery
def _fetch_shop_refunded_orders(customer_id: int) -> QuerySet[Order]:
    orders = Order.objects.filter(customer_id=customer_id, refunded_elsewhere__gt=0)
    return orders.order_by("-placed_at", "-id")


class Records:
    def __init__(self, customer_id: int, turns: Sequence[Turn], outcomes: list[Outcome]) -> None:
        self._customer_id, self._turns, self._outcomes = customer_id, turns, outcomes

    @cached_property
    def snapshot(self) -> CustomerSnapshot:
        numbers = {number for outcome in self._outcomes for number in outcome.orders}
        numbers |= get_order_numbers(self.cards)
        if any(outcome.code == "refunds" for outcome in self._outcomes):
            numbers |= get_order_numbers(self.open_cards)
        return load_shared_snapshot(self._customer_id, numbers)

    @cached_property
    def _orders(self) -> dict[str, OrderSnapshot]:
        return {order.number: order for order in self.snapshot.orders}

    def get_orders(self, numbers: Iterable[str]) -> list[OrderSnapshot]:
        """Only the customer's own, because `numbers` come from the untrusted agent worker."""
        return [self._orders[number] for number in dict.fromkeys(numbers) if number in self._orders]

    @cached_property
    def cards(self) -> list[Card]:
        cards = _fetch_turn_cards(self._customer_id, [turn.id for turn in self._turns])
        # A replacement card overwrites the replaced one, which has the same key.
        return list({(card.turn_id, card.kind, card.order_id): card for card in cards}.values())

    @cached_property
    def open_cards(self) -> list[Card]:
        """Those of any turn or page."""
        return load_open_cards(self._customer_id)

    @cached_property
    def _first_card_times(self) -> dict[UUID | None, datetime]:
        conversations = {turn.conversation_id for turn in self._turns}
        cards = Card.objects.filter(conversation__in=conversations)
        return dict(cards.values_list("conversation").annotate(Min("created_at")))

    def had_card_before(self, turn: Turn) -> bool:
        first = self._first_card_times.get(turn.conversation_id)
        return first is not None and first < turn.created_at

    @cached_property
    def _requests(self) -> list[Refund | Review]:
        requests = load_requests(self._customer_id)[::-1]
        reviews = [r if isinstance(r, Review) else r.review for r in requests]
        prefetch_related_objects([request.order for request in requests], "lines")
        prefetch_related_objects([review for review in reviews if review], "books")
        return requests

    def get_requests(self, numbers: Sequence[str]) -> list[Refund | Review]:
        """The newest for these orders of the snapshot, or for all if `numbers` is empty."""
        if numbers and not any(request.order in numbers for request in self.snapshot.requests):
            return []
        requests = [r for r in self._requests if not numbers or r.order.number in numbers]
        return requests[:MAX_LISTED_ORDERS]

    @cached_property
    def _shipment_notices(self) -> list[ShipmentNotice]:
        return load_shipment_notices(self._customer_id)

    def describe_shipments(self, numbers: Sequence[str]) -> list[str]:
        """The notices of these orders, or all unresolved ones if `numbers` is empty."""
        return [
            notice.text
            for notice in self._shipment_notices
            if (notice.order_number in numbers if numbers else notice.is_open)
        ]

    @cached_property
    def _shop_refunded_orders(self) -> list[Order]:
        orders = _fetch_shop_refunded_orders(self._customer_id)
        prefetch_related_objects(orders, "lines")
        return orders

    def get_shop_refunded_orders(self, numbers: Sequence[str]) -> list[Order]:
        """The newest of these orders, or of all if `numbers` is empty."""
        orders = [o for o in self._shop_refunded_orders if not numbers or o.number in numbers]
        return orders[:MAX_LISTED_ORDERS]

    @cached_property
    def articles(self) -> dict[int, HelpArticle]:
        ids = {outcome.article for outcome in self._outcomes}
        return HelpArticle.objects.filter(published=True).in_bulk(ids)
