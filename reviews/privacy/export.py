"""The export of all data that is stored about one customer."""

from base64 import b64encode
from email import message_from_bytes, policy
from typing import Any

from django.utils import timezone

from assistant.cards.current import refresh_cards
from assistant.models import Turn
from assistant.replies.history import load_replies
from audit.codes import AuditAction
from audit.writer import Actor, Entry, write_entry
from bookstore.accounts.oauth.connections import list_connections
from bookstore.outbox.mail import get_mail_directory
from reviews.privacy.data_inventory import PERSONAL_DATA


def export_customer(*, customer_id: int, actor: Actor) -> dict[str, Any]:
    write_entry(Entry(actor, AuditAction.EXPORT_CUSTOMER, customer_id=customer_id))
    data: dict[str, Any] = {"exported_at": timezone.now()}
    for table in PERSONAL_DATA:
        rows = table.get_rows(customer_id)
        fields = [f.attname for f in rows.model._meta.concrete_fields if f.name not in table.secret]
        ordering = "created_at" if "created_at" in fields else "pk"
        data[table.model] = list(rows.order_by(ordering).values(*fields))

    for photo in data["bookstore.Photo"]:
        photo["data"] = b64encode(photo["data"]).decode()

    # The stored reply is exported as plain text.
    refresh_cards(customer_id)
    replies = load_replies(customer_id, list(Turn.objects.filter(customer=customer_id)))
    for turn in data["assistant.Turn"]:
        turn["reply"] = replies[turn["id"]].text

    data["connected apps"] = [
        {"id": app.id, "name": app.name, "host": app.host} for app in list_connections(customer_id)
    ]
    # Without their text, which may hold a live sign-in link.
    files = sorted(get_mail_directory(customer_id).glob("*.eml"))
    mails = (message_from_bytes(file.read_bytes(), policy=policy.default) for file in files)
    data["mail files"] = [{h: mail[h] for h in ("Date", "To", "Subject")} for mail in mails]
    return data
