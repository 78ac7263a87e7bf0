"""What may be refunded, computed from the true states of which the shop has sent a report."""

from collections import Counter
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from decimal import Decimal
from itertools import combinations

from tests.promises.simulation.shop import CENT, ZERO, ShopOrder, sum_amounts

# The documented defaults.
SELF_SERVICE_LIMIT = Decimal(1000)
FILE_MAX_AGE = timedelta(minutes=60)


@dataclass(frozen=True)
class Report:
    state: ShopOrder
    # The time that the receiver can attribute to it: `updated_at`, the export or the request.
    time: datetime
    exported_at: datetime
    # It has another e-mail address than the account, so the product must not apply it.
    is_refused: bool


class Oracle:
    def __init__(self, exporter):
        self.exporter = exporter
        self.reports = []
        self.account_email = ShopOrder.email
        self.returned_copies = Counter()
        # By refund id, the cancelled copies that `returned_copies` includes.
        self.cancelled_copies = {}
        # By title, the copies that an approved return or problem report refunded or replaced.
        self.compensated_copies = Counter()
        # When the shop reported each payout, by payment id.
        self.payout_times = {}
        # The payment ids that a reported refund total has included or visibly left out.
        self.accounted_ids = set()
        # Indexes in `ShopOrder.refunds` of the own refunds that no report could reveal.
        self.masked_indexes = set()
        # Undecidable: an old unpaid export, imported again with no stated time, equals a new
        # export after a reversal. The order needs review until the next current export.
        self.has_ambiguous_repeat = False

    def record_report(self, state, exported_at, received_at, requests):
        apparent_time = received_at if self.exporter.layout == "api" else exported_at
        time = state.updated_at if self.exporter.has_updated_at else apparent_time
        is_refused = state.email != self.account_email
        previous = self.newest_applied_state if self.reports else state
        if not is_refused and state.version >= previous.version:
            self.mask_own_refunds(previous, state, requests)
            self.accounted_ids.update(
                key
                for key, payout in state.payouts.items()
                if payout.is_recorded or self.payout_times.get(key, time) < time
            )
        self.reports.append(Report(state, time, exported_at, is_refused))

    def mask_own_refunds(self, previous, state, requests):
        """Undecidable: the refund total rises by exactly the sum of some requested refunds.

        If no earlier total has accounted for those, then the shop's own refund of that sum gives
        the same reports as recording them does, which is the normal case.
        """
        increase = state.recorded_refund_total - previous.recorded_refund_total
        amounts = {x.payment_id: x.amount for x in requests}
        candidates = [key for key in amounts if key not in self.accounted_ids]
        for size in range(1, len(candidates) + 1):
            for group in combinations(candidates, size):
                if sum(map(amounts.get, group)) == increase:
                    indexes = range(len(previous.refunds), len(state.refunds))
                    self.masked_indexes.update(
                        i for i in indexes if not state.refunds[i].payment_id
                    )
                    self.accounted_ids.update(group)
                    return

    def drop_masked_refunds(self, state):
        refunds = enumerate(state.refunds)
        visible = (x for index, x in refunds if index not in self.masked_indexes)
        return replace(state, refunds=tuple(visible))

    @property
    def newest_report(self):
        return max(self.reports, key=lambda report: (report.state.version, report.time))

    @property
    def newest_applied_state(self):
        states = (report.state for report in self.reports if not report.is_refused)
        return max(states, key=lambda state: state.version)

    @property
    def refund_evidence(self):
        """The reported state whose own refunds the product must account for.

        Undecidable: a refused report may describe another customer's order. It counts only until
        one that looks newer confirms the account's address.
        """
        is_disputed = max(self.reports, key=lambda report: report.time).is_refused
        state = self.newest_report.state if is_disputed else self.newest_applied_state
        return self.drop_masked_refunds(state)

    @property
    def credible_states(self):
        """The newest reported state, and any older one that cannot be recognized as older.

        Undecidable: an API request without `updated_at` that arrives late looks like a new one.
        """
        newest = self.newest_report
        return [report.state for report in self.reports if report.time >= newest.time]

    def get_reported_payment(self, state):
        """Return what was truly paid in `state`.

        Undecidable: WooCommerce exports a date paid and no amount. If the total was raised before
        any report of that payment arrived, the first such total is the only evidence.
        """
        if not (self.exporter.is_woocommerce and state.paid):
            return state.paid
        applied = (report.state for report in self.reports if not report.is_refused)
        first = next((x for x in applied if x.paid_at == state.paid_at), state)
        return max(state.paid, first.total)

    def check_requests(self, truth, open_requests):
        """Paying all of `open_requests` must not take the order's refunds over its payment."""
        requested = sum_amounts(x for x in open_requests if x.payment_id not in truth.payouts)
        if not requested:
            return
        paid = max(map(self.get_reported_payment, self.credible_states))
        paid_out = sum_amounts(truth.payouts.values())
        own = self.refund_evidence.own_refund_total
        assert requested + paid_out + own <= paid, (
            f"Refunds exceed the payment: {requested=}, {paid_out=}, {own=}, {paid=}"
        )

    def check_paid_refunds(self, truth, shown_as_paid):
        moved = sum_amounts(truth.refunds)
        assert shown_as_paid <= moved, f"No money moved for a refund: {shown_as_paid=}, {moved=}"

    def check_return(self, copies, amount):
        """An approved return of `copies`, by title, refunds at most what was paid for them."""
        limit = max(self.price_copies(state, copies) for state in self.credible_states)
        assert amount <= limit + get_rounding_tolerance(copies), (
            f"A return exceeds the price of its copies: {copies=}, {amount=}, {limit=}"
        )
        self.returned_copies.update(copies)

    def check_item_cancellation(self, copies, amount, refund_id):
        self.check_return(copies, amount)
        self.cancelled_copies[refund_id] = copies

    def release_cancelled_copies(self, withdrawn_refunds):
        """A cancelled copy whose refund was withdrawn is unrefunded, and may be returned."""
        for refund in withdrawn_refunds:
            self.returned_copies.subtract(self.cancelled_copies.pop(refund.id, {}))

    def check_compensation(self, copies):
        """No copy is refunded or replaced twice."""
        self.compensated_copies.update(copies)
        for title in copies:
            lines = filter(None, (report.state.find_line(title) for report in self.reports))
            count, quantity = self.compensated_copies[title], max(x.quantity for x in lines)
            assert count <= quantity, (
                f"A copy is compensated twice: {title=}, {count=}, {quantity=}"
            )

    def price_copies(self, state, copies):
        """Return what was paid for those of `copies` that nobody has refunded yet."""
        price, newest = ZERO, self.refund_evidence
        for title, count in copies.items():
            if line := state.find_line(title):
                refunded = self.returned_copies[title] + newest.count_refunded_copies(title)
                copy_count = max(min(count, line.quantity - refunded), 0)
                price += state.get_copy_price(line) * copy_count
        return price * min(self.get_reported_payment(state) / state.total, 1)

    def is_fresh(self, now):
        exported_at = max(report.exported_at for report in self.reports)
        return self.exporter.layout == "api" or now - exported_at <= FILE_MAX_AGE

    def is_clean(self):
        """Whether complete reports show a card payment in full, with no edit or own refund."""
        states = [report.state for report in self.reports]
        newest = self.newest_report.state
        required = {"payment", "refunds"} if self.exporter.is_platform else {"payment"}
        return (
            not required & self.exporter.omitted
            and not self.has_ambiguous_repeat
            and newest.method == "card"
            and newest.paid == newest.total
            and all(state.version == newest.version for state in self.credible_states)
            and len({(x.lines, x.total, x.email) for x in states}) == 1
            and len({x.paid_at for x in states} - {None}) == 1
            and not any(x.is_reversed or x.is_marked_refunded or x.refunds for x in states)
        )

    def check_cancellation(self, now, outcome, amount):
        """Check the first request on an order. Return whether the order was clean."""
        state = self.newest_report.state
        if outcome == "cancelled":
            assert self.is_fresh(now), "A cancellation was self-service on a stale file."
            assert amount or not all(x.balance > 0 for x in self.credible_states), (
                f"A paid order was cancelled with a refund of 0: {state.balance=}"
            )
        is_eligible = state.status == "processing" and state.total <= SELF_SERVICE_LIMIT
        if not (is_eligible and self.is_clean() and self.is_fresh(now)):
            return False
        assert (outcome, amount) == ("cancelled", state.paid), (
            f"A clean order is not self-service: {outcome=}, {amount=}, {state.paid=}"
        )
        return True

    def check_return_terms(self, copies, amount, warnings):
        """A clean order's return is priced exactly. Return whether the order was clean."""
        state = self.newest_report.state
        has_prices = "breakdown" not in self.exporter.omitted or not self.exporter.is_platform
        if self.exporter.layout == "advanced_order_export" and state.tax:
            # Undecidable: it does not say how the order's tax divides among lines and shipping.
            has_prices &= len(state.lines) == 1 and not state.shipping
        has_unexplained_discount = self.exporter.has_order_level_discount and state.discount
        if not (self.is_clean() and has_prices) or has_unexplained_discount:
            return False
        expected = self.price_copies(state, copies)
        assert not warnings and abs(amount - expected) <= get_rounding_tolerance(copies), (
            f"A clean return is mispriced: {amount=}, {expected=}, {warnings=}"
        )
        return True


def get_rounding_tolerance(copies):
    """A copy's share of a discount and of a tax can each be rounded either way."""
    return 2 * CENT * sum(copies.values())
