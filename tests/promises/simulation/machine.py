"""One history: the shop, a customer and an agent act on one order, in a rolled-back transaction."""

import sys
from contextlib import ExitStack
from dataclasses import replace
from datetime import timedelta
from random import Random

from django.db import transaction
from hypothesis import note
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule

from tests.promises.simulation import shop, shop_events
from tests.promises.simulation.driver import Driver, Refusal
from tests.promises.simulation.oracle import Oracle

SEEDS = st.binary(min_size=8, max_size=8)


class RefundMachine(RuleBasedStateMachine):
    def __init__(self, agent, clock, counts):
        super().__init__()
        self.driver, self.clock, self.counts = Driver(agent), clock, counts
        # A rollback discards the on-commit callbacks too, so no mail or task is sent.
        self.cleanup = ExitStack()
        self.cleanup.enter_context(transaction.atomic())
        # Reports as (state, export time).
        self.delayed_reports, self.sent_reports = [], []
        # Requests that the shop has paid without reporting it.
        self.unreported_payouts = []
        self.counted_rows = set()
        self.has_item_request = False

    def teardown(self):
        transaction.set_rollback(True)
        self.cleanup.close()
        # A failed history is not counted, so that its replay gets the same salt.
        self.counts["histories"] += sys.exception() is None

    def choose(self, options):
        return self.random.choice(options)

    def choose_weighted(self, weights):
        return self.choose([name for name, weight in weights.items() for _ in range(weight)])

    def count(self, name, details=""):
        self.counts[name] += 1
        note(f"# {name} {details}")

    # Hypothesis's own draws favour the first option and repeat earlier ones: with them, most
    # histories alternate a payment and its reversal. So it draws only a seed for each step.
    @initialize(seed=SEEDS)
    def place_order(self, seed):
        # The salt keeps Hypothesis's variations of a history from sharing its first steps.
        self.random = Random(f"{self.counts['histories']}/{seed}")
        self.shop_activity = self.choose((1, 3, 8))
        self.exporter = shop_events.draw_exporter(self.choose)
        self.oracle = Oracle(self.exporter)
        self.truth = shop_events.draw_order(self.choose, self.clock.advance())
        note(f"# {self.truth}")
        self.count(f"layout: {self.exporter.layout}", self.exporter)
        self.counts.update(f"omitted: {group}" for group in self.exporter.omitted)
        self.send_current_report()

    # One rule with weights, because Hypothesis disables a random subset of the rules in each
    # history, and then few histories get from a request to a payment and a conflict.
    @rule(seed=SEEDS)
    def run_action(self, seed):
        self.random.seed(self.random.randbytes(8) + seed)
        find_rows = self.driver.find_rows
        (order,) = find_rows("order")
        undecided = find_rows("review", "open", "received")
        is_file = self.exporter.layout != "api"
        has_arrived = order.status == "delivered" or (order.status == "shipped" and is_file)
        can_return = has_arrived and find_rows("returnable_line")
        weights = {
            self.change_order: self.shop_activity + 6 * (self.truth.status == "pending"),
            self.send_current_report: 2 * (self.sent_reports[-1][0] is not self.truth),
            self.send_delayed_report: 3 * bool(self.delayed_reports),
            self.repeat_report: len(self.sent_reports) > 1,
            self.expire_file: 2 * (is_file and order.status == "processing"),
            self.cancel_order: 8 * (order.status == "processing"),
            self.cancel_copy: 5 * (order.status == "processing"),
            self.acknowledge_removal: 8 * bool(find_rows("removal", "open")),
            self.request_return: (1 if undecided else 8) * bool(can_return),
            self.report_problem: (1 if undecided else 4) * has_arrived,
            self.withdraw_review: bool(find_rows("review", "open")),
            self.decide_review: 10 * bool(undecided),
            self.pay_request: 8 * bool(self.list_payable_requests()),
            self.fail_request: 2 * bool(self.list_payable_requests()),
            self.report_payouts: 2 * bool(self.unreported_payouts),
            self.retry_refund: 6 * bool(find_rows("refund", "failed")),
            self.resolve_conflicts: 6 * bool(find_rows("conflict", "")),
        }
        self.clock.advance()
        self.choose_weighted(weights)()
        self.driver.refresh_rows()
        self.oracle.release_cancelled_copies(find_rows("refund", "withdrawn"))
        for row in set(self.driver.rows) - self.counted_rows:
            if row.table in ("refund", "conflict"):
                self.count(f"{row.table}: {row.kind} {row.status or 'open'}", row.amount)
        self.counted_rows.update(self.driver.rows)

    @invariant()
    def check_refunds(self):
        self.oracle.check_requests(self.truth, self.driver.find_rows("request", "open"))
        shown_as_paid = shop.sum_amounts(self.driver.find_rows("refund", "paid"))
        self.oracle.check_paid_refunds(self.truth, shown_as_paid)

    # The shop.

    def change_order(self):
        events = shop_events.list_events(self.truth, self.exporter, self.choose, self.clock.now)
        if events:
            name = self.choose_weighted({name: weight for name, (weight, _) in events.items()})
            changes = events[name][1]()
            self.count(f"shop: {name}", changes)
            self.apply_changes(changes)

    def apply_changes(self, changes):
        version, now = self.truth.version + 1, self.clock.advance()
        self.truth = replace(self.truth, version=version, updated_at=now, **changes)
        match self.choose(("sent", "sent", "sent", "sent", "delayed", "lost")):
            case "sent":
                self.send_current_report()
            case "delayed":
                self.delayed_reports.append((self.truth, now))
            case "lost":
                self.count("report: lost")

    def send_current_report(self):
        self.send_report("current", self.truth, self.clock.advance())

    def send_delayed_report(self):
        self.send_report("late", *self.delayed_reports.pop())

    def repeat_report(self):
        self.send_report("repeated", *self.choose(self.sent_reports))

    def send_report(self, kind, state, exported_at):
        self.count(f"report: {kind}", f"version {state.version}")
        requests = self.driver.find_rows("request")
        masked_count = len(self.oracle.masked_indexes)
        self.oracle.record_report(state, exported_at, self.clock.advance(), requests)
        if len(self.oracle.masked_indexes) > masked_count:
            self.count("undecidable: an own refund equals a requested one")
        self.sent_reports.append((state, exported_at))
        payload = self.exporter.export_order(state)
        if self.exporter.layout == "api":
            self.driver.put_order(state.number, payload)
        else:
            self.driver.import_file(payload, None if kind == "repeated" else exported_at)
            if kind == "current":
                self.oracle.has_ambiguous_repeat = False
            elif kind == "repeated" and state.paid < self.oracle.newest_report.state.paid:
                self.oracle.has_ambiguous_repeat = True
        if len(self.sent_reports) == 1:
            self.driver.refresh_rows()

    def expire_file(self):
        self.count("clock: two hours pass")
        self.clock.advance(timedelta(hours=2))

    def list_payable_requests(self):
        requests = self.driver.find_rows("request", "open")
        return [row for row in requests if row.payment_id not in self.truth.payouts]

    def pay_request(self):
        request = self.choose(self.list_payable_requests())
        is_recorded = self.choose((True, False))
        self.count(f"shop: pay {'inside' if is_recorded else 'outside'} its books", request.amount)
        self.unreported_payouts.append(request)
        if self.choose((True, True, False)):
            self.report_payouts()
        details = {"payment_id": request.payment_id, "is_recorded": is_recorded}
        self.apply_changes(shop.add_refund(self.truth, request.amount, **details))

    def report_payouts(self):
        while self.unreported_payouts:
            self.count("shop: report a refund paid")
            request = self.unreported_payouts.pop()
            self.oracle.payout_times[request.payment_id] = self.clock.now
            self.driver.report_paid(request)

    def fail_request(self):
        self.count("shop: report a refund failed")
        self.driver.report_failed(self.choose(self.list_payable_requests()))

    # The customer.

    def cancel_order(self):
        outcome, amount, reason = self.driver.cancel_order()
        self.count(f"cancellation: {outcome} {reason}".strip(), amount)
        # After a cancelled copy, the amount is less than the payment that the oracle expects.
        if self.has_item_request:
            return
        if self.oracle.check_cancellation(self.clock.now, outcome, amount):
            self.count(f"clean cancellation: {self.exporter.layout}")

    def cancel_copy(self):
        try:
            outcome, amount, copies = self.driver.cancel_copy(self.choose)
        except Refusal as refusal:
            self.count(f"item cancellation: refused {refusal.code}")
            return
        self.count(f"item cancellation: {outcome}", f"{amount} {copies}")
        self.has_item_request = True
        if outcome == "items_cancelled":
            assert self.oracle.is_fresh(self.clock.now), "Self-service on a stale file."
            self.driver.refresh_rows()
            refund_id = self.driver.find_rows("refund")[-1].id if amount else None
            self.oracle.check_item_cancellation(copies, amount, refund_id)

    def acknowledge_removal(self):
        self.count("agent: acknowledge a removal")
        self.driver.acknowledge_removal(self.choose(self.driver.find_rows("removal", "open")))

    def request_return(self):
        try:
            self.count(f"return: {self.driver.request_return(self.choose)}")
        except Refusal as refusal:
            self.count(f"return: refused {refusal.code}")

    def report_problem(self):
        try:
            self.count(f"problem: {self.driver.report_problem(self.choose)}")
        except Refusal as refusal:
            self.count(f"problem: refused {refusal.code}")

    def withdraw_review(self):
        self.count("customer: withdraw")
        self.driver.withdraw_review(self.choose(self.driver.find_rows("review", "open")))

    # The agent.

    def decide_review(self):
        """Receive the books of a return. Then approve only if the page shows no warning."""
        review = self.choose(self.driver.find_rows("review", "open", "received"))
        if (review.kind, review.status) == ("return", "open"):
            self.count("agent: receive")
            self.driver.receive_return(review)
            if self.choose((False, False, True)):
                return
        amount, copies, warnings = self.driver.get_terms(review)
        self.counts.update(f"warning: {warning}" for warning in warnings)
        is_priced = copies and not self.has_item_request
        if is_priced and self.oracle.check_return_terms(copies, amount, warnings):
            self.count(f"clean return: {self.exporter.layout}")
        if warnings or not amount or self.choose(range(10)) == 9:
            self.count("agent: decline", warnings)
            self.driver.decline_review(review)
            return
        self.count(f"agent: approve {review.kind}", f"{amount} {copies}")
        resolution, shipping = "", 0
        if resolutions := self.driver.get_resolutions(review):
            resolution = self.choose(list(resolutions))
            amount, shipping = resolutions[resolution].amount, resolutions[resolution].shipping
            self.count(f"remedy: {resolution}", amount)
        assert self.driver.approve_review(review, amount, resolution) == "approved"
        if copies:
            self.oracle.check_compensation(copies)
            self.oracle.check_return(
                copies, 0 if resolution == "replacement" else amount - shipping
            )

    def retry_refund(self):
        self.count("agent: retry")
        self.driver.retry_refund(self.choose(self.driver.find_rows("refund", "failed")))

    def resolve_conflicts(self):
        """The agent looks the order up in the shop, so first the product gets the truth too."""
        self.report_payouts()
        if self.oracle.account_email != self.truth.email:
            self.count("agent: correct the e-mail address")
            self.driver.set_account_email(self.truth.email)
            self.oracle.account_email = self.truth.email
        last_report = self.oracle.reports[-1]
        if last_report.is_refused or last_report.state is not self.truth:
            self.send_current_report()
        standing = self.driver.get_standing()
        if standing.conflicts:
            resolution = self.get_true_resolution(standing)
            self.count(f"agent: resolve {resolution}")
            self.driver.resolve_conflicts(standing, resolution)

    def get_true_resolution(self, standing):
        truth, driver = self.truth, self.driver
        recorded = {key for key, refund in truth.payouts.items() if refund.is_recorded}
        if "included" in standing.choices and all(
            driver.get_payment_ids(refund) & recorded for refund in standing.includable
        ):
            return "included"
        if not standing.held:
            return "noted"
        titles = [title for x in standing.held for title in driver.get_returned_titles(x)]
        is_owed = standing.payable <= truth.balance and not (
            standing.shipped or any(map(truth.count_refunded_copies, titles))
        )
        return "pay" if is_owed and "pay" in standing.choices else "withdraw"
