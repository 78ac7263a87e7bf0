"""Serializes a `ShopOrder` as each platform does: an API body or the rows of a CSV file."""

import csv
import io
from dataclasses import dataclass
from decimal import ROUND_DOWN

from tests.promises.simulation.shop import CENT, SHIPPED_STATUSES, ZERO

WOOCOMMERCE_LAYOUTS = ("webtoffee_packed", "webtoffee_rows", "advanced_order_export")
LAYOUTS = ("api", "own", "shopify", *WOOCOMMERCE_LAYOUTS)
# Each layout's optional columns, by the evidence that they give.
OPTIONAL_COLUMNS = {
    "payment": {"paid", "Financial Status", "paid_date", "Paid Date"},
    "refunds": {"Refunded Amount", "refund_items", "Order Refund Amount"}
    | {"item_refunded", "item_refunded_qty"},
    "updated_at": {"updated_at"},
    "breakdown": {"Subtotal", "Shipping", "Taxes", "Discount Amount", "Lineitem discount"}
    | {"Tax 1 Name", "Tax 1 Value"}
    | {"shipping_total", "tax_total", "fee_total", "fee_items", "discount_total"}
    | {"Order Shipping Amount", "Order Total Tax Amount", "Cart Discount Amount"},
}


@dataclass(frozen=True)
class Exporter:
    layout: str
    # Keys of OPTIONAL_COLUMNS.
    omitted: frozenset[str]
    # Whether the lines leave the discount out, as with a negative fee in WooCommerce.
    has_order_level_discount: bool

    @property
    def is_woocommerce(self):
        return self.layout in WOOCOMMERCE_LAYOUTS

    @property
    def is_platform(self):
        return self.layout not in ("api", "own")

    @property
    def has_updated_at(self):
        return not self.is_platform and "updated_at" not in self.omitted

    def export_order(self, order):
        """Return a JSON body for the API, or the bytes of a CSV file."""
        # In the own layout and the API, a list price is a false report unless the total exposes it.
        is_detectable = self.is_platform or not order.shipping
        lists_prices = self.has_order_level_discount and is_detectable and not order.tax_percent
        header, lines = BUILDERS[self.layout](order, lists_prices)
        excluded = {column for group in self.omitted for column in OPTIONAL_COLUMNS[group]}
        if "refunds" in self.omitted and not order.recorded_refund_total:
            # An absent `refunded` means none, so it is omitted only while that is true.
            excluded.add("refunded")
        if self.layout == "api":
            return select_columns(header, excluded) | {"lines": lines}
        # Shopify writes the order's cells on its first row only.
        repeated = {"Name": header["Name"]} if self.layout == "shopify" else header
        rows = [(repeated if index else header) | line for index, line in enumerate(lines)]
        return write_csv([select_columns(row, excluded) for row in rows])


def select_columns(row, excluded):
    return {column: value for column, value in row.items() if column not in excluded}


def write_csv(rows):
    output = io.StringIO()
    writer = csv.DictWriter(output, rows[0])
    writer.writeheader()
    writer.writerows(rows)
    return output.getvalue().encode()


def format_time(time):
    return time.strftime("%Y-%m-%d %H:%M:%S %z") if time else ""


def build_own(order, lists_prices):
    header = {
        "email": order.email,
        "status": order.status,
        "placed_at": order.placed_at.isoformat(),
        "updated_at": order.updated_at.isoformat(),
        "total": str(order.total),
        "paid": str(order.paid),
        "refunded": str(order.recorded_refund_total),
    }
    lines = []
    for line in order.lines:
        price = line.list_price if lists_prices else order.get_copy_price(line)
        unit_price = str(price.quantize(CENT, ROUND_DOWN))
        lines.append({"title": line.title, "quantity": line.quantity, "unit_price": unit_price})
    return header, lines


def build_own_file(order, lists_prices):
    header, lines = build_own(order, lists_prices)
    return {"number": order.number} | header, lines


def get_financial_status(order):
    if not order.paid:
        return "voided" if order.is_reversed else "pending"
    if order.recorded_refund_total >= order.paid:
        return "refunded"
    if order.paid < order.total:
        return "partially_paid"
    return "partially_refunded" if order.recorded_refund_total else "paid"


def build_shopify(order, lists_prices):
    fulfillment = "fulfilled" if order.status in SHIPPED_STATUSES else "unfulfilled"
    header = {
        "Name": f"#{order.number}",
        "Email": order.email,
        "Financial Status": get_financial_status(order),
        "Fulfillment Status": fulfillment,
        "Currency": "TRY",
        "Subtotal": order.subtotal,
        "Shipping": order.shipping,
        "Taxes": order.tax,
        "Total": order.total,
        "Discount Amount": order.discount,
        "Created at": format_time(order.placed_at),
        "Cancelled at": format_time(order.updated_at) if order.status == "cancelled" else "",
        "Refunded Amount": order.recorded_refund_total,
        "Tax 1 Name": f"KDV {order.tax_percent}%" if order.tax else "",
        "Tax 1 Value": order.tax or "",
    }
    return header, [
        {
            "Lineitem quantity": line.quantity,
            "Lineitem name": line.title,
            "Lineitem price": line.list_price,
            "Lineitem discount": ZERO if lists_prices else line.list_total - order.get_net(line),
            "Lineitem fulfillment status": "pending" if fulfillment != "fulfilled" else fulfillment,
        }
        for line in order.lines
    ]


def get_woocommerce_status(order):
    if order.is_marked_refunded or 0 < order.total <= order.recorded_refund_total:
        return "refunded"
    if order.is_reversed:
        return "on-hold" if order.status in SHIPPED_STATUSES else "failed"
    return "completed" if order.status == "delivered" else order.status


def get_woocommerce_paid_date(order):
    # WooCommerce gives a cash-on-delivery order a date paid before any money is collected.
    return format_time(order.paid_at or (order.placed_at if order.method == "cod" else None))


def list_woocommerce_refunds(order):
    """Return (amount, reason) pairs, with the record that the status "refunded" adds."""
    refunds = [(refund.amount, "") for refund in order.refunds if refund.is_recorded]
    if order.is_marked_refunded and (rest := order.total - order.recorded_refund_total) > 0:
        refunds.append((rest, "Order fully refunded."))
    return refunds


def build_webtoffee_header(order, lists_prices):
    fee = -order.discount if lists_prices else ZERO
    return {
        "order_number": order.number,
        "order_date": format_time(order.placed_at),
        "paid_date": get_woocommerce_paid_date(order),
        "status": get_woocommerce_status(order),
        "shipping_total": order.shipping,
        "fee_total": fee,
        "tax_total": order.tax,
        "discount_total": order.discount + fee,
        "order_total": order.total,
        "order_currency": "TRY",
        "payment_method": "cod" if order.method == "cod" else "iyzico",
        "billing_email": order.email,
        "fee_items": f"name:Discount|total:{fee}|tax:0.00" if fee else "",
        "refund_items": ";".join(
            f"amount:{amount}|reason:{reason}|date:{order.updated_at:%Y-%m-%d %H:%M:%S}"
            for amount, reason in list_woocommerce_refunds(order)
        ),
    }


def get_item_total(order, line, lists_prices):
    return line.list_total if lists_prices else order.get_net(line)


def build_webtoffee_packed(order, lists_prices):
    items = {
        f"line_item_{index}": f"name:{line.title}|quantity:{line.quantity}"
        f"|total:{get_item_total(order, line, lists_prices)}|sub_total:{line.list_total}"
        f"|tax:{order.get_tax(line)}"
        for index, line in enumerate(order.lines, 1)
    }
    return build_webtoffee_header(order, lists_prices), [items]


def build_webtoffee_rows(order, lists_prices):
    return build_webtoffee_header(order, lists_prices), [
        {
            "item_name": line.title,
            "item_quantity": line.quantity,
            "item_subtotal": line.list_total,
            "item_total": get_item_total(order, line, lists_prices),
            "item_total_tax": order.get_tax(line),
            "item_refunded": sum((x.amount for x in order.refunds if x.title == line.title), ZERO),
            "item_refunded_qty": -order.count_refunded_copies(line.title),
        }
        for line in order.lines
    ]


def build_advanced_order_export(order, lists_prices):
    header = {
        "Order Number": order.number,
        "Order Status": get_woocommerce_status(order).replace("-", " ").capitalize(),
        "Order Date": format_time(order.placed_at),
        "Paid Date": get_woocommerce_paid_date(order),
        "Email (Billing)": order.email,
        "Payment Method Title": "Cash on delivery" if order.method == "cod" else "Credit card",
        "Cart Discount Amount": ZERO if lists_prices else order.discount,
        "Order Shipping Amount": order.shipping,
        "Order Refund Amount": sum((x for x, _reason in list_woocommerce_refunds(order)), ZERO),
        "Order Total Amount": order.total,
        "Order Total Tax Amount": order.tax,
    }
    return header, [
        {
            "Item Name": line.title,
            "Quantity (- Refund)": max(line.quantity - order.count_refunded_copies(line.title), 0),
            "Item Cost": (get_item_total(order, line, lists_prices) / line.quantity).quantize(CENT),
        }
        for line in order.lines
    ]


BUILDERS = {
    "api": build_own,
    "own": build_own_file,
    "shopify": build_shopify,
    "webtoffee_packed": build_webtoffee_packed,
    "webtoffee_rows": build_webtoffee_rows,
    "advanced_order_export": build_advanced_order_export,
}
