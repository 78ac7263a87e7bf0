import openpyxl
import pytest
from django.core.management import CommandError, call_command

from audit.models import AuditEntry
from bookstore.models import Product

SHOPIFY = """\
Handle,Title,Body (HTML),Vendor,Option1 Value,Variant SKU,Variant Inventory Qty,Variant Price,Status
dune,Dune,<p>Sand &amp;</p><p>spice</p>,Frank Herbert,Paperback,D1,3,10.50,active
dune,,,,Hardback,,-1,20,
dune,,,,,,,,
draft,Draft,,,Default Title,X,1,5,draft"""
WOOCOMMERCE = """\
ID,Type,SKU,Name,Published,In stock?,Stock,Sale price,Regular price,Parent,\
Attribute 1 name,Attribute 1 value(s)
7,variable,E,Emma,1,1,,,,,Author,Jane Austen
8,variation,E1,Emma - Paperback,1,0,,8,10,E,,
9,simple,P,Private,0,1,2,,10,,,"""


@pytest.fixture
def import_csv(db, tmp_path):
    def run_command(text):
        (path := tmp_path / "products.csv").write_text(text)
        call_command("import_products", path, "--shop-url", "https://example.com/")

    return run_command


def get_rows(*fields):
    return list(Product.objects.order_by("id").values_list("sku", *fields))


def test_absent_column_preserves_stored_values(import_csv):
    import_csv("sku;title;price;stock\nA;Dune;1.450;3\nB;Emma;10,50;")
    import_csv("sku,title,stock\nA,Dune,0")
    assert get_rows("price", "stock") == [("A", 1450, 0), ("B", 10.5, None)]
    assert AuditEntry.objects.filter(tool="import_products").count() == 2


def test_shopify_variants_inherit_from_the_first_row(import_csv):
    import_csv(SHOPIFY)
    shared = "Frank Herbert", "Sand & spice", "https://example.com/products/dune"
    assert get_rows("title", "stock", "author", "description", "url") == [
        ("D1", "Dune (Paperback)", 3, *shared),
        ("dune/Hardback", "Dune (Hardback)", -1, *shared),
    ]


def test_woocommerce_variation_has_its_sale_price_and_inherited_author(import_csv):
    import_csv(WOOCOMMERCE)
    expected = "E1", "Jane Austen", 8, 0, "https://example.com/?p=7"
    assert get_rows("author", "price", "stock", "url") == [expected]


def test_workbook_is_imported_and_searchable_in_admin(admin, client_of, tmp_path):
    workbook = openpyxl.Workbook()
    for row in (["sku", "title", "price"], [9780441172719, "Dune", 9.5], ["B", "Emma", 1]):
        workbook.active.append(row)
    workbook.save(path := tmp_path / "products.xlsx")
    call_command("import_products", path)
    page = client_of(admin).get("/admin/bookstore/product/?q=dune").text
    assert ("9780441172719" in page, "Emma" in page) == (True, False)


@pytest.mark.parametrize(
    "row", ["A,Emma,1", "B,,1", "B,Emma,many", "B,Emma,2.000", "9.78E+12,Emma,1"]
)
def test_invalid_row_prevents_the_whole_import(import_csv, row):
    with pytest.raises(CommandError, match="Row 3"):
        import_csv(f"sku,title,stock\nA,Dune,1\n{row}")
    assert not Product.objects.exists()


@pytest.mark.parametrize(
    ("isbn", "stock", "expected_stock"),
    [
        ("9780441172719.0", "1.400", 1400),
        ("9,780,441,172,719", "1 400", 1400),
        ("'9780441172719", "−2", -2),
    ],
)
def test_whole_numbers_may_have_a_spreadsheet_format(import_csv, isbn, stock, expected_stock):
    import_csv(f"sku;title;isbn;stock\nA;Dune;{isbn};{stock}")
    assert get_rows("isbn", "stock") == [("A", "9780441172719", expected_stock)]


def test_woocommerce_flags_and_ids_may_have_decimals(import_csv):
    import_csv("ID,Name,Published,In stock?,Regular price\n7.0,Emma,1.0,1.0,10")
    assert get_rows("stock", "url") == [("7", 1, "https://example.com/?p=7")]
