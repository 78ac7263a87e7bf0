"""Builds the bodies of the writes whose obvious form would lose money. No I/O here."""

from collections.abc import Mapping
from decimal import Decimal

from bookstore.core.action_kinds import ActionKind
from bookstore.integrations.connectors.protocol import Operation, Unsupported
from bookstore.integrations.connectors.woocommerce.client import Row
from bookstore.integrations.connectors.woocommerce.orders import format_address, get_destination
from bookstore.orders.address_comparison import is_same_country, normalize_text, split_words
from bookstore.orders.pricing import allocate_amount


def build_removal(operation: Operation) -> Row:
    """A refund of zero that names the copies, as WooCommerce's own order screen records them.

    Editing the line instead would lower `total`. WooCommerce would then refuse a refund larger
    than the rest of the order, and would close the order after an equal one.
    """
    _require_remainder(operation)
    quantities = {str(item["id"]): item["quantity"] for item in operation.order.raw["line_items"]}
    for line in operation.lines:
        if quantities[line.external_id] - line.quantity < line.remaining_quantity:
            raise Unsupported(f"The shop has already lowered line {line.external_id}'s quantity.")
    return {
        "amount": "0",
        "reason": f"Cancelled by the customer. Reference {operation.key}",
        "api_refund": False,
        "api_restock": True,
        "line_items": [
            {"id": int(line.external_id), "quantity": line.quantity, "refund_total": 0}
            for line in operation.lines
        ],
    }


def build_refund(operation: Operation) -> Row:
    """The key goes in `reason`, since `meta_data` is saved only after the gateway has paid."""
    if operation.refund_kind == ActionKind.ITEM_CANCELLATION:
        _require_remainder(operation)
    return {
        "amount": f"{operation.amount:.2f}",
        "reason": f"Payment {operation.key}",
        "api_refund": True,
        "api_restock": False,
        "line_items": _allocate_to_lines(operation),
    }


def _require_remainder(operation: Operation) -> None:
    """Once nothing is left to refund, WooCommerce closes the order, and the rest never ships."""
    order = operation.order
    refunded = sum(refund.amount for refund in order.refunds)
    if order.update.status == "processing" and order.update.total <= refunded + operation.amount:
        raise Unsupported("WooCommerce would close the whole order as refunded.")


def _allocate_to_lines(operation: Operation) -> list[Row]:
    """Attribute the amount to lines and tax rates, for the shop's reports. It moves no money."""
    items = {str(item["id"]): item for item in operation.order.raw["line_items"]}
    selected = [(items[line.external_id], line.quantity) for line in operation.lines]
    values = [
        (Decimal(item["total"]) + Decimal(item["total_tax"] or 0)) * count / item["quantity"]
        for item, count in selected
    ]
    if not any(values):
        return []
    # Any excess over the copies' value is shipping, and stays unattributed.
    shares = allocate_amount(min(operation.amount, round(sum(values, Decimal(0)), 2)), values)
    rows = []
    for (item, count), share in zip(selected, shares, strict=True):
        weights = [Decimal(item["total"]), *(Decimal(tax["total"] or 0) for tax in item["taxes"])]
        net, *taxes = allocate_amount(share, weights)
        rows.append(
            {
                "id": item["id"],
                # Cancelled copies were counted when they were removed.
                "quantity": 0 if operation.refund_kind == ActionKind.ITEM_CANCELLATION else count,
                "refund_total": float(net),
                "refund_tax": [
                    {"id": tax["id"], "refund_total": float(amount)}
                    for tax, amount in zip(item["taxes"], taxes, strict=True)
                ],
            }
        )
    return rows


def build_address(operation: Operation, states: Mapping[str, str]) -> Row:
    """`states` has the names of the country's states by code."""
    address, current = operation.address, get_destination(operation.order.raw)
    if not is_same_country(address["country"], current["country"]):
        raise Unsupported("For another country, WooCommerce would recalculate the order's total.")
    city, state = current["city"], current["state"]
    known_cities = {normalize_text(city), normalize_text(format_address(current, states)["city"])}
    if normalize_text(address["city"]) not in known_cities:
        city, state = _split_city(address["city"], states)
        if current["state"] and not state:
            raise Unsupported("The new address names no province or state that the shop lists.")
    *given_names, family_name = address["name"].split()
    return {
        "first_name": " ".join(given_names) or family_name,
        "last_name": family_name if given_names else "",
        # It belongs to the old address, and the form has no such field.
        "company": "",
        "address_1": address["street"],
        "address_2": "",
        "city": city,
        "state": state,
        "postcode": address.get("postcode", ""),
        "country": current["country"],
    }


def _split_city(text: str, states: Mapping[str, str]) -> tuple[str, str]:
    """Return the city, and the code of the state whose name or code ends `text`, or ""."""
    words = split_words(text)
    matches = [
        (len(suffix), code)
        for code, name in states.items()
        for suffix in (split_words(name), split_words(code))
        if suffix and words[-len(suffix) :] == suffix
    ]
    if not matches:
        return text, ""
    # The longest, since "West Virginia" also ends in "Virginia".
    word_count, code = max(matches)
    city, _comma, last_part = text.replace("/", ",").rpartition(",")
    is_separate = city.strip() and len(split_words(last_part)) == word_count
    return text[: len(city)].strip() if is_separate else text, code
