"""The customer's side of a case. It runs in the temporary stack, with the web's database role."""

import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta
from typing import Any
from uuid import uuid4

from django.conf import settings
from django.contrib.auth.models import User
from django.db.models import CharField, Value
from django.db.models.functions import Concat
from django.utils import timezone
from pydantic import BaseModel

from assistant.cards.current import get_open_cards, refresh_cards
from assistant.cards.kinds import get_kind
from assistant.evaluation.case_file import Case
from assistant.evaluation.scoring import CaseResult, OpenCard
from assistant.help import demo as demo_help
from assistant.models import Conversation, Turn
from assistant.replies.history import load_replies
from assistant.turns import health
from assistant.turns.send import send_message, start_conversation
from bookstore.core.cache import get_redis
from bookstore.core.pubsub import get_channel
from bookstore.models import Customer, Order, OrderLine

DELIVERY_DAYS = 3
START_TIMEOUT = 20 * 60


def serve_cases(with_model: bool) -> None:
    demo_help.seed_articles()
    wait_for_workers(with_model)
    answer_cases(run_case)


def wait_for_workers(with_model: bool) -> None:
    _wait_until(health.is_worker_running, "The agent worker did not start.")
    if with_model:
        _wait_until(lambda: health.get_model_state() == "ready", "The model did not load.")
    _warm_up()


def answer_cases(run: Callable[[Any], BaseModel], model: type[BaseModel] = Case) -> None:
    """For each case on standard input, write a result on standard output."""
    print("ready", flush=True)
    for line in sys.stdin:
        print(run(model.model_validate_json(line)).model_dump_json(), flush=True)


@contextmanager
def create_case_customer(case: Case) -> Iterator[int]:
    customer = Customer.objects.create(user=User.objects.create_user(uuid4().hex))
    for case_order in case.orders:
        placed_at = timezone.now() - timedelta(days=case_order.days_ago)
        delivered_at = min(placed_at + timedelta(days=DELIVERY_DAYS), timezone.now())
        order = Order.objects.create(
            number=case_order.number,
            customer=customer,
            status=case_order.status,
            currency=settings.POLICY.currency,
            total=case_order.total,
            paid=case_order.total,
            placed_at=placed_at,
            delivered_at=delivered_at if case_order.status == Order.Status.DELIVERED else None,
        )
        price = round(case_order.total / len(case_order.titles), 2)
        OrderLine.objects.bulk_create(
            OrderLine(order=order, title=title, total=price) for title in case_order.titles
        )
    try:
        yield customer.pk
    finally:
        # Numbers are unique in the shop, and the next case may use the same ones.
        customer.orders.update(number=Concat(Value("~"), "id", output_field=CharField()))


def run_case(case: Case) -> CaseResult:
    with create_case_customer(case) as customer_id:
        conversation = start_conversation(customer_id)
        exchanges = [send_and_wait(conversation, text) for text in case.messages]
        turns, replies, durations = zip(*exchanges, strict=True)
        last = turns[-1]
        cards = [
            OpenCard(
                order=card.order.number,
                tool=get_kind(card.kind).tool,
                from_last_message=card.turn_id == last.id,
            )
            for card in get_open_cards(customer_id)
            if card.order
        ]
    return CaseResult(
        calls=last.calls,
        failed=last.status == Turn.Status.FAILED,
        cards=cards,
        reply=replies[-1],
        tier=last.tier,
        ms=durations[-1],
        total_ms=sum(durations),
        model_calls=sum(turn.model_rounds for turn in turns),
        tokens=sum(turn.prompt_tokens + turn.output_tokens for turn in turns),
    )


def send_and_wait(
    conversation: Conversation, text: str, preset: Sequence[dict[str, Any]] = ()
) -> tuple[Turn, str, float]:
    """The turn, its reply, and the milliseconds from sending to the rendered reply."""
    with get_redis().pubsub() as pubsub:
        pubsub.subscribe(get_channel(conversation.customer_id))
        pubsub.get_message(timeout=1)
        started_at = time.perf_counter()
        turn = send_message(conversation=conversation, text=text, preset=preset)
        while not turn.finished:
            if time.perf_counter() - started_at > settings.TURN_SECONDS + 10:
                sys.exit("A turn did not end: its worker has died.")
            pubsub.get_message(timeout=1)
            turn.refresh_from_db()
        refresh_cards(turn.customer_id)
        reply = load_replies(turn.customer_id, [turn])[turn.id].text
        return turn, reply, (time.perf_counter() - started_at) * 1000


def _warm_up() -> None:
    """A worker's first turn connects, and its first search indexes the articles. Neither counts."""
    for greeting in ("Hello, how are you?", "Merhaba, nasılsınız?"):
        with create_case_customer(Case(messages=[greeting], tool=["none"])) as customer_id:
            conversation = start_conversation(customer_id)
            send_and_wait(conversation, greeting)
            for _ in range(4):
                send_and_wait(conversation, greeting, [{"tool": "search_help", "arguments": {}}])


def _wait_until(condition: Callable[[], bool], error_message: str) -> None:
    deadline = time.monotonic() + START_TIMEOUT
    while not condition():
        if time.monotonic() > deadline:
            sys.exit(error_message)
        time.sleep(0.2)
