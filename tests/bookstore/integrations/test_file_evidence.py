"""What a file proves about payments, refunds, fulfilments and line totals."""

import csv
import io
import zipfile
from datetime import datetime
from decimal import Decimal

import openpyxl
import pytest

from bookstore.integrations.updates import LineUpdate
from tests.bookstore.integrations.test_reading_files import SAMPLES, get_problems, read_file

DATE = "2027-01-04 10:00"
OWN = {
    **{"number": 1, "email": "a@example.com", "status": "processing", "placed_at": DATE},
    **{"total": 900, "paid": 900, "title": "Nutuk", "quantity": 1, "unit_price": 900},
}
SHOPIFY = {
    **{"Name": "#1", "Email": "a@example.com", "Financial Status": "paid", "Paid at": DATE},
    **{"Fulfillment Status": "unfulfilled", "Fulfilled at": "", "Created at": DATE},
    **{"Subtotal": 900, "Shipping": 0, "Taxes": 0, "Total": 900, "Discount Amount": 0},
    **{"Lineitem quantity": 1, "Lineitem name": "Nutuk", "Lineitem price": 900},
    **{"Lineitem fulfillment status": "pending", "Lineitem requires shipping": "true"},
    **{"Refunded Amount": "0.00", "Outstanding Balance": "0.00", "Shipping Method": "Tracked"},
}
WOOCOMMERCE = {
    **{"order_number": 1, "order_date": DATE, "paid_date": DATE, "status": "processing"},
    **{"order_total": 900, "payment_method": "iyzico", "billing_email": "a@example.com"},
    **{"refund_items": "", "date_completed": "", "meta:_wc_shipment_tracking_items": ""},
    "shipping_total": 0,
}
PACKED = WOOCOMMERCE | {"line_item_1": "name:Nutuk|product_id:3|quantity:1|total:900.00"}
ADVANCED = {
    **{"Order Number": 1, "Order Status": "Processing", "Order Date": DATE, "Paid Date": DATE},
    **{"Email (Billing)": "a@example.com", "Payment Method Title": "Card"},
    **{"Order Refund Amount": 0, "Order Total Amount": 900, "Order Total Tax Amount": 0},
    **{"Order Shipping Amount": 0, "Item Name": "Nutuk", "Quantity (- Refund)": 1},
    "Item Cost": 900,
}
CLEAN_ROWS = [OWN, SHOPIFY, PACKED, ADVANCED]


def build_csv(*rows):
    headings = list(dict.fromkeys(heading for row in rows for heading in row))
    writer = csv.DictWriter(text := io.StringIO(), headings)
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue()


def read_order(*rows):
    (order,) = read_file(build_csv(*rows)).orders
    return order


def omit_columns(row, *headings):
    return {heading: cell for heading, cell in row.items() if heading not in headings}


def get_totals(order):
    return [line.total for line in order.lines]


def build_shopify_item(title, price, **cells):
    item = {"Lineitem quantity": 1, "Lineitem name": title, "Lineitem price": price}
    return {"Name": "#1", **item, **cells}


@pytest.mark.parametrize("row", CLEAN_ROWS)
def test_a_clean_paid_order_has_no_doubt(row):
    order = read_order(row)
    assert (order.paid, order.doubts, get_totals(order)) == (900, {}, [900])
    assert order.paid_is_inferred == (row is not OWN)


@pytest.mark.parametrize(
    ("cells", "paid", "doubts"),
    [
        ({"payment_method": "stripe_cashapp"}, 900, {}),
        ({"payment_method": "Cash App Pay"}, 900, {}),
        ({"payment_method": "cashfree"}, 900, {}),
        ({"payment_method": "cod"}, None, {"pay_on_delivery": "payment_method"}),
        ({"payment_method": "Nachnahme"}, None, {"pay_on_delivery": "payment_method"}),
        ({"payment_method": "cod", "status": "completed"}, 900, {}),
        ({"payment_method": "cod", "paid_date": ""}, None, {"unknown_payment": "paid_date"}),
        ({"paid_date": ""}, None, {"unknown_payment": "paid_date"}),
        ({"paid_date": "", "status": "completed"}, None, {"unknown_payment": "paid_date"}),
        ({"status": "on-hold"}, None, {"unknown_payment": "status"}),
        ({"status": "failed"}, 0, {}),
        ({"status": "Pending payment", "paid_date": ""}, 0, {}),
    ],
)
def test_woocommerce_payment_evidence(cells, paid, doubts):
    order = read_order(PACKED | cells)
    assert (order.paid, order.doubts) == (paid, doubts)


@pytest.mark.parametrize(
    ("cells", "paid"),
    [
        ({"Financial Status": "voided"}, 0),
        ({"Financial Status": "authorized"}, None),
        ({"Financial Status": ""}, 900),
        ({"Financial Status": "", "Paid at": ""}, None),
        ({"Outstanding Balance": "100.00"}, None),
    ],
)
def test_shopify_payment_evidence(cells, paid):
    assert read_order(SHOPIFY | cells).paid == paid


@pytest.mark.parametrize(
    ("row", "heading"),
    [(SHOPIFY, "Refunded Amount"), (PACKED, "refund_items"), (ADVANCED, "Order Refund Amount")],
)
def test_a_missing_refund_column_is_named(row, heading):
    assert read_order(omit_columns(row, heading)).doubts == {"unknown_refunds": heading}


@pytest.mark.parametrize("row", CLEAN_ROWS)
@pytest.mark.parametrize(
    ("heading", "cell", "neutral_cell", "doubt"),
    [
        ("İade", "400,00", "0,00 TL", "unread_refund"),
        ("amountRefunded", "-400", "0", "unread_refund"),
        ("Payment state", "partially refunded", "captured", "unread_refund"),
        ("Shipped at", DATE, "", "unread_fulfilment"),
        ("Tracking number", "1Z999", "N/A", "unread_fulfilment"),
        ("Kargo Takip No", "123", "-", "unread_fulfilment"),
        ("meta:_fulfillment_status", "fulfilled", "no_fulfillments", "unread_fulfilment"),
    ],
)
def test_an_unread_column_raises_a_doubt_only_with_a_value(row, heading, cell, neutral_cell, doubt):
    assert read_order(row | {heading: cell}).doubts == {doubt: heading}
    assert read_order(row | {heading: neutral_cell}).doubts == {}


@pytest.mark.parametrize(
    "rows",
    [
        [OWN | {"quantity": 0}],
        [OWN, {"number": 1, "title": "Nutuk", "quantity": -1, "unit_price": 900}],
        [OWN | {"unit_price": 500, "shipping_total": 0}],
        [SHOPIFY | {"Financial Status": "partially_refunded"}],
        [SHOPIFY | {"Lineitem price": 500}],
        [PACKED | {"line_item_1": PACKED["line_item_1"] + "|refunded:400.00"}],
        [ADVANCED | {"Quantity (- Refund)": 0}],
        [ADVANCED | {"Item Cost": 450}],
        [ADVANCED, ADVANCED | {"Order Total Amount": -400, "Quantity (- Refund)": -1}],
    ],
)
def test_a_sign_of_a_refund_raises_a_doubt(rows):
    assert list(read_order(*rows).doubts) == ["unread_refund"]


def test_a_fulfilled_line_of_an_unfulfilled_order_raises_a_doubt():
    row = SHOPIFY | {"Lineitem fulfillment status": "fulfilled"}
    assert read_order(row).doubts == {"unread_fulfilment": "Lineitem fulfillment status"}
    assert read_order(row | {"Fulfillment Status": "fulfilled"}).doubts == {}


def test_a_net_quantity_heading_may_lose_its_punctuation():
    row = omit_columns(ADVANCED, "Quantity (- Refund)") | {"Quantity Refund": 2, "Item Cost": 450}
    assert read_order(row).lines == [LineUpdate("Nutuk", 2, 900)]


def test_a_refund_total_explains_a_net_quantity():
    row = ADVANCED | {"Order Refund Amount": 450, "Item Cost": 450, "Date of first refund": DATE}
    order = read_order(row | {"Order Total Amount (- Refund)": 450})
    assert (order.refunded, order.doubts, get_totals(order)) == (450, {}, [450])


@pytest.mark.parametrize(
    ("status", "cell", "refunded", "is_unverified"),
    [
        ("refunded", "", 900, True),
        ("refunded", "amount:900|reason:Order fully refunded.|date:2027-01-05", 900, True),
        ("refunded", "amount:900|reason:Sipariş tamamen iade edildi|date:2027-01-05", 900, True),
        ("refunded", "amount:900|reason:torn|date:2027-01-05", 900, False),
        ("processing", "amount:100|refunded_payment:false", 100, True),
        ("processing", "amount:|reason:restock;amount:40|reason:a\\;amount:5", 40, False),
    ],
)
def test_woocommerce_refund_records(status, cell, refunded, is_unverified):
    order = read_order(PACKED | {"status": status, "refund_items": cell})
    assert (order.refunded, order.refund_is_unverified) == (refunded, is_unverified)


def test_a_negative_fee_is_allocated_to_the_cent():
    items = {f"line_item_{n}": f"name:Book {n}|quantity:1|total:100.00" for n in (1, 2, 3)}
    fees = "name:Discount|total:-100.00|tax:0.00||name:Wrap|total:10.00|tax:2.00"
    cells = {"order_total": 248, "fee_items": fees, "shipping_total": 30, "shipping_tax_total": 6}
    order = read_order(WOOCOMMERCE | items | cells)
    assert get_totals(order) == [Decimal("66.67"), Decimal("66.67"), Decimal("66.66")]
    assert (order.shipping_total, order.doubts) == (36, {})


def test_a_rounded_unit_cost_loses_no_cent():
    cells = {"Order Total Amount": 100, "Quantity (- Refund)": 3, "Item Cost": "33.33"}
    assert get_totals(read_order(ADVANCED | cells)) == [100]


@pytest.mark.parametrize(
    ("taxes", "tax_total", "totals", "shipping_total"),
    [
        ([("VAT 10%", 95)], 95, [440, 550], 55),
        ([("KDV %10", 90)], 90, [440, 550], 50),
        ([("State 6%", 54), ("City 1.5%", "13.50")], "67.50", [430, Decimal("537.50")], 50),
        ([("MwSt 7%", 28), ("MwSt 19%", "104.50")], "132.50", [428, 595], Decimal("59.50")),
        ([("VAT", 90)], 90, [None, None], None),
        ([], 90, [None, None], None),
    ],
)
def test_shopify_tax_added_on_top(taxes, tax_total, totals, shipping_total):
    cells = {"Lineitem price": 400, "Shipping": 50, "Taxes": tax_total}
    cells["Total"] = 950 + Decimal(tax_total)
    for number, (name, value) in enumerate(taxes, 1):
        cells |= {f"Tax {number} Name": name, f"Tax {number} Value": value}
    order = read_order(SHOPIFY | cells, build_shopify_item("Yaban", 500))
    assert (get_totals(order), order.shipping_total) == (totals, shipping_total)


def test_shopify_tax_on_each_row():
    cells = {"Lineitem price": 400, "Taxes": 104, "Total": 1004, "Tax 1 Value": 4}
    order = read_order(SHOPIFY | cells, build_shopify_item("Yaban", 500, **{"Tax 1 Value": 100}))
    assert get_totals(order) == [404, 600]


def test_a_shopify_shipping_discount_leaves_the_books_at_their_price():
    order = read_order(SHOPIFY | {"Shipping": 30, "Discount Amount": 30, "Lineitem sku": "'007"})
    assert (order.lines, order.shipping_total) == (
        [LineUpdate("Nutuk", 1, 900, "007", type="physical")],
        0,
    )


def test_own_line_total_sku_and_shipping():
    cells = {"total": 130, "shipping_total": 30, "quantity": 3, "unit_price": "33.33"}
    order = read_order(OWN | cells | {"line_total": 100, "sku": "9789750719387.0"})
    assert (order.lines, order.shipping_total) == (
        [LineUpdate("Nutuk", 3, 100, "9789750719387")],
        30,
    )


def test_webtoffee_separate_rows():
    item = {"item_name": "Nutuk", "item_sku": "N1", "item_quantity": 3, "item_refunded": ""}
    first = WOOCOMMERCE | item | {"item_total": 600, "item_total_tax": 60}
    second = first | {"item_name": "Yaban", "item_sku": "Y1", "item_quantity": 1}
    order = read_order(first, second | {"item_total": 240, "item_total_tax": 0})
    assert (order.lines, order.doubts) == (
        [LineUpdate("Nutuk", 3, 660, "N1"), LineUpdate("Yaban", 1, 240, "Y1")],
        {},
    )


@pytest.mark.parametrize("name", ["Dune | Vol: 2", "Dune \\| Vol: 2"])
def test_a_packed_title_may_have_a_bar(name):
    order = read_order(WOOCOMMERCE | {"line_item_1": f"name:{name}|sku:D2|quantity:2|total:900"})
    assert order.lines == [LineUpdate("Dune | Vol: 2", 2, 900, "D2")]


@pytest.mark.parametrize(
    ("word", "status"),
    [("Hazırlanıyor", "processing"), ("İŞLENİYOR", "processing"), ("Tamamlandı", "delivered")],
)
def test_turkish_headings_and_statuses(word, status):
    (order,) = read_file(
        "Sipariş Numarası;Sipariş Durumu;Sipariş Tarihi;Ödeme Tarihi;E-posta (Fatura);"
        "Ödeme Yöntemi Başlığı;Sipariş İade Tutarı;Sipariş Toplam Tutarı;Ürün Adı;"
        "Miktar (- İade);Ürün Maliyeti;Kargo Tutarı\n"
        f"1;{word};{DATE};{DATE};a@example.com;Kredi kartı;0;900,00;Nutuk;2;450,00;0\n"
    ).orders
    assert (order.status, order.paid, order.doubts) == (status, 900, {})
    assert order.lines == [LineUpdate("Nutuk", 2, 900, "")]


@pytest.mark.parametrize(
    ("cell", "postcode"), [("34710.0", "34710"), ("34,710", "34710"), ("6680,0", "06680")]
)
def test_a_postcode_saved_as_a_number(cell, postcode):
    order = read_order(OWN | {"street": "Moda 3", "country": "TR", "postcode": cell})
    assert order.address["postcode"] == postcode


def reverse_columns(text):
    csv.writer(output := io.StringIO()).writerows(r[::-1] for r in csv.reader(io.StringIO(text)))
    return output.getvalue()


CONCATENATIONS = {
    "with a header": lambda text: text + text,
    "with a byte-order mark": lambda text: f"{text}\ufeff{text}",
    "without a header": lambda text: text + text.split("\n", 1)[1],
    "in another column order": lambda text: text + reverse_columns(text),
}


@pytest.mark.parametrize("method", CONCATENATIONS)
@pytest.mark.parametrize("text", [*SAMPLES.values(), *map(build_csv, CLEAN_ROWS)])
def test_concatenated_exports_add_no_line(text, method):
    assert read_file(CONCATENATIONS[method](text)).orders == read_file(text).orders


@pytest.mark.parametrize(
    "rows",
    [
        [OWN | {"unit_price": 450}] * 2,
        [OWN | {"unit_price": 450, "total": 930}] * 2,
        [ADVANCED | {"Item Cost": 450}] * 2,
        [SHOPIFY | {"Lineitem price": 450}, build_shopify_item("Nutuk", 450)],
    ],
)
def test_an_order_with_two_identical_rows_keeps_both(rows):
    text = build_csv(*rows)
    assert get_totals(read_file(text).orders[0]) == [450, 450]
    assert get_totals(read_file(text + text).orders[0]) == [450, 450]


@pytest.mark.parametrize("step", [1, -1])
def test_the_later_of_two_snapshots_is_used(step):
    shipped = SHOPIFY | {"Fulfillment Status": "fulfilled", "Refunded Amount": 50}
    order = read_order(*[SHOPIFY, shipped][::step])
    assert (order.status, order.refunded, get_totals(order)) == ("shipped", 50, [900])


@pytest.mark.parametrize(
    "rows",
    [
        [PACKED, PACKED | {"status": "failed"}],
        [SHOPIFY, SHOPIFY | {"Lineitem name": "Yaban"}],
        [OWN | {"unit_price": ""}] * 2,
        [OWN | {"total": 930}] * 2,
        [OWN | {"unit_price": 450}, OWN | {"title": "Yaban", "status": "shipped"}],
    ],
)
def test_ambiguous_snapshots_are_rejected_with_the_cause(rows):
    assert "pasted together" in get_problems(build_csv(*rows))[0].message


def test_leading_zeros_within_a_file_make_one_order():
    order = read_order(OWN, OWN | {"number": "0001"})
    assert (order.number, get_totals(order)) == ("0001", [900])
    other_order = OWN | {"number": "0001", "email": "b@example.com"}
    assert "leading zeros" in get_problems(build_csv(OWN, other_order))[0].message


@pytest.mark.parametrize(
    "cells", [{"unit_price": 800}, {"shipping_total": 0}, {"currency": "USD"}, {"İade": 5}]
)
def test_the_digest_covers_what_decides_a_refund(cells):
    digests = {read_file(build_csv(row)).digest for row in (OWN, OWN | cells)}
    assert len(digests) == 2


def build_workbook(*sheets):
    workbook = openpyxl.Workbook()
    for rows in sheets:
        sheet = workbook.create_sheet()
        for row in rows:
            sheet.append(list(row))
    workbook.save(output := io.BytesIO())
    return output.getvalue()


@pytest.mark.parametrize("layout", SAMPLES)
def test_a_workbook_reads_like_its_csv(layout):
    rows = [["Orders"], [], *csv.reader(io.StringIO(SAMPLES[layout]))]
    assert read_file(build_workbook(rows)).orders == read_file(SAMPLES[layout]).orders


@pytest.mark.parametrize("decimal", ["", "comma"])
def test_typed_cells_are_never_ambiguous(decimal):
    row = OWN | {"placed_at": datetime.fromisoformat(DATE), "total": 1.125, "paid": 0.1 + 0.2}
    (order,) = read_file(build_workbook([row, row.values()]), decimal=decimal).orders
    assert (order.total, order.paid) == (Decimal("1.12"), Decimal("0.30"))
    assert order.placed_at == read_order(OWN).placed_at


def test_a_workbook_that_would_hide_data_is_rejected():
    sheet = [OWN, OWN.values()]
    assert "Several worksheets" in get_problems(build_workbook(sheet, sheet))[0].message
    row = OWN | {"refunded": "=200+200"}
    assert "formula" in get_problems(build_workbook([row, row.values()]))[0].message
    row = OWN | {"number": datetime.fromisoformat("2027-01-01")}
    assert "reformatted" in get_problems(build_workbook([row, row.values()]))[0].message


def test_a_workbook_that_expands_past_the_limit_is_rejected(settings):
    settings.IMPORT_MAX_MEGABYTES = 1
    archive = io.BytesIO(build_workbook([OWN, OWN.values()]))
    with zipfile.ZipFile(archive, "a", zipfile.ZIP_DEFLATED) as members:
        members.writestr("xl/worksheets/padding.xml", b" " * 11_000_000)
    assert "1 MB" in get_problems(archive.getvalue())[0].message
    long_rows = [[*OWN.values(), "x" * 30_000]] * 40
    assert "1 MB" in get_problems(build_workbook([[*OWN, "note"], *long_rows]))[0].message
