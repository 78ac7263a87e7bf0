"""Runs inside the stack. Creates customers with one order each and prints their session keys."""

import json

from django.contrib.auth.models import User
from django.db import transaction
from django.test import Client
from django.utils import timezone

from bookstore.models import Customer, Order


@transaction.atomic
def create_customers(count, price_field="total"):
    sessions = {}
    for number in map(str, range(7000, 7000 + count)):
        user = User.objects.create_user(f"customer{number}", f"{number}@example.com")
        order = Order.objects.create(
            number=number,
            customer=Customer.objects.create(user=user),
            status="processing",
            currency="TRY",
            total=100,
            paid=100,
            placed_at=timezone.now(),
        )
        order.lines.create(title="Refactoring", **{price_field: 100})
        client = Client()
        client.force_login(user)
        sessions[number] = client.session.session_key
    print(json.dumps(sessions))
