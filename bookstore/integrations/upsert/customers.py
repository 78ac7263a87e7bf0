"""Resolves each order's customer by email, the only identifier shared with the shop."""

import secrets
from collections.abc import Collection, Sequence

from django.contrib.auth.hashers import UNUSABLE_PASSWORD_PREFIX
from django.contrib.auth.models import User
from django.db import connection
from django.utils import timezone

from bookstore.core.bulk import insert_rows
from bookstore.integrations.updates import OrderUpdate
from bookstore.models import Customer


def resolve_customer_ids(updates: Sequence[OrderUpdate]) -> list[int]:
    """Return each new order's customer id, creating it if needed. Requires the intake lock."""
    # A blank email matches no customer, not even another blank one.
    keys = [update.email or update.number for update in updates]
    customer_ids = _find_customer_ids({update.email for update in updates if update.email})
    missing = {key: u for key, u in zip(keys, updates, strict=True) if key not in customer_ids}
    customer_ids |= zip(missing, _create_customers(list(missing.values())), strict=True)
    return [customer_ids[key] for key in keys]


def _find_customer_ids(emails: Collection[str]) -> dict[str, int]:
    """Staff never match: an agent who also shops gets a separate customer account."""
    with connection.cursor() as cursor:
        cursor.execute(
            "SELECT lower(email), min(id) FROM auth_user JOIN bookstore_customer ON user_id = id"
            " WHERE lower(email) = ANY(%s) AND NOT is_staff AND NOT is_superuser GROUP BY 1",
            [list(emails)],
        )
        return dict(cursor.fetchall())


def _create_customers(updates: Sequence[OrderUpdate]) -> list[int]:
    """Create a passwordless account for each of `updates`."""
    now, users = timezone.now(), []
    for update in updates:
        *given_names, family_name = update.name.split() or [""]
        users.append(
            {
                # The audit export shows usernames, so they contain no personal data.
                "username": f"customer-{secrets.token_hex(7)}",
                "email": update.email,
                "first_name": (" ".join(given_names) or family_name)[:150],
                "last_name": family_name[:150] if given_names else "",
                "password": UNUSABLE_PASSWORD_PREFIX,
                "is_active": bool(update.email),
                "is_staff": False,
                "is_superuser": False,
                "date_joined": now,
            }
        )
    ids = dict(insert_rows(User, users, returning="username, id"))
    insert_rows(Customer, [{"user_id": user_id} for user_id in ids.values()])
    return [ids[user["username"]] for user in users]
