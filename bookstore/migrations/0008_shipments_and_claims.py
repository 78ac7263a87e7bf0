import django.db.models.deletion
import django.db.models.expressions
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("bookstore", "0007_action_kinds"),
    ]

    operations = [
        migrations.CreateModel(
            name="Photo",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("data", models.BinaryField()),
            ],
            options={
                "ordering": ["id"],
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="Product",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("sku", models.CharField(max_length=100, unique=True, verbose_name="SKU")),
                ("title", models.CharField(max_length=300, verbose_name="book")),
                (
                    "author",
                    models.CharField(
                        blank=True, db_default="", max_length=300, verbose_name="author"
                    ),
                ),
                (
                    "price",
                    models.DecimalField(
                        blank=True, decimal_places=2, max_digits=12, null=True, verbose_name="price"
                    ),
                ),
                ("currency", models.CharField(max_length=3, verbose_name="currency")),
                ("stock", models.IntegerField(blank=True, null=True, verbose_name="stock")),
                (
                    "release_date",
                    models.DateField(blank=True, null=True, verbose_name="release date"),
                ),
                ("url", models.URLField(blank=True, db_default="", max_length=500)),
                ("description", models.TextField(blank=True, db_default="")),
            ],
            options={
                "verbose_name": "product",
                "verbose_name_plural": "products",
                "default_permissions": ["view"],
            },
        ),
        migrations.CreateModel(
            name="Shipment",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "carrier",
                    models.CharField(
                        blank=True, db_default="", max_length=100, verbose_name="carrier"
                    ),
                ),
                (
                    "tracking_number",
                    models.CharField(
                        blank=True, db_default="", max_length=200, verbose_name="tracking"
                    ),
                ),
                ("tracking_url", models.URLField(blank=True, db_default="", max_length=500)),
                ("shipped_at", models.DateTimeField(blank=True, null=True)),
                ("expected_at", models.DateTimeField(blank=True, null=True)),
                ("delivered_at", models.DateTimeField(blank=True, null=True)),
                ("copies", models.JSONField(blank=True, null=True)),
            ],
            options={
                "ordering": ["id"],
                "default_permissions": (),
            },
        ),
        migrations.RemoveConstraint(
            model_name="orderline",
            name="no_book_returned_twice",
        ),
        migrations.AddField(
            model_name="order",
            name="invoice_url",
            field=models.URLField(
                blank=True, db_default="", default="", max_length=500, verbose_name="invoice"
            ),
        ),
        migrations.AddField(
            model_name="orderline",
            name="author",
            field=models.CharField(
                blank=True, db_default="", default="", max_length=300, verbose_name="author"
            ),
        ),
        migrations.AddField(
            model_name="orderline",
            name="cancelled",
            field=models.PositiveIntegerField(db_default=0, default=0, verbose_name="cancelled"),
        ),
        migrations.AddField(
            model_name="orderline",
            name="refunded_quantity",
            field=models.PositiveIntegerField(db_default=0, default=0),
        ),
        migrations.AddField(
            model_name="orderline",
            name="release_date",
            field=models.DateField(blank=True, null=True, verbose_name="release date"),
        ),
        migrations.AddField(
            model_name="orderline",
            name="type",
            field=models.CharField(
                choices=[
                    ("physical", "printed book"),
                    ("digital", "digital item"),
                    ("gift_card", "gift card"),
                ],
                db_default="physical",
                default="physical",
                max_length=12,
            ),
        ),
        migrations.AddField(
            model_name="refund",
            name="copies",
            field=models.JSONField(blank=True, db_default=[], default=list),
        ),
        migrations.AddField(
            model_name="review",
            name="granted_remedy",
            field=models.CharField(
                blank=True,
                choices=[("refund", "refund"), ("replacement", "replacement")],
                db_default="",
                default="",
                max_length=12,
            ),
        ),
        migrations.AddField(
            model_name="review",
            name="problem",
            field=models.CharField(
                blank=True,
                choices=[
                    ("damaged", "damaged"),
                    ("wrong", "wrong book"),
                    ("missing", "missing from the parcel"),
                    ("not_received", "parcel not received"),
                ],
                db_default="",
                default="",
                max_length=12,
            ),
        ),
        migrations.AddField(
            model_name="review",
            name="remedy",
            field=models.CharField(
                blank=True,
                choices=[("refund", "refund"), ("replacement", "replacement")],
                db_default="",
                default="",
                max_length=12,
            ),
        ),
        migrations.AddField(
            model_name="shopevent",
            name="copies",
            field=models.JSONField(blank=True, db_default=[], default=list),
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
                    ("stale_import", "known only from an old file"),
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
            name="kind",
            field=models.CharField(
                choices=[
                    ("order.held", "Hold the shipment"),
                    ("order.released", "Release the shipment"),
                    ("order.cancelled", "Stop the shipment"),
                    ("order.items_cancelled", "Remove books from the order"),
                    ("order.replacement_due", "Send a replacement"),
                    ("order.address_changed", "Use the new address"),
                    ("refund.due", "Pay the refund"),
                    ("refund.held", "Do not pay the refund"),
                ],
                max_length=24,
                verbose_name="what to do",
            ),
        ),
        migrations.AddConstraint(
            model_name="orderline",
            constraint=models.CheckConstraint(
                condition=models.Q(
                    (
                        "returned__lte",
                        django.db.models.expressions.CombinedExpression(
                            models.F("quantity"), "-", models.F("cancelled")
                        ),
                    )
                ),
                name="no_book_returned_twice",
            ),
        ),
        migrations.AddField(
            model_name="photo",
            name="review",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.CASCADE,
                related_name="photos",
                to="bookstore.review",
            ),
        ),
        migrations.AddField(
            model_name="shipment",
            name="order",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.CASCADE,
                related_name="shipments",
                to="bookstore.order",
            ),
        ),
    ]
