import django.db.models.deletion
import django.utils.timezone
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("bookstore", "0013_cancelled_remainder"),
    ]

    operations = [
        migrations.CreateModel(
            name="ShopConnection",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("url", models.CharField(max_length=500, unique=True)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("is_writing_enabled", models.BooleanField(default=False)),
                ("order_cursor", models.JSONField(default=dict)),
                ("product_cursor", models.JSONField(default=dict)),
                ("pass_started_at", models.DateTimeField(null=True)),
                ("read_count", models.PositiveIntegerField(default=0)),
                ("total_count", models.PositiveIntegerField(null=True)),
                ("synced_at", models.DateTimeField(null=True)),
                ("products_synced_at", models.DateTimeField(null=True)),
                ("progressed_at", models.DateTimeField(null=True)),
                ("error", models.CharField(blank=True, default="", max_length=300)),
                ("are_credentials_rejected", models.BooleanField(default=False)),
                ("paused_until", models.DateTimeField(null=True)),
                ("is_outage_reported", models.BooleanField(default=False)),
                ("webhooks_checked_at", models.DateTimeField(null=True)),
                ("webhook_error", models.CharField(blank=True, default="", max_length=300)),
                ("webhook_received_at", models.DateTimeField(null=True)),
            ],
            options={
                "verbose_name": "shop connection",
                "verbose_name_plural": "shop connection",
                "default_permissions": ["view", "change"],
            },
        ),
        migrations.AddField(
            model_name="shopevent",
            name="error",
            field=models.CharField(blank=True, db_default="", default="", max_length=300),
        ),
        migrations.AddField(
            model_name="shopevent",
            name="job_id",
            field=models.CharField(blank=True, db_default="", default="", max_length=200),
        ),
        migrations.AddField(
            model_name="shopevent",
            name="reason",
            field=models.CharField(
                blank=True,
                choices=[
                    ("read_only", "Writing to the shop is switched off"),
                    ("unsupported", "The connector cannot do this"),
                    ("refused", "The shop refused it"),
                    ("unreachable", "The shop could not be reached"),
                    (
                        "unclear",
                        "It was sent, and may have been done: look it up in the shop first",
                    ),
                    ("unreadable", "The order could not be read from the shop"),
                    ("shipped", "The order has shipped"),
                    ("not_cancelled", "The order is not cancelled in the shop"),
                    ("blocked", "An earlier item of this order is on the list"),
                    ("restored", "It comes from a restored backup, and may have been done"),
                ],
                db_default="",
                default="",
                max_length=16,
                verbose_name="reason",
            ),
        ),
        migrations.AddField(
            model_name="shopevent",
            name="sent_at",
            field=models.DateTimeField(blank=True, null=True),
        ),
        migrations.AlterField(
            model_name="review",
            name="reason",
            field=models.CharField(
                choices=[
                    ("over_limit", "over the self-service limit"),
                    ("over_daily_limit", "over the daily limit"),
                    ("over_address_limit", "over the daily limit of address changes"),
                    ("country_changed", "the country changes or is unknown"),
                    ("other_currency", "another currency"),
                    ("stale_import", "not recently confirmed by the shop"),
                    ("return", "every return is reviewed"),
                    ("late_return", "a return after the return period"),
                    ("problem", "every problem report is reviewed"),
                    ("digital_item", "it has a digital item or a gift card"),
                    ("unknown_payment", "payment unknown"),
                    ("pay_on_delivery", "it may be payable on delivery"),
                    ("unknown_refunds", "the export does not show refunds"),
                    ("unread_refund", "the file shows signs of a refund that we cannot read"),
                    ("unread_fulfilment", "the file shows signs that books have shipped"),
                    ("total_changed", "the total changed after the payment"),
                    ("shop_pending", "the shop reported it as pending, failed or on hold"),
                    ("unverified_refund", "a recorded refund may have moved no money"),
                    ("refunds_decreased", "the shop's refund total went down"),
                    ("contradicted", "an update contradicted the order and was not applied"),
                    ("legacy_import", "not imported again since the upgrade"),
                    ("restored", "a restored backup may lack its latest changes"),
                    ("unexplained_discount", "the books add up to more than the order"),
                    ("line_changed", "the shop removed copies that are in a return"),
                    ("shop_refund", "the shop may already have refunded these books"),
                    ("partly_paid", "the order was not paid in full"),
                    ("unknown_price", "the price of a book is unknown"),
                ],
                max_length=20,
                verbose_name="reason",
            ),
        ),
        migrations.AlterField(
            model_name="shopevent",
            name="channel",
            field=models.CharField(
                choices=[
                    ("list", "to-do list"),
                    ("webhook", "webhook"),
                    ("connector", "connector"),
                ],
                default="list",
                max_length=12,
                verbose_name="channel",
            ),
        ),
        migrations.CreateModel(
            name="RefreshRequest",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("resource", models.CharField(max_length=8)),
                ("external_id", models.CharField(max_length=100)),
                ("requested_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("next_attempt_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("failed_at", models.DateTimeField(null=True)),
            ],
            options={
                "default_permissions": (),
                "constraints": [
                    models.UniqueConstraint(
                        fields=("resource", "external_id"), name="one_refresh_for_a_record"
                    )
                ],
            },
        ),
        migrations.CreateModel(
            name="OrderLink",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("external_id", models.CharField(max_length=100, unique=True)),
                (
                    "customer_external_id",
                    models.CharField(blank=True, db_index=True, default="", max_length=100),
                ),
                ("read_at", models.DateTimeField()),
                ("problem", models.CharField(blank=True, default="", max_length=300)),
                (
                    "order",
                    models.OneToOneField(
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="link",
                        to="bookstore.order",
                    ),
                ),
            ],
            options={
                "default_permissions": (),
                "indexes": [
                    models.Index(
                        condition=models.Q(("problem", ""), _negated=True),
                        fields=["id"],
                        name="unreadable_orders",
                    )
                ],
            },
        ),
    ]
