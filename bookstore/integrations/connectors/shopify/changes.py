"""Holds, cancels and edits orders. None of these mutations takes an idempotency key.

Each is safe to send again instead, because it names the resulting state and not a difference.
"""

from collections.abc import Mapping

from bookstore.integrations.connectors.protocol import (
    JobPending,
    Operation,
    OutcomeUnknown,
    ShopRefused,
    Unsupported,
)
from bookstore.integrations.connectors.shopify import documents
from bookstore.integrations.connectors.shopify.client import (
    Node,
    ShopifyClient,
    build_refusal,
    parse_id,
)
from bookstore.integrations.connectors.shopify.orders import (
    get_open_fulfillment_orders,
    is_being_fulfilled,
    parse_address,
)
from bookstore.orders.address_comparison import is_same_country, normalize_text

STAFF_NOTE = "Requested by the customer through Bookstore Assistant."
# Shopify accepts a handle once for each app and fulfillment order.
HOLD = {"handle": "bookstore-assistant", "reason": "OTHER", "reasonNotes": STAFF_NOTE}


def hold_order(client: ShopifyClient, operation: Operation) -> None:
    order = operation.order.raw
    _require_stoppable(order)
    fulfillment_orders = get_open_fulfillment_orders(order)
    if not fulfillment_orders and not order["cancelledAt"]:
        raise Unsupported("The order has no open fulfillment order to hold.")
    for fulfillment_order in fulfillment_orders:
        if not _get_own_hold_ids(fulfillment_order):
            variables = {"id": fulfillment_order["id"], "hold": HOLD}
            errors = client.fetch_payload(documents.HOLD, variables)["userErrors"]
            if any(error["code"] != "DUPLICATE_FULFILLMENT_HOLD_HANDLE" for error in errors):
                raise build_refusal(errors)


def release_order(client: ShopifyClient, operation: Operation) -> None:
    for fulfillment_order in get_open_fulfillment_orders(operation.order.raw):
        if hold_ids := _get_own_hold_ids(fulfillment_order):
            client.mutate(documents.RELEASE, {"id": fulfillment_order["id"], "holdIds": hold_ids})


def cancel_order(client: ShopifyClient, operation: Operation) -> None:
    order = operation.order.raw
    if order["cancelledAt"]:
        return
    if operation.job_id:
        job = client.execute(documents.CANCELLATION, {"id": operation.job_id}).data["node"]
    else:
        _require_stoppable(order)
        job = client.mutate(documents.CANCEL, {"id": order["id"], "note": STAFF_NOTE})["jobResult"]
    if not job:
        raise OutcomeUnknown("Shopify has no job for the cancellation.")
    if job["status"] == "FAILED":
        raise build_refusal(job["errors"])
    if job["status"] != "SUCCEEDED":
        raise JobPending(job["id"])


def remove_copies(client: ShopifyClient, operation: Operation) -> None:
    order, lines = operation.order.raw, operation.order.update.lines
    quantities = dict(zip(operation.order.line_ids, (line.quantity for line in lines), strict=True))
    selections = [
        selection
        for selection in operation.lines
        if quantities.get(selection.external_id, 0) > selection.remaining_quantity
    ]
    if not selections:
        return
    _require_stoppable(order)
    # An edit has no effect until its commit, so a failure before that is like a failed read.
    edit = client.mutate(documents.BEGIN_EDIT, {"id": order["id"]}, is_write=False)[
        "calculatedOrder"
    ]
    client.complete_connections(edit)
    # A calculated line has the number of the line that it edits.
    edit_lines = {parse_id(line["id"]): line for line in edit["lineItems"]}
    items = {parse_id(item["id"]): item for item in order["lineItems"]}
    for line_id, count, remaining_quantity in selections:
        item, line = items[line_id], edit_lines.get(line_id)
        if (
            not line
            or (line["sku"] or "", line["quantity"]) != (item["sku"] or "", item["currentQuantity"])
            or line["editableQuantity"] < count
            or quantities[line_id] - count != remaining_quantity
        ):
            raise ShopRefused(f"Line item {line_id} has changed in Shopify, or has been fulfilled.")
        variables = {"id": edit["id"], "lineId": line["id"], "quantity": line["quantity"] - count}
        client.mutate(documents.SET_QUANTITY, variables, is_write=False)
    client.mutate(documents.COMMIT_EDIT, {"id": edit["id"], "note": STAFF_NOTE})


def change_address(client: ShopifyClient, operation: Operation) -> None:
    order, address = operation.order.raw, operation.address
    if not (current := parse_address(order["shippingAddress"])):
        raise Unsupported("The order has no shipping address in Shopify.")
    if not is_same_country(current["country"], address["country"]):
        raise Unsupported("Shopify does not recalculate tax and shipping for another country.")
    if all(address.get(name, "") == current[name] for name in current.keys() - {"country"}):
        return
    _require_stoppable(order)
    address_input = _build_address_input(order["shippingAddress"], address)
    client.mutate(documents.CHANGE_ADDRESS, {"id": order["id"], "address": address_input})


def _build_address_input(stored: Node, address: Mapping[str, str]) -> Node:
    """Shopify replaces the whole address, so the parts that the form lacks come from `stored`."""
    current = parse_address(stored)
    first_name, _space, last_name = address["name"].rpartition(" ")
    postcode = address.get("postcode", "")
    address_input = {
        "firstName": first_name,
        "lastName": last_name,
        "phone": stored["phone"],
        "address1": address["street"],
        "address2": "",
        "company": "",
        "city": address["city"],
        "zip": postcode,
        "countryCode": stored["countryCodeV2"],
    }
    if address["street"] == current["street"]:
        address_input |= {name: stored[name] for name in ("address1", "address2", "company")}
    if stored["provinceCode"]:
        city, _comma, province = address["city"].rpartition(",")
        province_names = {
            normalize_text(stored[name] or "") for name in ("province", "provinceCode")
        }
        if city and normalize_text(province) in province_names - {""}:
            address_input["city"] = city.strip()
        elif (address["city"], postcode) != (stored["city"], current["postcode"]):
            raise Unsupported("The new address may be in another state or province.")
        address_input["provinceCode"] = stored["provinceCode"]
    return address_input


def _get_own_hold_ids(fulfillment_order: Node) -> list[str]:
    holds = fulfillment_order["fulfillmentHolds"]
    return [hold["id"] for hold in holds if hold["heldByRequestingApp"]]


def _require_stoppable(order: Node) -> None:
    if is_being_fulfilled(order):
        raise Unsupported("The order is being fulfilled. Ask the warehouse to stop it.")
