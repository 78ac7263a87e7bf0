"""Every table that can hold something about a customer, and what erasure does to it.

Export and erasure both read this. A test fails for a new model or text field that it leaves out.
"""

from dataclasses import dataclass
from typing import Any

from django.apps import apps
from django.contrib.admin.models import LogEntry
from django.contrib.sessions.models import Session
from django.db.models import Q, QuerySet


@dataclass(frozen=True)
class DataTable:
    model: str
    # The lookup that leads to the customer's id.
    owner_lookup: str
    # Erasure deletes the rows if `delete`. Otherwise it resets `cleared` and leaves `retained`.
    delete: bool = False
    cleared: tuple[str, ...] = ()
    # Text fields that are part of the financial record, or hold only codes.
    retained: tuple[str, ...] = ()
    # Left out of the export, since they would let its reader sign in.
    secret: tuple[str, ...] = ()

    def get_rows(self, customer_id: int) -> QuerySet[Any]:
        rows: QuerySet[Any] = apps.get_model(self.model)._default_manager.all()
        return rows.filter(**{self.owner_lookup: customer_id})


class SessionTable(DataTable):
    def get_rows(self, customer_id: int) -> QuerySet[Session]:
        """A session's user id is inside its signed data, so all sessions are decoded."""
        sessions = Session.objects.iterator()
        keys = [
            s.pk for s in sessions if s.get_decoded().get(self.owner_lookup) == str(customer_id)
        ]
        return Session.objects.filter(pk__in=keys)


class AdminLogTable(DataTable):
    def get_rows(self, customer_id: int) -> QuerySet[LogEntry]:
        about_customer = Q(content_type__model__in=["user", "customer"], object_id=str(customer_id))
        return LogEntry.objects.filter(about_customer | Q(**{self.owner_lookup: customer_id}))


PERSONAL_DATA = [
    DataTable(
        "auth.User",
        "pk",
        cleared=("first_name", "last_name", "email", "last_login"),
        # Erasure replaces these two itself.
        retained=("username", "password"),
        secret=("password",),
    ),
    DataTable(
        "bookstore.Customer", "pk", cleared=("language", "erasure_requested_at", "contact_email")
    ),
    # The financial record is retained, under the customer's id.
    DataTable(
        "bookstore.Order",
        "customer",
        cleared=("address", "tracking", "invoice_url"),
        retained=("number", "currency", "doubts"),
    ),
    DataTable("bookstore.OrderLine", "order__customer", retained=("title", "sku", "author")),
    DataTable(
        "bookstore.Refund", "customer", cleared=("reference",), retained=("currency", "copies")
    ),
    DataTable(
        "bookstore.Review",
        "customer",
        cleared=("address", "customer_note", "decline_reason", "internal_note", "conversation"),
    ),
    DataTable(
        "bookstore.Shipment",
        "order__customer",
        cleared=("tracking_number", "tracking_url"),
        retained=("carrier", "copies"),
    ),
    DataTable("bookstore.AddressChange", "customer", cleared=("previous_address",)),
    DataTable("bookstore.Approval", "review__customer", retained=("books", "policy")),
    DataTable("bookstore.ReturnLine", "review__customer"),
    DataTable("bookstore.Photo", "review__customer", delete=True),
    DataTable("bookstore.Conflict", "order__customer", cleared=("note",)),
    DataTable(
        "bookstore.ShopEvent",
        "order__customer",
        cleared=("reference", "error"),
        retained=("copies", "job_id"),
    ),
    DataTable("bookstore.OrderLink", "order__customer", delete=True),
    DataTable("bookstore.Delivery", "event__order__customer"),
    DataTable("bookstore.ErasedCustomer", "customer", retained=("email_digest",)),
    DataTable(
        "audit.AuditEntry",
        "customer_id",
        retained=("tool", "arguments", "reason", "result", "order", "currency", "policy"),
    ),
    # Chats and mail
    DataTable("assistant.Card", "customer", delete=True),
    DataTable("assistant.Turn", "customer", delete=True),
    DataTable("assistant.Message", "conversation__customer", delete=True),
    DataTable("assistant.Conversation", "customer", delete=True),
    DataTable("bookstore.Mail", "customer", delete=True, secret=("details",)),
    # Credentials
    DataTable("bookstore.CustomerToken", "customer", delete=True, secret=("digest",)),
    SessionTable(
        "sessions.Session", "_auth_user_id", delete=True, secret=("session_key", "session_data")
    ),
    DataTable("oauth2_provider.Grant", "user", delete=True, secret=("code", "code_challenge")),
    DataTable(
        "oauth2_provider.RefreshToken", "user", delete=True, secret=("token", "token_checksum")
    ),
    DataTable(
        "oauth2_provider.AccessToken", "user", delete=True, secret=("token", "token_checksum")
    ),
    DataTable("oauth2_provider.IDToken", "user", delete=True),
    DataTable(
        "oauth2_provider.DeviceGrant", "user", delete=True, secret=("device_code", "user_code")
    ),
    DataTable("oauth2_provider.Application", "user", delete=True, secret=("client_secret",)),
    DataTable("otp_totp.TOTPDevice", "user", delete=True, secret=("key",)),
    DataTable("otp_static.StaticToken", "device__user", delete=True, secret=("token",)),
    DataTable("otp_static.StaticDevice", "user", delete=True),
    AdminLogTable("admin.LogEntry", "user", delete=True),
]

# Every other model, with the reason why no row of it is any one customer's.
NON_PERSONAL_MODELS = {
    "assistant.HelpArticle": "the shop's own content",
    "assistant.SavedReply": "the shop's own content",
    "assistant.Switch": "names of tools",
    "audit.Seal": "digests of audit entries",
    "auth.Group": "staff groups",
    "auth.Permission": "names of permissions",
    "bookstore.OrderImport": "about many customers; every erasure drops all files and quoted cells",
    "bookstore.Product": "the shop's catalogue",
    "bookstore.ProductTerm": "the shop's catalogue",
    "bookstore.ProductWord": "the shop's catalogue",
    "bookstore.RefreshRequest": "the platform's ids of records, until they have been read",
    "bookstore.ShopConnection": "the connector's cursors and errors",
    "bookstore.SignInLink": "digests of used links",
    "contenttypes.ContentType": "names of models",
    "reviews.Day": "sums over all customers",
    "reviews.OutcomeDay": "sums over all customers",
}
