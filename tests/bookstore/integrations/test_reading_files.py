"""Parsing files into order updates, without a database."""

import csv
import io
import re
from dataclasses import replace
from datetime import UTC, datetime
from decimal import Decimal
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bookstore.integrations.importers.options import Options
from bookstore.integrations.importers.platforms import PLATFORMS
from bookstore.integrations.importers.read import read_orders
from bookstore.integrations.updates import ImportRejected, LineUpdate
from bookstore.integrations.upsert.batch import ignore_progress

SAMPLES = {
    path.stem: path.read_text(encoding="utf-8") for path in Path(__file__).parent.glob("files/*")
}


def read_file(content, **options):
    data = content if isinstance(content, bytes) else content.encode()
    order_file = read_orders(io.BytesIO(data), Options(**options), ignore_progress)
    return replace(order_file, orders=list(order_file.orders))


def get_problems(content, **options):
    with pytest.raises(ImportRejected) as raised:
        read_file(content, **options)
    return raised.value.problems


def build_csv(*rows):
    """Rows of a date and a total."""
    lines = [f"{n};a@example.com;{day};{total}" for n, (day, total) in enumerate(rows, 1)]
    return "\n".join(["number;email;placed_at;total", *lines])


def get_amounts(orders):
    return [(o.number, o.status, o.total, o.paid, o.refunded) for o in orders]


def test_own_layout_is_parsed():
    orders = read_file(SAMPLES["own"]).orders
    assert get_amounts(orders) == [
        ("3001", "processing", Decimal("1450.50"), Decimal("1450.50"), 0),
        ("3002", "delivered", 280, 280, 40),
        ("3003", "processing", 90, None, None),
    ]
    assert orders[0].lines == [
        LineUpdate("Çalıkuşu", 2, 450.5, ""),
        LineUpdate("Savaş ve Barış, 2 cilt", 1, 1000, ""),
    ]
    assert orders[0].placed_at == datetime(2026, 3, 30, 11, 30, tzinfo=UTC)
    assert orders[0].address["street"] == "Moda Cd. 3, D. 5"


def test_shopify_export_is_parsed():
    orders = read_file(SAMPLES["shopify"]).orders
    assert get_amounts(orders) == [
        ("4001", "processing", 1380, 1380, 0),
        ("4002", "shipped", 308, 308, 40),
        ("4003", "cancelled", 90, 90, 90),
        ("4004", "processing", 75, 0, 0),
        ("4005", "shipped", 60, None, 0),
        ("4006", "unknown", 50, 50, 0),
    ]
    assert orders[0].lines == [
        LineUpdate("Çalıkuşu", 2, 450, ""),
        LineUpdate("Savaş ve Barış", 1, 900, ""),
    ]
    assert orders[0].address["postcode"] == "06680"
    assert orders[1].lines[0].total == 308, "tax was added on top"


def test_woocommerce_export_is_parsed():
    file = read_file(SAMPLES["woocommerce"])
    assert get_amounts(file.orders) == [
        ("5001", "processing", Decimal("1495.50"), Decimal("1495.50"), 0),
        ("5002", "delivered", 280, 280, 40),
        ("5003", "processing", 90, None, 0),
        ("5004", "pending", 75, None, 0),
        ("5005", "unknown", 60, 60, 0),
        ("5006", "cancelled", 50, 50, 50),
    ]
    assert [o.email for o in file.orders[:2]] == ["elif@example.com", "can@example.com"]
    assert file.orders[0].lines == [
        LineUpdate("Çalıkuşu", 2, 440, ""),
        LineUpdate("Savaş ve Barış: 2 cilt", 1, 1000, ""),
    ]
    assert file.orders[1].placed_at.month == 3
    assert file.unknown_statuses == ["kargoda"]
    mapped = read_file(SAMPLES["woocommerce"], statuses={"kargoda": "shipped"})
    assert get_amounts(mapped.orders)[4] == ("5005", "shipped", 60, 60, 0)


def test_woocommerce_item_rows_are_parsed():
    orders = read_file(
        "Order Number,Order Status,Order Date,Email (Billing),Payment Method Title,Date Paid,"
        "Order Refund Amount,"
        "Order Total Amount,Order Total Tax Amount,Item Name,Quantity,Item Cost,"
        "Order Shipping Amount\n"
        "1,Processing,2026-03-30,a@example.com,Card,2026-03-30,-5,30,0,Yaban,1,10,0\n"
        "1,Processing,2026-03-30,a@example.com,Card,2026-03-30,-5,30,0,Eylül,2,10,0\n"
        "2,Processing,2026-03-30,a@example.com,Card,,0,11,1,Yaban,1,10,0\n"
        "3,Processing,2026-03-30,a@example.com,KAPIDA ÖDEME,2026-03-30,0,10,0,Yaban,1,10,0\n"
    ).orders
    assert [(o.paid, o.refunded) for o in orders] == [(30, 5), (None, 0), (None, 0)]
    assert orders[0].lines == [LineUpdate("Yaban", 1, 10, ""), LineUpdate("Eylül", 2, 20, "")]
    assert orders[1].lines == [LineUpdate("Yaban", 1, 11, "")]


def resave_csv(text, transform=lambda rows: rows, cell=str, **dialect):
    rows = [[cell(value) for value in row] for row in csv.reader(io.StringIO(text))]
    csv.writer(saved := io.StringIO(), **dialect).writerows(transform(rows))
    return saved.getvalue()


def format_turkish_cell(cell):
    if re.fullmatch(r"\d+\.\d\d", cell):
        return f"{Decimal(cell):,}".translate(str.maketrans(",.", ".,"))
    return re.sub(r"^(\d{4})-(\d\d)-(\d\d)", r"\3.\2.\1", cell)


FILE_VARIANTS = {
    "byte-order mark": lambda text: "\ufeff" + text,
    "Turkish Excel": lambda text: resave_csv(text, cell=format_turkish_cell, delimiter=";"),
    "tabs": lambda text: resave_csv(text, delimiter="\t"),
    "old Mac": lambda text: resave_csv(text, lineterminator="\r", quoting=csv.QUOTE_ALL),
    "title": lambda text: f'Orders, "March" 2026\n\nsep=,\n{text}',
    "empty rows": lambda text: resave_csv(text, lambda r: [*r[:2], [], [""] * 5, *r[2:], []]),
    "upper-case header": lambda text: resave_csv(
        text, lambda rows: [[f" {h.upper().replace('_', ' ')} " for h in rows[0]], *rows[1:]]
    ),
    "columns reversed": lambda text: resave_csv(text, lambda rows: [r[::-1] for r in rows]),
    "header repeated": lambda text: resave_csv(text, lambda r: [*r[:3], r[0], *r[3:]]),
    "padded": lambda text: resave_csv(text, cell=lambda cell: f" {cell}\xa0"),
}


@pytest.mark.parametrize("variant", FILE_VARIANTS)
@pytest.mark.parametrize("layout", SAMPLES)
def test_resaved_file_parses_identically(layout, variant):
    clean, saved = read_file(SAMPLES[layout]), read_file(FILE_VARIANTS[variant](SAMPLES[layout]))
    # A doubt quotes the file's own spelling of a heading.
    for order in saved.orders + clean.orders:
        order.doubts = dict.fromkeys(order.doubts, "")
    assert saved.orders == clean.orders
    assert saved.digest == clean.digest


@pytest.mark.parametrize("encoding", ["cp1254", "utf-16"])
def test_non_utf8_file_requires_encoding_option(encoding):
    data = SAMPLES["own"].encode(encoding)
    assert "--encoding" in get_problems(data)[0].message
    assert read_file(data, encoding=encoding).orders == read_file(SAMPLES["own"]).orders
    assert "no encoding" in get_problems(data, encoding="klingon")[0].message


@pytest.mark.parametrize(
    "cell", ["1450.5", "1450,50", "1.450,50", "1,450.50", "1 450,50 TL", "₺1.450,50", "1450.499999"]
)
def test_amount_formats_are_parsed(cell):
    assert read_file(build_csv(("2026-03-30", cell))).orders[0].total == Decimal("1450.50")


@pytest.mark.parametrize(
    "cell",
    ["-5", "(5)", "5-", "$5", "5 EUR", "1e3", "NaN", "1,2,3", "1 2", "12.34.5", "9" * 40, "."],
)
def test_invalid_amount_is_rejected(cell):
    assert [p[1:] for p in get_problems(build_csv(("2026-03-30", cell)))] == [(2, "total")]


def test_ambiguous_amount_needs_option_or_other_amount():
    ambiguous_row = ("2026-03-30", "1.450")
    assert "--decimal" in get_problems(build_csv(ambiguous_row))[0].message
    assert "--decimal" in get_problems(build_csv(ambiguous_row, ("2026-03-30", "9.50")))[0].message
    assert read_file(build_csv(ambiguous_row), decimal="comma").orders[0].total == 1450
    assert read_file(build_csv(ambiguous_row), decimal="point").orders[0].total == Decimal("1.45")
    assert read_file(build_csv(ambiguous_row, ("2026-03-30", "9,50"))).orders[0].total == 1450
    assert get_problems(build_csv(("2026-03-30", "9.50")), decimal="comma")


@pytest.mark.parametrize(
    "cell",
    [
        *("2026-03-30T11:30:00Z", "2026/3/30 14:30", "30.03.2026 14:30", "3/30/26 2:30 PM"),
        *("30 Mar 2026 14:30", "March 30, 2026 14:30", "2026-03-30 06:30 -0500", "46111.6041667"),
    ],
)
def test_date_formats_are_parsed(cell):
    assert read_file(build_csv((cell, 1))).orders[0].placed_at == datetime(
        2026, 3, 30, 11, 30, tzinfo=UTC
    )


@pytest.mark.parametrize(
    "cell", ["March", "14:30", "2026", "31/02/2026", "0001-01-01", "2026-03-30 14:30 PST", ""]
)
def test_invalid_date_is_rejected(cell):
    assert [p[1:] for p in get_problems(build_csv((cell, 1)))] == [(2, "placed_at")]


def test_ambiguous_date_needs_option_or_other_date():
    ambiguous_row = ("03/04/2026", 1)
    assert "--date-order" in get_problems(build_csv(ambiguous_row))[0].message
    assert (
        read_file(build_csv(ambiguous_row), date_order="day-first").orders[0].placed_at.month == 4
    )
    assert read_file(build_csv(ambiguous_row, ("03/25/2026", 1))).orders[0].placed_at.month == 3
    assert get_problems(build_csv(("25/03/2026", 1), ("03/25/2026", 1)))[0].row == 3


def test_problems_have_row_and_column():
    found = get_problems(
        "Orders\n"
        "Number,Email,Placed at,Total,Title,Quantity\n"
        "1,nobody,2026-03-30,5,Yaban,1\n"
        "\n"
        "2,a@example.com,2026-03-30,5,Yaban,1.5\n"
        "2,b@example.com,,,Eylül,1\n"
        "1.04E+11,a@example.com,2026-03-30,5,Yaban,1\n"
        "3,,2026-03-30,,Yaban,1\n"
    )
    assert [problem[1:] for problem in found] == [
        *((3, "Email"), (5, "Quantity"), (6, "Email"), (7, "Number"), (8, "Email"), (8, "Total"))
    ]


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("", "No header"),
        ("PK\x03\x04\x00\x00", ".xlsx workbook"),
        ("number,email,placed_at,total\n", "no orders"),
        ("number,email,placed_at\n1,a@example.com,2026-03-30", "column is missing"),
        ("number,email,placed_at,total,Total\n", "twice"),
        ("number,email,placed_at,total\n1,a@example.com,2026-03-30,1,450", "more cells"),
        ('number,email,placed_at,total\n1,"a@example.com,2026-03-30,1\n2,', "quote"),
        (SAMPLES["own"][: SAMPLES["own"].index(",40.00")], "ends in the middle"),
    ],
)
def test_malformed_file_is_rejected_with_cause(content, expected):
    assert expected in get_problems(content)[0].message


def test_oversized_file_is_rejected_before_parsing(settings):
    settings.IMPORT_MAX_MEGABYTES = 1
    assert "1 MB" in get_problems(b"\xff" * 1_000_001)[0].message


def test_misspelt_column_is_reported():
    assert read_file(SAMPLES["own"].replace("refunded", "refund")).unused_columns == ["refund"]


@settings(max_examples=300, derandomize=True, deadline=None, database=None)
@given(st.sampled_from(sorted(SAMPLES)), st.integers(0, 500), st.text("0123456789.,-/:+ |aT\0٣²"))
def test_arbitrary_cell_is_parsed_or_rejected(layout, index, cell):
    def transform(rows):
        rows[1][index % len(rows[1])] = cell
        return rows

    try:
        orders = read_file(resave_csv(SAMPLES[layout], transform)).orders
    except ImportRejected as rejected:
        assert all(problem.row for problem in rejected.problems)
    else:
        assert all(0 <= order.total < 10**10 and "\\x00" not in repr(order) for order in orders)


def test_each_platform_parses_its_sample_and_unknown_name_raises():
    assert {read_file(text).header.layout.name for text in SAMPLES.values()} == PLATFORMS.keys()
    with pytest.raises(KeyError):
        PLATFORMS["Magento"]
