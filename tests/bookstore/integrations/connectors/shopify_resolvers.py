"""The fake Shopify's root fields. Methods and parameters have the names in the schema."""

import json
import re
from bisect import bisect_right
from datetime import UTC, datetime, timedelta
from decimal import Decimal

import graphql
from graphql import GraphQLError

from tests.bookstore.integrations.connectors.shopify_records import (
    MAX_PAGE_SIZE,
    build_address,
    build_connection,
    create_id,
    format_time,
    get_amount,
)

KEY_LIFETIME_SECONDS = 24 * 60 * 60


def build_payload(message=None, code=None, **fields):
    errors = [{"message": message, "code": code}] if message else []
    return fields | {"userErrors": errors, "orderCancelUserErrors": errors}


class Resolvers:
    def __init__(self, store):
        self.store = store

    def shop(self, info):
        return {
            "myshopifyDomain": self.store.domain,
            "currencyCode": "TRY",
            "customerAccountsV2": {"customerAccountsVersion": self.store.accounts_version},
        }

    def order(self, info, id):
        order = self._get_visible_orders([id]).get(id)
        return order and order.build_node()

    def _get_visible_orders(self, ids):
        """Without `read_all_orders`, an order older than 60 days is omitted with no error."""
        since = format_time(datetime.now(UTC) - timedelta(days=60))
        since = "" if "read_all_orders" in self.store.scopes else since
        orders = filter(None, map(self.store.orders.get, ids))
        return {order.id: order for order in orders if order.fields["processedAt"] >= since}

    def ordersCount(self, info, limit):
        count = len(self._get_visible_orders(self.store.orders))
        return {"count": min(count, limit or count)}

    def orders(self, info, **arguments):
        orders = self._get_visible_orders(self.store.orders)
        positions = [(order.fields["updatedAt"], id) for id, order in orders.items()]
        return self._build_page(positions, lambda id: self.order(info, id), **arguments)

    def product(self, info, id):
        return self.store.products.get(id)

    def products(self, info, **arguments):
        positions = [(each["updatedAt"], each["id"]) for each in self.store.products.values()]
        return self._build_page(positions, self.store.products.get, **arguments)

    def _build_page(self, positions, get_node, first, after=None, query=None, **arguments):
        since = re.fullmatch(r"updated_at:>='(.{20})'", query)[1] if query else ""
        positions = sorted(position for position in positions if position[0] >= since)
        *last_position, offset = json.loads(after) if after else ("", "", 0)
        if first > MAX_PAGE_SIZE or offset >= self.store.pagination_limit:
            raise GraphQLError("The page size or the pagination limit is exceeded.")
        start = bisect_right(positions, tuple(last_position))
        page = positions[start : start + first]
        cursor = json.dumps([*page[-1], offset + len(page)]) if page else None
        page_info = {"hasNextPage": start + first < len(positions), "endCursor": cursor}
        return {"nodes": [get_node(id) for _time, id in page], "pageInfo": page_info}

    def node(self, info, id):
        records = self.store.products | self.store.jobs | self.store.edits
        for order in self.store.orders.values():
            records |= {each["id"]: each for each in order.refunds + order.fulfillments}
        record = records.get(id) or self.order(info, id)
        return record and record | {"__typename": id.split("/")[3]}

    def webhookSubscriptions(self, info, first, uri, **arguments):
        nodes = [each for each in self.store.subscriptions if each["uri"] == uri]
        return build_connection(nodes)(info, first)

    def webhookSubscriptionCreate(self, info, topic, webhookSubscription):
        subscription = webhookSubscription | {"topic": topic}
        if topic.startswith("FULFILLMENTS_") and "read_fulfillments" not in self.store.scopes:
            return build_payload(
                "You cannot create a webhook subscription with the specified topic"
            )
        if subscription in self.store.subscriptions:
            return build_payload("Address for this topic has already been taken")
        self.store.subscriptions.append(subscription)
        return build_payload()

    def _find_fulfillment_order(self, id):
        orders = self.store.orders.values()
        return next((o, each) for o in orders for each in o.fulfillment_orders if each["id"] == id)

    def fulfillmentOrderHold(self, info, id, fulfillmentHold):
        order, record = self._find_fulfillment_order(id)
        handles = [
            hold["handle"] for hold in record["fulfillmentHolds"] if hold["heldByRequestingApp"]
        ]
        if fulfillmentHold["handle"] in handles:
            return build_payload("The handle is in use.", "DUPLICATE_FULFILLMENT_HOLD_HANDLE")
        if record["status"] in ("CLOSED", "CANCELLED"):
            return build_payload("The fulfillment order cannot be held.")
        order.add_hold(record, fulfillmentHold["handle"], is_ours=True)
        return build_payload()

    def fulfillmentOrderReleaseHold(self, info, id, holdIds=None):
        _order, record = self._find_fulfillment_order(id)
        if record["status"] != "ON_HOLD":
            return build_payload("The fulfillment order is not on hold.")
        holds = [
            hold for hold in record["fulfillmentHolds"] if holdIds and hold["id"] not in holdIds
        ]
        record.update(fulfillmentHolds=holds, status="ON_HOLD" if holds else "OPEN")
        return build_payload()

    def orderCancel(self, info, orderId, **arguments):
        order = self.store.orders[orderId]
        if order.fields["cancelledAt"]:
            return build_payload("Cannot cancel an order that has already been canceled")
        job = {"id": create_id("OrderCancelJobResult"), "status": "STARTED", "errors": []}
        self.store.jobs[job["id"]] = job | {"record": order, "pays": "refundMethod" in arguments}
        return build_payload(jobResult=job)

    def orderEditBegin(self, info, id):
        order = self.store.orders[id]
        if order.fields["cancelledAt"]:
            return build_payload("The order cannot be edited.")
        lines = [
            {
                "id": line["id"].replace("LineItem", "CalculatedLineItem"),
                "sku": line["sku"],
                "quantity": line["currentQuantity"],
                "editableQuantity": order.count_unfulfilled(line),
                "record": line,
            }
            for line in order.lines
        ]
        edit = {"id": create_id("CalculatedOrder"), "record": order, "lines": lines}
        self.store.edits[edit["id"]] = edit = edit | {"lineItems": build_connection(lines)}
        return build_payload(calculatedOrder=edit)

    def orderEditSetQuantity(self, info, id, lineItemId, quantity, restock):
        line = next(each for each in self.store.edits[id]["lines"] if each["id"] == lineItemId)
        line["removed"] = line["quantity"] - quantity
        return build_payload()

    def orderEditCommit(self, info, id, **arguments):
        edit = self.store.edits.pop(id)
        copies = [(line["record"], line["removed"]) for line in edit["lines"] if "removed" in line]
        if any(count > edit["record"].count_unfulfilled(line) for line, count in copies):
            return build_payload("Fulfilled line items cannot be edited.")
        edit["record"].add_refund(copies=copies)
        return build_payload()

    def orderUpdate(self, info, input):
        order = self.store.orders[input["id"]]
        order.fields["shippingAddress"] = build_address(**input["shippingAddress"])
        order.mark_updated()
        return build_payload()

    def refundCreate(self, info, input):
        directive = info.schema.get_directive("idempotent")
        values = graphql.get_directive_values(directive, info.field_nodes[0], info.variable_values)
        if not values:
            raise GraphQLError("The @idempotent directive is required for this mutation.")
        now, results = self.store.get_time(), self.store.results_by_key
        stored_at, stored_input, payload = results.get(values["key"], (0, None, None))
        if now - stored_at > KEY_LIFETIME_SECONDS:
            payload = self._create_refund(**input)
            results[values["key"]] = now, input, payload
        elif stored_input != input:
            return build_payload("The idempotency key was used with different parameters.")
        return payload

    def _create_refund(self, orderId, currency=None, transactions=(), refundLineItems=(), **fields):
        order = self.store.orders[orderId]
        if currency != order.fields["presentmentCurrencyCode"]:
            return build_payload("The currency must be the presentment currency.")
        records = {each["id"]: each for each in order.transactions + order.lines}
        payments = [(records[each["parentId"]], Decimal(each["amount"])) for each in transactions]
        copies = [(records[each["lineItemId"]], each["quantity"]) for each in refundLineItems]
        for parent, amount in payments:
            refunded = sum(
                get_amount(each)
                for each in order.transactions
                if each["parentTransaction"] is parent and each["status"] != "FAILURE"
            )
            if parent["kind"] not in ("SALE", "CAPTURE") or amount + refunded > get_amount(parent):
                return build_payload("The refund is greater than the net payment received.")
        if any(count > line["currentQuantity"] for line, count in copies):
            return build_payload("Cannot refund more items than were purchased.")
        if order.refund_status is None:
            return build_payload("The gateway declined the refund.")
        return build_payload(
            refund=order.add_refund(payments, copies, fields["note"], "NO_RESTOCK")
        )
