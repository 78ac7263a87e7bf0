"""The demo's accounts and orders."""

import json
import os
import secrets
from datetime import timedelta
from decimal import Decimal

from django.conf import settings
from django.contrib.auth.models import Group, User
from django.db import transaction
from django.utils import timezone

from bookstore.models import Customer, Order, OrderLine

CUSTOMERS = {
    "ada": ("Ada", "Lovelace", "en", "Bağdat Caddesi 12/4", "Kadıköy, İstanbul", "34710"),
    "grace": ("Grace", "Hopper", "en", "Kordon Boyu 88", "Konak, İzmir", "35220"),
    "deniz": ("Deniz", "Yılmaz", "tr", "Tunalı Hilmi Caddesi 61/7", "Çankaya, Ankara", "06680"),
}
# The group of each account. `admin` is a superuser.
STAFF = {"support": "Support", "support2": "Support", "auditor": "Auditors", "admin": None}

# Number, customer, status, days ago, and the price of each book.
ORDERS: list[tuple[str, str, str, int, dict[str, int]]] = [
    ("1042", "ada", "processing", 5, {"Refactoring": 650}),
    ("1043", "grace", "processing", 5, {"Clean Architecture": 540}),
    ("1044", "ada", "processing", 4, {"Clean Code": 480}),
    ("1045", "ada", "processing", 3, {"Domain-Driven Design": 1450}),
    ("1046", "ada", "shipped", 2, {"The Pragmatic Programmer": 720}),
    ("1047", "ada", "processing", 1, {"Working Effectively with Legacy Code": 390}),
    ("1031", "deniz", "delivered", 40, {"İnce Memed": 280}),
    ("1038", "deniz", "delivered", 8, {"Tutunamayanlar": 420, "Kürk Mantolu Madonna": 110}),
    ("1048", "deniz", "processing", 1, {"Saatleri Ayarlama Enstitüsü": 310, "Çalıkuşu": 240}),
    ("1049", "deniz", "processing", 0, {"İstanbul Ansiklopedisi (11 cilt)": 6400}),
]
AUTHORS = {
    "Refactoring": "Martin Fowler",
    "Clean Architecture": "Robert C. Martin",
    "Clean Code": "Robert C. Martin",
    "Domain-Driven Design": "Eric Evans",
    "The Pragmatic Programmer": "Andrew Hunt, David Thomas",
    "Working Effectively with Legacy Code": "Michael Feathers",
    "İnce Memed": "Yaşar Kemal",
    "Tutunamayanlar": "Oğuz Atay",
    "Kürk Mantolu Madonna": "Sabahattin Ali",
    "Saatleri Ayarlama Enstitüsü": "Ahmet Hamdi Tanpınar",
    "Çalıkuşu": "Reşat Nuri Güntekin",
    "İstanbul Ansiklopedisi (11 cilt)": "Reşad Ekrem Koçu",
}


def create_accounts() -> dict[str, User]:
    """Create the demo users, without passwords."""
    users = {}
    for name, (first, last, language, *_address) in CUSTOMERS.items():
        users[name] = User.objects.create_user(
            name, f"{name}@example.com", first_name=first, last_name=last
        )
        Customer.objects.create(user=users[name], language=language)
    for name, group in STAFF.items():
        users[name] = User.objects.create_user(
            name, f"{name}@example.com", is_staff=True, is_superuser=group is None
        )
        users[name].groups.set(Group.objects.filter(name=group))
    return users


def create_orders(users: dict[str, User]) -> None:
    for number, name, status, days_ago, prices in ORDERS:
        first, last, _language, street, city, postcode = CUSTOMERS[name]
        placed_at, total = timezone.now() - timedelta(days=days_ago), Decimal(sum(prices.values()))
        order = Order.objects.create(
            number=number,
            customer_id=users[name].pk,
            status=status,
            currency="TRY",
            total=total,
            paid=total,
            placed_at=placed_at,
            delivered_at=placed_at + timedelta(days=3) if status == "delivered" else None,
            tracking="" if status == "processing" else f"KRG-77{number}",
            address={
                "name": f"{first} {last}",
                "street": street,
                "city": city,
                "postcode": postcode,
                "country": "Türkiye",
            },
        )
        for title, price in prices.items():
            order.lines.create(title=title, total=price)


def add_order_details() -> None:
    """Give each demo line its author, and each shipped or delivered order one shipment."""
    for title, author in AUTHORS.items():
        OrderLine.objects.filter(title=title).update(author=author)
    for order in Order.objects.filter(status__in=Order.SHIPPED_STATUSES):
        order.shipments.create(
            carrier="Demo Kargo",
            tracking_number=order.tracking,
            tracking_url=f"https://tracking.example.com/{order.tracking}",
            shipped_at=order.placed_at + timedelta(days=1),
            expected_at=order.placed_at + timedelta(days=4),
            delivered_at=order.delivered_at,
        )


class DatabaseNotEmpty(Exception):
    """Demo accounts include a superuser, so they are never added to real data."""


@transaction.atomic
def seed_demo() -> bool:
    """Return False if the demo data already exists."""
    accounts_file = settings.HOME / "demo-accounts.json"
    if accounts_file.exists() and User.objects.filter(username="ada").exists():
        return False
    if Order.objects.exists() or User.objects.filter(username__in=[*CUSTOMERS, *STAFF]).exists():
        raise DatabaseNotEmpty
    users = create_accounts()
    create_orders(users)
    add_order_details()
    passwords = {name: secrets.token_urlsafe(9) for name in users}
    for name, user in users.items():
        user.set_password(passwords[name])
        user.save(update_fields=["password"])
    with open(accounts_file, "w", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
        json.dump(passwords, file, indent=2)
    return True
