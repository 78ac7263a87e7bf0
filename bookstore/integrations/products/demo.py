"""The demo shop's products."""

from datetime import timedelta
from decimal import Decimal

from django.utils import timezone

from bookstore.integrations.products.upsert import upsert_products

# (title, author, price, stock, description)
PRODUCTS = [
    ("Dune", "Frank Herbert", 320, 14, "Science fiction. Noble houses fight for a desert planet."),
    ("Dune Messiah", "Frank Herbert", 260, 0, "Science fiction. An emperor faces a conspiracy."),
    ("Foundation", "Isaac Asimov", 240, 9, "Science fiction. A galactic empire declines."),
    ("Foundation and Empire", "Isaac Asimov", 250, 4, "Science fiction. A mutant upsets a plan."),
    ("Emma", "Jane Austen", 150, 7, "Classic romance. A matchmaker misjudges her village."),
    ("Persuasion", "Jane Austen", 140, 5, "Classic romance. A broken engagement is renewed."),
    ("The Hobbit", "J. R. R. Tolkien", 280, 21, "Fantasy. Dwarves reclaim a dragon's hoard."),
    ("A Wizard of Earthsea", "Ursula K. Le Guin", 210, 6, "Fantasy. A mage hunts his shadow."),
    ("Kürk Mantolu Madonna", "Sabahattin Ali", 95, 30, "Türk edebiyatı. Berlin'de bir aşk."),
    ("Kuyucaklı Yusuf", "Sabahattin Ali", 105, 0, "Türk edebiyatı. Kasabada bir yetim."),
    ("Tutunamayanlar", "Oğuz Atay", 390, 8, "Türk edebiyatı. Kayıp bir dostun izinde."),
    ("The Silmarillion (illustrated)", "J. R. R. Tolkien", 890, 0, "Fantasy. The elder days."),
]


def seed_products() -> None:
    """The last product is a pre-order."""
    updates = [
        {
            "sku": f"DEMO-{number}",
            "title": title,
            "author": author,
            "price": Decimal(price),
            "stock": stock,
            "url": f"https://shop.example.com/products/{number}",
            "description": description,
        }
        for number, (title, author, price, stock, description) in enumerate(PRODUCTS, 1)
    ]
    updates[-1]["release_date"] = timezone.localdate() + timedelta(days=30)
    upsert_products(updates)
