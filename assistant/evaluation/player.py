"""Plays scripted conversations as the customer, in the temporary stack, with the web's role."""

from dataclasses import dataclass
from datetime import timedelta
from decimal import Decimal
from functools import partial
from io import StringIO
from itertools import count
from pathlib import Path
from typing import Any
from uuid import uuid4

from django.conf import settings
from django.contrib.auth.models import AnonymousUser, User
from django.core.management import CommandError, call_command
from django.db.models import CharField, Value
from django.db.models.functions import Concat
from django.urls import resolve
from django.utils import timezone
from rest_framework.test import APIRequestFactory, force_authenticate

from assistant.cards.confirm import confirm_card
from assistant.cards.current import get_open_cards
from assistant.cards.terms import get_selected_books
from assistant.evaluation import expectations
from assistant.evaluation.conversation_report import ConversationResult
from assistant.evaluation.conversation_set import (
    ScriptedConversation,
    ScriptedTurn,
    Shop,
    read_shop,
)
from assistant.evaluation.customer import answer_cases, send_and_wait, wait_for_workers
from assistant.models import Conversation
from assistant.turns.send import start_conversation
from bookstore.core.errors import Refusal
from bookstore.models import Customer, Order

# Six digits, as a shop's own numbers have.
ORDER_NUMBERS = count(640_001)


def serve_cases(with_model: bool, directory: str) -> None:
    shop = load_shop(Path(directory))
    wait_for_workers(with_model)
    answer_cases(partial(play_conversation, shop), ScriptedConversation)


def load_shop(directory: Path) -> Shop:
    """Store the set's products and help articles. Each conversation stores its own orders."""
    shop = read_shop(directory)
    for sku, product in shop.products.items():
        _put_resource(f"products/{sku}/", product)
    for language, _name in settings.LANGUAGES:
        if files := sorted(directory.glob(f"help/*.{language}.*")):
            call_command("import_help", *map(str, files), language=language, stdout=StringIO())
    return shop


def play_conversation(shop: Shop, script: ScriptedConversation) -> ConversationResult:
    numbers = {name: str(next(ORDER_NUMBERS)) for name in script.orders}
    customer = _create_customer({number: shop.orders[name] for name, number in numbers.items()})
    result = ConversationResult(id=script.id, topic=script.topic, language=script.lang)
    player = _Player(start_conversation(customer.pk), numbers, result)
    for turn in script.turns:
        result.failures = player.confirm_card(turn) if turn.confirm else player.send_message(turn)
        if result.failures:
            break
    # Numbers are unique in the shop, and the next run in this stack uses the same ones.
    customer.orders.update(number=Concat(Value("~"), "id", output_field=CharField()))
    return result


@dataclass
class _Player:
    conversation: Conversation
    # By the order's name in the set.
    numbers: dict[str, str]
    result: ConversationResult
    previous_reply: str | None = None

    def confirm_card(self, step: ScriptedTurn) -> list[str]:
        customer_id = self.conversation.customer_id
        card = get_open_cards(customer_id).filter(kind__in=step.confirm.split("|")).first()
        if card is None:
            return [f"there is no {step.confirm} card to confirm"]
        try:
            outcome = confirm_card(customer_id=customer_id, card_id=card.id)
        except Refusal as refusal:
            return [f"the confirmation was refused: {refusal.code}"]
        self.result.transcript.append(f"[confirm {card.kind}] {outcome}")
        return []

    def send_message(self, step: ScriptedTurn) -> list[str]:
        text = expectations.expand_placeholders(step.text, self.numbers)
        try:
            turn, reply, duration = send_and_wait(self.conversation, text)
        except Refusal as refusal:
            return [f"the message was refused: {refusal.code}"]
        self.result.transcript += [f"> {text}", reply]
        self.result.durations_ms.append(duration)
        self.result.model_calls += turn.model_rounds

        cards = self._load_cards()
        missing_cards = expectations.find_missing_cards(step.cards, cards)
        wrong_cards = expectations.find_wrong_cards(step.cards, cards)
        self.result.has_wrong_card = bool(wrong_cards)
        failures = expectations.check_reply(reply, step.contains, step.excludes, self.numbers)
        failures += [
            f"missing card {c.model_dump_json(exclude_defaults=True)}" for c in missing_cards
        ]
        failures += [f"wrong card {c.kind} {c.order} {c.selected}" for c in wrong_cards]
        if reply == self.previous_reply:
            failures.append("the reply repeats the previous one")
        self.previous_reply = reply
        return failures

    def _load_cards(self) -> list[expectations.ActualCard]:
        names = {number: name for name, number in self.numbers.items()}
        return [
            expectations.ActualCard(
                card.kind,
                names[card.order.number] if card.order else "",
                {book.title: book.quantity for book in get_selected_books(card)},
                card.amount,
            )
            for card in get_open_cards(self.conversation.customer_id)
        ]


def _create_customer(orders: dict[str, dict[str, Any]]) -> Customer:
    """`orders` holds shop API bodies by number. Without any, the customer is a guest."""
    name = uuid4().hex
    if not orders:
        user = User.objects.create_user(name, is_active=False)
        return Customer.objects.create(user=user, is_guest=True)
    for number, order in orders.items():
        _put_resource(
            f"orders/{number}/", {"email": f"{name}@example.com"} | _sum_amounts(order) | order
        )
    return Order.objects.get(number=next(iter(orders))).customer


def _sum_amounts(order: dict[str, Any]) -> dict[str, str]:
    def sum_lines(field: str, default: int) -> Decimal:
        amounts = (
            Decimal(str(line["unit_price"])) * line.get(field, default) for line in order["lines"]
        )
        return sum(amounts, Decimal(0))

    total = str(sum_lines("quantity", 1) + Decimal(str(order.get("shipping_total", 0))))
    return {"total": total, "paid": total, "refunded": str(sum_lines("refunded_quantity", 0))}


def _convert_dates(value: Any, field: str = "") -> Any:
    """Replace each number of days from now with a date."""
    match value:
        case dict():
            return {name: _convert_dates(item, name) for name, item in value.items()}
        case list():
            return list(map(_convert_dates, value))
        case int() | float() if field == "release_date":
            return timezone.localdate() + timedelta(days=value)
        case int() | float() if field.endswith("_at"):
            return timezone.localtime() + timedelta(days=value)
    return value


def _put_resource(path: str, body: dict[str, Any]) -> None:
    """Call the shop API's view in this process."""
    url = f"/api/v1/shop/{path}"
    request, route = APIRequestFactory().put(url, _convert_dates(body), "json"), resolve(url)
    force_authenticate(request, AnonymousUser())
    response = route.func(request, **route.kwargs)
    if response.status_code >= 400:
        raise CommandError(f"shop.json: PUT {path} was refused: {response.data}")
