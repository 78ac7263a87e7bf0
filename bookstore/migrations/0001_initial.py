import uuid

import django.db.models.deletion
import django.utils.timezone
from django.conf import settings
from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("auth", "0012_alter_user_first_name_max_length"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name="SignInLink",
            fields=[
                ("digest", models.CharField(max_length=64, primary_key=True, serialize=False)),
                ("expires_at", models.DateTimeField(db_index=True)),
            ],
            options={
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="Customer",
            fields=[
                (
                    "user",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.PROTECT,
                        primary_key=True,
                        serialize=False,
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                (
                    "language",
                    models.CharField(
                        blank=True, db_default="", max_length=2, verbose_name="language"
                    ),
                ),
                (
                    "erasure_requested_at",
                    models.DateTimeField(
                        blank=True, null=True, verbose_name="erasure requested at"
                    ),
                ),
                (
                    "erased_at",
                    models.DateTimeField(blank=True, null=True, verbose_name="erased at"),
                ),
            ],
            options={
                "verbose_name": "customer",
                "verbose_name_plural": "customers",
                "default_permissions": ["view"],
                "indexes": [
                    models.Index(
                        condition=models.Q(("erasure_requested_at__isnull", False)),
                        fields=["erasure_requested_at"],
                        name="waiting_erasures",
                    )
                ],
            },
        ),
        migrations.CreateModel(
            name="CustomerToken",
            fields=[
                ("digest", models.CharField(max_length=64, primary_key=True, serialize=False)),
                ("conversation", models.UUIDField(null=True)),
                ("turn", models.UUIDField(db_index=True, null=True)),
                ("parent", models.CharField(blank=True, db_default="", max_length=64)),
                ("expires_at", models.DateTimeField(db_index=True)),
                (
                    "customer",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, to="bookstore.customer"
                    ),
                ),
            ],
            options={
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="ErasedCustomer",
            fields=[
                (
                    "email_digest",
                    models.CharField(max_length=64, primary_key=True, serialize=False),
                ),
                (
                    "customer",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT, to="bookstore.customer"
                    ),
                ),
            ],
            options={
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="Order",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("number", models.CharField(max_length=32, unique=True, verbose_name="number")),
                (
                    "status",
                    models.CharField(
                        choices=[
                            ("unknown", "status unknown"),
                            ("pending", "pending"),
                            ("processing", "being prepared"),
                            ("held", "on hold for support"),
                            ("shipped", "shipped"),
                            ("delivered", "delivered"),
                            ("cancelled", "cancelled"),
                        ],
                        max_length=12,
                        verbose_name="status",
                    ),
                ),
                ("currency", models.CharField(max_length=3, verbose_name="currency")),
                (
                    "total",
                    models.DecimalField(decimal_places=2, max_digits=12, verbose_name="total"),
                ),
                (
                    "paid",
                    models.DecimalField(
                        blank=True, decimal_places=2, max_digits=12, null=True, verbose_name="paid"
                    ),
                ),
                (
                    "refunded_elsewhere",
                    models.DecimalField(
                        db_default=0,
                        decimal_places=2,
                        default=0,
                        max_digits=12,
                        verbose_name="refunded by the shop itself",
                    ),
                ),
                ("placed_at", models.DateTimeField(verbose_name="placed at")),
                (
                    "delivered_at",
                    models.DateTimeField(blank=True, null=True, verbose_name="delivered at"),
                ),
                (
                    "tracking",
                    models.CharField(
                        blank=True,
                        db_default="",
                        default="",
                        max_length=200,
                        verbose_name="tracking",
                    ),
                ),
                (
                    "address",
                    models.JSONField(
                        blank=True, db_default={}, default=dict, verbose_name="address"
                    ),
                ),
                (
                    "address_changed_at",
                    models.DateTimeField(blank=True, null=True, verbose_name="address changed at"),
                ),
                (
                    "cancelled_at",
                    models.DateTimeField(blank=True, null=True, verbose_name="cancelled here at"),
                ),
                (
                    "imported_at",
                    models.DateTimeField(blank=True, null=True, verbose_name="imported at"),
                ),
                (
                    "shop_updated_at",
                    models.DateTimeField(
                        blank=True, null=True, verbose_name="updated in the shop at"
                    ),
                ),
                (
                    "customer",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="orders",
                        to="bookstore.customer",
                        verbose_name="customer",
                    ),
                ),
            ],
            options={
                "verbose_name": "order",
                "verbose_name_plural": "orders",
                "default_permissions": ["view"],
            },
        ),
        migrations.CreateModel(
            name="Conflict",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "kind",
                    models.CharField(
                        choices=[
                            ("shipped", "Shipped although cancelled here"),
                            ("unexplained_refund", "A refund that we did not ask for"),
                            ("payment_changed", "The amount paid has changed"),
                            ("withdrawn_paid", "A payment that we had called off was made"),
                            ("paid_failed", "A refund reported as paid has failed"),
                        ],
                        default="shipped",
                        max_length=20,
                        verbose_name="what happened",
                    ),
                ),
                (
                    "amount",
                    models.DecimalField(
                        decimal_places=2, default=0, max_digits=12, verbose_name="amount"
                    ),
                ),
                (
                    "created_at",
                    models.DateTimeField(
                        default=django.utils.timezone.now, verbose_name="created at"
                    ),
                ),
                (
                    "resolution",
                    models.CharField(
                        blank=True,
                        choices=[
                            ("pay", "Pay what is still owed"),
                            ("paid", "The shop has already paid it"),
                            ("withdraw", "Do not pay"),
                            ("noted", "Dealt with in the shop"),
                        ],
                        default="",
                        max_length=8,
                        verbose_name="resolution",
                    ),
                ),
                (
                    "resolved_at",
                    models.DateTimeField(blank=True, null=True, verbose_name="resolved at"),
                ),
                ("note", models.TextField(blank=True, default="", verbose_name="internal note")),
                (
                    "resolved_by",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                (
                    "order",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="conflicts",
                        to="bookstore.order",
                        verbose_name="order",
                    ),
                ),
            ],
            options={
                "verbose_name": "conflict",
                "verbose_name_plural": "conflicts",
                "permissions": [("resolve_conflict", "Can resolve conflicts")],
                "default_permissions": ["view"],
            },
        ),
        migrations.CreateModel(
            name="OrderImport",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("name", models.CharField(default="", max_length=255, verbose_name="file")),
                (
                    "status",
                    models.CharField(
                        choices=[
                            ("queued", "waiting"),
                            ("running", "running"),
                            ("checked", "checked, not imported"),
                            ("imported", "imported"),
                            ("failed", "failed"),
                        ],
                        default="queued",
                        max_length=8,
                        verbose_name="status",
                    ),
                ),
                ("dry_run", models.BooleanField(default=False)),
                ("options", models.JSONField(blank=True, default=dict)),
                ("language", models.CharField(default="en", max_length=10)),
                ("upload", models.BinaryField(null=True)),
                ("digest", models.CharField(blank=True, db_index=True, default="", max_length=64)),
                (
                    "exported_at",
                    models.DateTimeField(
                        default=django.utils.timezone.now, verbose_name="exported at"
                    ),
                ),
                ("report", models.JSONField(blank=True, default=dict)),
                ("problems", models.JSONField(blank=True, default=list)),
                (
                    "created_at",
                    models.DateTimeField(
                        default=django.utils.timezone.now, verbose_name="created at"
                    ),
                ),
                (
                    "created_by",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                        verbose_name="by",
                    ),
                ),
            ],
            options={
                "verbose_name": "order import",
                "verbose_name_plural": "order imports",
                "default_permissions": ["view", "add"],
            },
        ),
        migrations.CreateModel(
            name="OrderLine",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("title", models.CharField(max_length=300, verbose_name="book")),
                ("quantity", models.PositiveIntegerField(default=1, verbose_name="copies")),
                (
                    "unit_price",
                    models.DecimalField(
                        blank=True,
                        decimal_places=2,
                        max_digits=12,
                        null=True,
                        verbose_name="price paid",
                    ),
                ),
                (
                    "returned",
                    models.PositiveIntegerField(db_default=0, default=0, verbose_name="returned"),
                ),
                (
                    "order",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="lines",
                        to="bookstore.order",
                    ),
                ),
            ],
            options={
                "verbose_name": "book",
                "verbose_name_plural": "books",
                "ordering": ["id"],
                "default_permissions": ["view"],
            },
        ),
        migrations.CreateModel(
            name="Refund",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "kind",
                    models.CharField(
                        choices=[
                            ("cancellation", "cancellation"),
                            ("return", "return"),
                            ("address", "address change"),
                        ],
                        max_length=12,
                        verbose_name="kind",
                    ),
                ),
                (
                    "route",
                    models.CharField(
                        choices=[("self_service", "self-service"), ("review", "review")],
                        max_length=12,
                        verbose_name="route",
                    ),
                ),
                (
                    "status",
                    models.CharField(
                        choices=[
                            ("awaiting_review", "awaiting review"),
                            ("declined", "declined"),
                            ("withdrawn", "withdrawn"),
                            ("due", "due"),
                            ("held", "held"),
                            ("failed", "failed"),
                            ("paid", "paid"),
                        ],
                        max_length=16,
                        verbose_name="status",
                    ),
                ),
                (
                    "amount",
                    models.DecimalField(decimal_places=2, max_digits=12, verbose_name="amount"),
                ),
                ("currency", models.CharField(max_length=3, verbose_name="currency")),
                (
                    "created_at",
                    models.DateTimeField(
                        db_index=True, default=django.utils.timezone.now, verbose_name="created at"
                    ),
                ),
                ("paid_at", models.DateTimeField(blank=True, null=True, verbose_name="paid at")),
                (
                    "attempt",
                    models.PositiveSmallIntegerField(
                        db_default=1, default=1, verbose_name="attempt"
                    ),
                ),
                (
                    "reference",
                    models.CharField(
                        blank=True,
                        db_default="",
                        default="",
                        max_length=200,
                        verbose_name="reference",
                    ),
                ),
                (
                    "customer",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="refunds",
                        to="bookstore.customer",
                        verbose_name="customer",
                    ),
                ),
                (
                    "order",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="refunds",
                        to="bookstore.order",
                        verbose_name="order",
                    ),
                ),
            ],
            options={
                "verbose_name": "refund",
                "verbose_name_plural": "refunds",
                "default_permissions": ["view"],
            },
        ),
        migrations.CreateModel(
            name="FailedRefund",
            fields=[],
            options={
                "verbose_name": "failed refund",
                "verbose_name_plural": "failed refunds",
                "proxy": True,
                "default_permissions": ["view"],
                "indexes": [],
                "constraints": [],
            },
            bases=("bookstore.refund",),
        ),
        migrations.CreateModel(
            name="Review",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "kind",
                    models.CharField(
                        choices=[
                            ("cancellation", "cancellation"),
                            ("return", "return"),
                            ("address", "address change"),
                        ],
                        max_length=12,
                        verbose_name="kind",
                    ),
                ),
                (
                    "status",
                    models.CharField(
                        choices=[
                            ("open", "waiting for support"),
                            ("accepted", "accepted, waiting for the books"),
                            ("received", "books received"),
                            ("approved", "approved"),
                            ("declined", "declined"),
                            ("withdrawn", "withdrawn"),
                            ("overtaken", "overtaken by the shop"),
                        ],
                        default="open",
                        max_length=12,
                        verbose_name="status",
                    ),
                ),
                (
                    "reason",
                    models.CharField(
                        choices=[
                            ("over_limit", "over the self-service limit"),
                            ("over_daily_limit", "over the daily limit"),
                            ("other_currency", "another currency"),
                            ("unknown_payment", "payment unknown"),
                            ("stale_import", "known only from an old file"),
                            ("return", "every return is reviewed"),
                        ],
                        max_length=20,
                        verbose_name="reason",
                    ),
                ),
                ("conversation", models.UUIDField(blank=True, null=True)),
                ("address", models.JSONField(blank=True, default=dict, verbose_name="new address")),
                ("customer_note", models.TextField(blank=True, verbose_name="customer's note")),
                (
                    "created_at",
                    models.DateTimeField(
                        default=django.utils.timezone.now, verbose_name="created at"
                    ),
                ),
                (
                    "received_at",
                    models.DateTimeField(blank=True, null=True, verbose_name="books received at"),
                ),
                ("reminded", models.BooleanField(db_default=False, default=False)),
                (
                    "decided_at",
                    models.DateTimeField(
                        blank=True, db_index=True, null=True, verbose_name="decided at"
                    ),
                ),
                (
                    "decline_reason",
                    models.TextField(blank=True, verbose_name="reason for the customer"),
                ),
                ("internal_note", models.TextField(blank=True, verbose_name="internal note")),
                (
                    "claimed_by",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                (
                    "customer",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="reviews",
                        to="bookstore.customer",
                        verbose_name="customer",
                    ),
                ),
                (
                    "decided_by",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                (
                    "order",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="reviews",
                        to="bookstore.order",
                        verbose_name="order",
                    ),
                ),
                (
                    "started_by",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
            options={
                "verbose_name": "review",
                "verbose_name_plural": "reviews",
                "permissions": [
                    ("decide_review", "Can decide reviews"),
                    ("act_for_customer", "Can start a cancellation or a return for a customer"),
                ],
                "default_permissions": ["view"],
            },
        ),
        migrations.CreateModel(
            name="ReturnLine",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("quantity", models.PositiveIntegerField()),
                ("refunded", models.PositiveIntegerField(db_default=0, default=0)),
                (
                    "line",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="bookstore.orderline",
                    ),
                ),
                (
                    "review",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="books",
                        to="bookstore.review",
                    ),
                ),
            ],
            options={
                "ordering": ["line_id"],
                "default_permissions": (),
            },
        ),
        migrations.AddField(
            model_name="refund",
            name="review",
            field=models.OneToOneField(
                blank=True,
                null=True,
                on_delete=django.db.models.deletion.PROTECT,
                to="bookstore.review",
            ),
        ),
        migrations.CreateModel(
            name="Mail",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("template", models.CharField(max_length=40, verbose_name="mail")),
                ("to_support", models.BooleanField(default=False, verbose_name="to support")),
                ("details", models.JSONField(db_default={}, default=dict)),
                (
                    "created_at",
                    models.DateTimeField(
                        default=django.utils.timezone.now, verbose_name="created at"
                    ),
                ),
                (
                    "status",
                    models.CharField(
                        choices=[
                            ("waiting", "waiting"),
                            ("sent", "sent"),
                            ("skipped", "skipped"),
                            ("failed", "failed"),
                        ],
                        default="waiting",
                        max_length=8,
                        verbose_name="status",
                    ),
                ),
                ("attempts", models.PositiveSmallIntegerField(default=0, verbose_name="attempts")),
                (
                    "next_attempt_at",
                    models.DateTimeField(
                        default=django.utils.timezone.now, verbose_name="next attempt"
                    ),
                ),
                ("error", models.CharField(blank=True, max_length=80, verbose_name="last error")),
                (
                    "customer",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        to="bookstore.customer",
                        verbose_name="customer",
                    ),
                ),
                (
                    "order",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        to="bookstore.order",
                        verbose_name="order",
                    ),
                ),
                (
                    "review",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        to="bookstore.review",
                    ),
                ),
            ],
            options={
                "verbose_name": "mail",
                "verbose_name_plural": "mail",
                "default_permissions": ["view"],
            },
        ),
        migrations.CreateModel(
            name="Approval",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("amount", models.DecimalField(decimal_places=2, max_digits=12)),
                ("books", models.JSONField(db_default=[], default=list)),
                ("policy", models.CharField(max_length=120)),
                ("at", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "agent",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                (
                    "review",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="approvals",
                        to="bookstore.review",
                    ),
                ),
            ],
            options={
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="ShopEvent",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "public_id",
                    models.UUIDField(default=uuid.uuid4, unique=True, verbose_name="webhook id"),
                ),
                (
                    "kind",
                    models.CharField(
                        choices=[
                            ("order.held", "Hold the shipment"),
                            ("order.released", "Release the shipment"),
                            ("order.cancelled", "Stop the shipment"),
                            ("order.address_changed", "Use the new address"),
                            ("refund.due", "Pay the refund"),
                            ("refund.held", "Do not pay the refund"),
                        ],
                        max_length=24,
                        verbose_name="what to do",
                    ),
                ),
                (
                    "amount",
                    models.DecimalField(
                        blank=True,
                        decimal_places=2,
                        max_digits=12,
                        null=True,
                        verbose_name="amount",
                    ),
                ),
                ("refund_attempt", models.PositiveSmallIntegerField(blank=True, null=True)),
                (
                    "payment_id",
                    models.UUIDField(
                        blank=True, db_index=True, null=True, verbose_name="payment id"
                    ),
                ),
                (
                    "channel",
                    models.CharField(
                        choices=[("list", "to-do list"), ("webhook", "webhook")],
                        default="list",
                        max_length=8,
                        verbose_name="channel",
                    ),
                ),
                (
                    "status",
                    models.CharField(
                        choices=[
                            ("open", "waiting"),
                            ("done", "done"),
                            ("stuck", "stuck"),
                            ("dropped", "no longer needed"),
                        ],
                        default="open",
                        max_length=8,
                        verbose_name="status",
                    ),
                ),
                (
                    "created_at",
                    models.DateTimeField(
                        default=django.utils.timezone.now, verbose_name="created at"
                    ),
                ),
                ("attempts", models.PositiveIntegerField(default=0, verbose_name="attempts")),
                (
                    "next_attempt_at",
                    models.DateTimeField(
                        default=django.utils.timezone.now, verbose_name="next attempt at"
                    ),
                ),
                ("done_at", models.DateTimeField(blank=True, null=True, verbose_name="done at")),
                (
                    "reference",
                    models.CharField(
                        blank=True, default="", max_length=200, verbose_name="reference"
                    ),
                ),
                (
                    "done_by",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                (
                    "order",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="events",
                        to="bookstore.order",
                        verbose_name="order",
                    ),
                ),
                (
                    "refund",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="events",
                        to="bookstore.refund",
                    ),
                ),
            ],
            options={
                "verbose_name": "webhook",
                "verbose_name_plural": "webhooks",
                "permissions": [("handle_shopevent", "Can tick off, resend and retry")],
                "default_permissions": ["view"],
            },
        ),
        migrations.CreateModel(
            name="Delivery",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("at", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "outcome",
                    models.CharField(
                        choices=[
                            ("delivered", "delivered"),
                            ("refused", "answered with an error"),
                            ("timed_out", "no answer in time"),
                            ("unreachable", "could not connect"),
                            ("broken", "the connection broke"),
                        ],
                        default="delivered",
                        max_length=12,
                    ),
                ),
                ("status_code", models.PositiveSmallIntegerField(blank=True, null=True)),
                ("milliseconds", models.PositiveIntegerField(default=0)),
                (
                    "event",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="deliveries",
                        to="bookstore.shopevent",
                    ),
                ),
            ],
            options={
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="ToDo",
            fields=[],
            options={
                "verbose_name": "thing to do in the shop",
                "verbose_name_plural": "to do in the shop",
                "proxy": True,
                "default_permissions": ["view"],
                "indexes": [],
                "constraints": [],
            },
            bases=("bookstore.shopevent",),
        ),
        migrations.AddIndex(
            model_name="order",
            index=models.Index(fields=["customer", "-placed_at"], name="order_by_customer"),
        ),
        migrations.AddConstraint(
            model_name="order",
            constraint=models.CheckConstraint(
                condition=models.Q(
                    ("paid__gte", 0), ("refunded_elsewhere__gte", 0), ("total__gte", 0)
                ),
                name="order_amounts_not_negative",
            ),
        ),
        migrations.AddIndex(
            model_name="conflict",
            index=models.Index(
                condition=models.Q(("resolved_at", None)), fields=["id"], name="open_conflicts"
            ),
        ),
        migrations.AddConstraint(
            model_name="conflict",
            constraint=models.UniqueConstraint(
                condition=models.Q(("resolved_at", None)),
                fields=("order", "kind"),
                name="one_open_conflict_of_a_kind",
            ),
        ),
        migrations.AddConstraint(
            model_name="orderline",
            constraint=models.CheckConstraint(
                condition=models.Q(("returned__lte", models.F("quantity"))),
                name="no_book_returned_twice",
            ),
        ),
        migrations.AddConstraint(
            model_name="orderline",
            constraint=models.CheckConstraint(
                condition=models.Q(("unit_price__gte", 0)), name="price_not_negative"
            ),
        ),
        migrations.AddIndex(
            model_name="review",
            index=models.Index(fields=["status", "created_at"], name="review_queue"),
        ),
        migrations.AddConstraint(
            model_name="review",
            constraint=models.UniqueConstraint(
                condition=models.Q(("status", "open"), models.Q(("kind", "return"), _negated=True)),
                fields=("order",),
                name="one_hold_per_order",
            ),
        ),
        migrations.AddConstraint(
            model_name="returnline",
            constraint=models.CheckConstraint(
                condition=models.Q(("refunded__lte", models.F("quantity"))),
                name="refunded_only_if_returned",
            ),
        ),
        migrations.AddIndex(
            model_name="refund",
            index=models.Index(fields=["status", "id"], name="refund_by_status"),
        ),
        migrations.AddConstraint(
            model_name="refund",
            constraint=models.CheckConstraint(
                condition=models.Q(("amount__gte", 0)), name="refund_not_negative"
            ),
        ),
        migrations.AddConstraint(
            model_name="refund",
            constraint=models.UniqueConstraint(
                condition=models.Q(
                    ("kind", "cancellation"),
                    models.Q(("status__in", ["declined", "withdrawn"]), _negated=True),
                ),
                fields=("order",),
                name="one_cancellation_refund",
            ),
        ),
        migrations.AddIndex(
            model_name="mail",
            index=models.Index(
                condition=models.Q(("status__in", ["waiting", "failed"])),
                fields=["status", "next_attempt_at"],
                name="mail_unsent",
            ),
        ),
        migrations.AddConstraint(
            model_name="approval",
            constraint=models.UniqueConstraint(fields=("review", "agent"), name="one_yes_each"),
        ),
        migrations.AddIndex(
            model_name="shopevent",
            index=models.Index(fields=["channel", "status", "id"], name="event_by_status"),
        ),
        migrations.AddIndex(
            model_name="shopevent",
            index=models.Index(
                condition=models.Q(("channel", "webhook"), ("status", "open")),
                fields=["next_attempt_at"],
                name="webhooks_to_send",
            ),
        ),
        migrations.AddConstraint(
            model_name="shopevent",
            constraint=models.UniqueConstraint(
                condition=models.Q(("kind", "refund.due"), ("status__in", ["open", "stuck"])),
                fields=("refund",),
                name="refund_asked_for_once",
            ),
        ),
    ]
