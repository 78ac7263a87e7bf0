"""A seeded month in a small shop, to fill staff pages. The demo's own orders are left alone.

Turns are written as the agent worker would leave them. Clicks, decisions and payments go through
the real functions, and are then backdated.
"""

import random
from contextlib import contextmanager
from datetime import timedelta
from decimal import Decimal
from itertools import count

from anyascii import anyascii
from django.conf import settings
from django.contrib.auth.models import User
from django.utils import timezone

from assistant.cards.kinds import get_kind
from assistant.cards.propose import evaluate_proposal, issue_card
from assistant.models import Conversation, Message, Turn
from assistant.turns.hand_over import hand_back, request_hand_over
from audit.writer import Actor, Entry, write_entry
from bookstore.models import Customer, Mail, Order, Refund, Review
from bookstore.orders.selectors import load_customer_snapshot
from bookstore.orders.services.decisions import (
    approve_review,
    claim_review,
    decline_review,
    get_terms,
)
from bookstore.orders.services.payments import report_paid
from bookstore.orders.services.returns import accept_return, receive_return
from bookstore.outbox.shop_events import complete_events
from tests.support.actions import ADDRESS, as_staff, click_card

FIRST_NAMES = ["Ayşe", "Çağrı", "Elif", "Gökhan", "İpek", "Mert", "Özge", "Şule", "Tom", "Zeynep"]
LAST_NAMES = ["Arslan", "Doğan", "Güneş", "Kılıç"]
BOOKS = {
    "Kar": 260,
    "Puslu Kıtalar Atlası": 310,
    "Middlemarch": 420,
    "Huzur": 240,
    "The Name of the Rose": 385,
    "Gödel, Escher, Bach": 890,
}
BOXED_SETS = {"Yaşar Kemal: Bütün Romanları": 2350, "The Art of Computer Programming": 7200}
# Weight, message, tool, outcome, and the call's error.
QUESTIONS = [
    (30, "Where is my order?", "get_my_orders", "orders", ""),
    (14, "Siparişim ne zaman gelir?", "get_my_orders", "orders", ""),
    (10, "Has my refund been paid?", "check_refunds", "refunds", ""),
    (8, "Do you sell gift cards?", "search_help", "no_help", ""),
    (12, "Thanks!", "", "thanks", ""),
    (6, "hmm, what about the blue one", "get_my_orders", "orders", "bad_argument"),
    (2, "Cancel it, and the other one too", "preview_cancellation", "rate_limited", "rate_limited"),
    (1, "Kargom nerede?", "get_my_orders", "tool_failed", "timed_out"),
    (2, "Can you sort everything out for me?", "unknown_tool", "budget_spent", "unknown_tool"),
]
REQUESTS = {
    "cancellation": "Please cancel order {}.",
    "return": "I'd like to send back the book from order {}.",
    "address": "I have moved. Can {} go to my new address?",
}
# The timestamp columns of each table, for backdating.
TIMESTAMP_COLUMNS_QUERY = """
    SELECT table_name, array_agg(column_name::text) FROM information_schema.columns
    WHERE data_type = 'timestamp with time zone' AND table_name ~ '^(assistant|bookstore|audit)_'
        AND table_name <> 'audit_seal' AND column_name <> 'expires_at'
    GROUP BY table_name
"""


def fill_month(superuser_sql, users, days=30):
    """`users` is the fixture of that name. The last two days leave work open for support."""
    month = Month(superuser_sql, [users["support"], users["support2"]])
    for days_ago in range(days - 1, -1, -1):
        month.simulate_day(days_ago)
    Mail.objects.filter(customer__user__in=month.customers).update(status="sent", attempts=1)
    return month


class Month:
    def __init__(self, superuser_sql, agents):
        self.sql, self.agents = superuser_sql, agents
        self.random, self.numbers = random.Random(7), count(20001)
        self.customers = [self.create_customer(f, last) for f in FIRST_NAMES for last in LAST_NAMES]
        self.backdate_sql = ";".join(
            f"UPDATE {table} SET {column} = {column} - '{{by}}'::interval"
            f" WHERE {column} >= '{{since}}'"
            for table, columns in superuser_sql.execute(TIMESTAMP_COLUMNS_QUERY).fetchall()
            for column in columns
        )

    def create_customer(self, first, last):
        name = anyascii(f"{first}.{last}").lower()
        user = User.objects.create(
            username=name, email=f"{name}@example.com", first_name=first, last_name=last
        )
        Customer.objects.create(user=user, language="en" if first == "Tom" else "tr")
        return user

    @contextmanager
    def backdate_to(self, timestamp):
        """Backdate the rows that the block writes to `timestamp`."""
        since = timezone.now()
        yield
        by = max(since - timestamp, timedelta(seconds=30)).total_seconds()
        self.sql.execute(self.backdate_sql.format(by=f"{by} seconds", since=since))

    def simulate_day(self, days_ago):
        start = timezone.now() - timedelta(days=days_ago, hours=6)
        later = start + timedelta(minutes=self.random.randint(20, 300))
        visitors = self.random.sample(self.customers, 22)
        with self.backdate_to(start):
            for user in visitors[6 : 6 + self.random.randint(7, 16)]:
                self.ask_question(user)
            for user in visitors[: self.random.randint(1, 2)]:
                self.submit_request(user, "cancellation", BOOKS)
            self.submit_request(visitors[2], "cancellation", BOXED_SETS)
            if days_ago % 3 == 0:
                self.submit_request(visitors[3], "return", BOOKS)
            if days_ago % 5 == 1:
                self.submit_request(visitors[4], "address", BOOKS | BOXED_SETS)
            chat = self.hand_over(visitors[5]) if days_ago % 4 == 0 or days_ago == 1 else None
        if days_ago < 2:
            return
        with self.backdate_to(later):
            for review in Review.objects.filter(status="open", customer__user__in=visitors):
                self.decide_review(review)
            if chat:
                self.answer_chat(chat)
        with self.backdate_to(later + timedelta(hours=20)):
            for refund in Refund.objects.filter(status="due", customer__user__in=visitors):
                self.pay_refund(refund)

    def create_turn(self, user, text, outcome, calls, *, by_model=False, **fields):
        by_model = by_model or self.random.random() < 0.2
        seconds = self.random.uniform(2, 7) if by_model else self.random.uniform(0.05, 0.2)
        if by_model:
            tokens = self.random.randint(1100, 1500) * max(len(calls), 1)
            fields |= {"prompt_tokens": tokens, "output_tokens": 25, "model_rounds": len(calls)}
            fields["cost"] = Decimal(tokens + 25) * 12 / 1_000_000
        return Turn.objects.create(
            conversation=Conversation.objects.create(customer_id=user.pk),
            customer_id=user.pk,
            text=text,
            tier="model" if by_model else "router",
            outcomes=[outcome],
            calls=calls,
            finished_at=timezone.now() + timedelta(seconds=seconds),
            **{"status": "done", **fields},
        )

    def build_call(self, tool, error="", rows=1):
        size = 80 if error else 25 + rows * self.random.randint(45, 130)
        rows = 0 if error else rows
        return {"tool": tool, "error": error, "count": rows, "size": size, "ms": 12}

    def audit_call(self, turn, tool, **fields):
        actor = Actor("assistant", turn.customer_id)
        write_entry(Entry(actor, tool, customer_id=turn.customer_id, turn=turn.id, **fields))

    def ask_question(self, user):
        [(_, text, tool, code, error)] = self.random.choices(QUESTIONS, [q[0] for q in QUESTIONS])
        rows = 0 if code == "no_help" else self.random.randint(1, 4)
        calls = [self.build_call(tool, error, rows)] if tool else []
        if error == "bad_argument":
            calls.append(self.build_call(tool, rows=rows))
        outcome = {"code": code, "tool": tool, "seconds": 1500 * (code == "rate_limited")}
        if code == "orders":
            outcome["orders"] = [self.create_order(user, BOOKS, "shipped").number]
        over_budget = code == "budget_spent"
        by_model = error in ("bad_argument", "unknown_tool")
        status = "failed" if over_budget else "done"
        turn = self.create_turn(user, text, outcome, calls, by_model=by_model, status=status)
        for call in calls:
            decision = {"": "allowed", "timed_out": "error"}.get(call["error"], "denied")
            result = "" if call["error"] else code
            self.audit_call(turn, tool, decision=decision, reason=call["error"], result=result)
        if over_budget:
            self.audit_call(turn, "turn", decision="denied", reason=code, result="model_rounds")

    def create_order(self, user, books, status):
        title, price = self.random.choice(list(books.items()))
        number = str(next(self.numbers))
        order = Order.objects.create(
            number=number,
            customer_id=user.pk,
            status=status,
            currency="TRY",
            total=price,
            paid=price,
            placed_at=timezone.now(),
            delivered_at=timezone.now() if status == "delivered" else None,
            tracking="" if status == "processing" else f"KRG-77{number}",
            address=ADDRESS | {"name": user.get_full_name()},
        )
        order.lines.create(title=title, total=price)
        return order

    def submit_request(self, user, kind, books):
        order = self.create_order(user, books, "delivered" if kind == "return" else "processing")
        tool, numbers = get_kind(kind).tool, [order.number]
        outcome = {"code": "offered", "tool": tool, "orders": numbers}
        turn = self.create_turn(
            user, REQUESTS[kind].format(order.number), outcome, [self.build_call(tool)]
        )
        snapshot = load_customer_snapshot(user.pk, numbers)
        proposal = evaluate_proposal(kind, snapshot.orders[0], snapshot)
        card = issue_card(proposal, user.pk, turn.conversation_id, turn.id)
        audit_fields = {
            "order": order.number,
            "amount": card.amount,
            "currency": "TRY",
            "card": card.id,
        }
        reason = card.review_reason
        self.audit_call(
            turn, tool, arguments={"numbers": numbers}, result="card", reason=reason, **audit_fields
        )
        address = ADDRESS | {"name": user.get_full_name(), "street": "Bahariye Cd. 41"}
        click_card(
            user, card, address=address, copies={order.lines.get().pk: 1}, note="It came torn."
        )

    def decide_review(self, review):
        first, second = map(as_staff, self.random.sample(self.agents, 2))
        claim_review(review=review, actor=first)
        if self.random.random() < 0.2:
            reason = "The courier has already collected the parcel."
            return decline_review(
                review=review, reason=reason, note="Rang the warehouse.", actor=first
            )
        if review.kind == "return":
            accept_return(review=review, actor=first)
            receive_return(review=review, actor=first)
        amount = get_terms(review).amount
        if approve_review(review=review, amount=amount, actor=first) == "first_approval":
            approve_review(review=review, amount=amount, actor=second)

    def pay_refund(self, refund):
        request, agent = refund.events.get(), as_staff(self.random.choice(self.agents))
        report_paid(request=request, reference=f"EFT-{refund.pk:05}", actor=agent)
        complete_events(refund.order.events.all(), done_by=agent.user_id)

    def hand_over(self, user):
        text = "My parcel is marked as delivered, but nothing has come."
        turn = self.create_turn(user, text, {"code": "not_understood"}, [])
        request_hand_over(conversation=turn.conversation, actor=Actor("customer", user.pk))
        return turn.conversation

    def answer_chat(self, chat):
        agent = self.random.choice(self.agents)
        text = f"Sorry about that. {settings.SHOP_NAME} will send you another copy today."
        chat.messages.create(kind=Message.Kind.SUPPORT, author=agent, text=text)
        hand_back(conversation=chat, actor=as_staff(agent))
