"""The headings of WebToffee's export, and of Advanced Order Export's in English and Turkish.

A shop can rename Advanced Order Export's headings, so each has the usual Turkish synonyms.
"""

from itertools import product

PACKED_ITEM_KEYS = [f"packed{number}" for number in range(1, 301)]

BILLING = "(Fatura)|(Faturalama)|(Faturalandırma)|(Fatura Adresi)"
SHIPPING = "(Gönderim)|(Gönderi)|(Teslimat)|(Kargo)|(Nakliye)|(Sevkiyat)"
FIRST_NAME, LAST_NAME = "Ad|Adı|İsim|İlk Adı", "Soyad|Soyadı|Soyisim"
ITEM, AMOUNT = "Ürün|Öğe|Öge|Kalem", "Tutarı|Tutar|Miktarı"
REFUND, NET = "İade|Geri Ödeme|Para İadesi", "(- İade)|(- Geri Ödeme)|(- Para İadesi)"
ORDER_TOTAL = "Sipariş Toplam|Toplam Sipariş|Sipariş Toplamı"


def _combine_headings(*parts: str) -> list[str]:
    """Every heading that takes one of the `|`-separated alternatives of each part."""
    return list(map(" ".join, product(*(part.split("|") for part in parts))))


ORDER_COLUMNS = {
    "number": [
        "order_number",
        *_combine_headings("Sipariş", "Numarası|No"),
        "order_id",
        *_combine_headings("Sipariş", "ID|Kimliği"),
    ],
    "placed_at": ["order_date", "Sipariş Tarihi"],
    "total": [
        "order_total",
        "Order Total Amount",
        *_combine_headings(ORDER_TOTAL, AMOUNT),
        "Sipariş Toplamı",
        "Sipariş Tutarı",
        "Toplam Tutar",
    ],
    "net_total": ["Order Total Amount (- Refund)", *_combine_headings(ORDER_TOTAL, AMOUNT, NET)],
    "email": [
        "billing_email",
        "Email (Billing)",
        *_combine_headings("E-posta|E-posta Adresi|E-mail", BILLING),
        "Fatura E-postası",
        "Fatura E-posta",
    ],
    "account_email": ["customer_email"],
    "status": ["status", "Order Status", "Sipariş Durumu"],
    "currency": ["order_currency", "Currency", "Para Birimi"],
    "method": ["payment_method", *_combine_headings("Ödeme", "Yöntemi|Şekli|Metodu")],
    "method_title": [
        "Payment Method Title",
        *_combine_headings("Ödeme", "Yöntemi|Şekli|Metodu", "Başlığı|Başlık|Adı"),
    ],
    "paid_at": [
        "Paid Date",
        "date_paid",
        *_combine_headings("Ödeme|Ödenme|Ödenen|Ödendiği", "Tarihi|Tarih"),
    ],
    "refunded": [
        "Order Refund Amount",
        "refunded_total",
        *_combine_headings("Sipariş|", REFUND, AMOUNT),
    ],
    "refunds": ["refund_items"],
    "refunded_payment": ["refunded_payment"],
    "subtotal": [
        "Order Subtotal Amount",
        "order_subtotal",
        *_combine_headings("Sipariş", "Ara Toplam|Ara Toplamı|Alt Toplam", f"{AMOUNT}|"),
    ],
    "discount": [
        "discount_total",
        "Cart Discount Amount",
        "cart_discount",
        "order_discount",
        *_combine_headings("Sepet", "İndirim|İndirimi", AMOUNT),
    ],
    "tax": [
        "tax_total",
        "Order Total Tax Amount",
        *_combine_headings(f"{ORDER_TOTAL}|Toplam", "Vergi", AMOUNT),
    ],
    "shipping": [
        "shipping_total",
        "Order Shipping Amount",
        *_combine_headings("Sipariş|", SHIPPING, f"{AMOUNT}|Ücreti"),
    ],
    "shipping_tax": [
        "shipping_tax_total",
        "Order Shipping Tax Amount",
        *_combine_headings("Sipariş", SHIPPING, "Vergi|Vergisi", AMOUNT),
    ],
    "fee": ["fee_total", "Order Total Fee", *_combine_headings(ORDER_TOTAL, "Ücreti|Ücret")],
    "fee_tax": ["fee_tax_total"],
    "fees": ["fee_items"],
    "first_name": [
        "billing_first_name",
        "First Name (Billing)",
        *_combine_headings(FIRST_NAME, BILLING),
    ],
    "last_name": [
        "billing_last_name",
        "Last Name (Billing)",
        *_combine_headings(LAST_NAME, BILLING),
    ],
    "recipient": [
        "shipping_first_name",
        "First Name (Shipping)",
        *_combine_headings(FIRST_NAME, SHIPPING),
    ],
    "recipient2": [
        "shipping_last_name",
        "Last Name (Shipping)",
        *_combine_headings(LAST_NAME, SHIPPING),
    ],
    "street": [
        "shipping_address_1",
        "Address 1&2 (Shipping)",
        "Address 1 (Shipping)",
        *_combine_headings("Adres 1&2|Adres 1 ve 2|Adres 1|Adres", SHIPPING),
    ],
    "street2": ["shipping_address_2"],
    "city": ["shipping_city", "City (Shipping)", *_combine_headings("Şehir|İlçe", SHIPPING)],
    "state": [
        "shipping_state",
        "State Code (Shipping)",
        *_combine_headings("İl|Eyalet|Bölge|Şehir", "Kodu", SHIPPING),
    ],
    "postcode": [
        "shipping_postcode",
        "Postcode (Shipping)",
        *_combine_headings("Posta Kodu", SHIPPING),
    ],
    "country": [
        "shipping_country",
        "Country Code (Shipping)",
        *_combine_headings("Ülke Kodu", SHIPPING),
    ],
    **{key: [f"line_item_{number}"] for number, key in enumerate(PACKED_ITEM_KEYS, 1)},
}
ITEM_COLUMNS = {
    "title": ["Item Name", *_combine_headings(ITEM, "Adı|İsmi"), "Product Name"],
    "line_id": ["Item ID", "Item #", "Öğe #", "Ürün #"],
    "sku": ["SKU", "item_sku", "Stok Kodu", "Stok Kodu (SKU)"],
    "quantity": ["Quantity", "item_quantity", "Miktar", "Adet"],
    "net_quantity": [
        "Quantity (- Refund)",
        "Quantity Refund",
        *_combine_headings("Miktar|Adet", NET),
    ],
    "cost": ["Item Cost", *_combine_headings(ITEM, "Maliyeti|Fiyatı|Ücreti|Bedeli")],
    "cost_with_tax": [
        "Item Cost (inc. tax)",
        *_combine_headings(ITEM, "Maliyeti|Fiyatı", "(vergi dahil)|(KDV dahil)"),
    ],
    "line_total": ["item_total", "Order Line (w/o tax)", "Order Line Total"],
    "line_tax": ["item_total_tax", "Order Line Tax"],
    "line_total_with_tax": ["Order Line Total (include tax)"],
}
