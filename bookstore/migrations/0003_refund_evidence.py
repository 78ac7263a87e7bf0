from django.db import migrations, models

# A total that does not fit the column is no real price, and becomes unknown.
DERIVE_LINE_TOTALS = """
UPDATE bookstore_orderline SET total = CASE WHEN total * quantity < 1e10 THEN total * quantity END
WHERE quantity <> 1
"""
# Format version 1 guessed payments and refunds from platforms' exports, and did not record which
# file an order came from.
DOUBT_GUESSED_ORDERS = """
UPDATE bookstore_order SET doubts = '["legacy_import"]'
WHERE imported_at IS NOT NULL AND status <> 'cancelled' AND EXISTS (
    SELECT FROM bookstore_orderimport
    WHERE status = 'imported' AND report ->> 'layout' IN ('Shopify', 'WooCommerce')
)
"""


class Migration(migrations.Migration):
    dependencies = [
        ("bookstore", "0002_invariants"),
    ]

    operations = [
        migrations.RemoveConstraint(
            model_name="orderline",
            name="price_not_negative",
        ),
        migrations.RenameField(model_name="orderline", old_name="unit_price", new_name="total"),
        migrations.AddField(
            model_name="order",
            name="doubts",
            field=models.JSONField(blank=True, db_default=[], default=list, verbose_name="doubts"),
        ),
        migrations.AddField(
            model_name="order",
            name="restored_at",
            field=models.DateTimeField(blank=True, null=True, verbose_name="restored at"),
        ),
        migrations.AddField(
            model_name="order",
            name="shipping_total",
            field=models.DecimalField(
                blank=True, decimal_places=2, max_digits=12, null=True, verbose_name="shipping"
            ),
        ),
        migrations.AddField(
            model_name="orderline",
            name="sku",
            field=models.CharField(
                blank=True, db_default="", default="", max_length=100, verbose_name="SKU"
            ),
        ),
        migrations.AddField(
            model_name="refund",
            name="in_shop_total",
            field=models.BooleanField(blank=True, null=True),
        ),
        migrations.AlterField(
            model_name="conflict",
            name="kind",
            field=models.CharField(
                choices=[
                    ("shipped", "Shipped although cancelled here"),
                    ("unexplained_refund", "A refund that we did not ask for"),
                    ("payment_changed", "The amount paid has changed"),
                    ("withdrawn_paid", "A payment that we had called off was made"),
                    ("paid_failed", "A refund reported as paid has failed"),
                    ("unverified_refund", "A recorded refund may have moved no money"),
                    ("new_doubt", "The shop's data now puts the refund in doubt"),
                    ("address_overtaken", "Shipped before the address was changed"),
                    ("restored", "Unpaid in a restored backup"),
                ],
                default="shipped",
                max_length=20,
                verbose_name="what happened",
            ),
        ),
        migrations.AlterField(
            model_name="conflict",
            name="resolution",
            field=models.CharField(
                blank=True,
                choices=[
                    ("pay", "Pay what is still owed"),
                    ("paid", "The shop has already paid it"),
                    ("withdraw", "Do not pay"),
                    ("noted", "Dealt with in the shop"),
                    ("included", "The shop's total includes our paid refunds"),
                ],
                default="",
                max_length=8,
                verbose_name="resolution",
            ),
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
        migrations.AddConstraint(
            model_name="orderline",
            constraint=models.CheckConstraint(
                condition=models.Q(("total__gte", 0)), name="line_total_not_negative"
            ),
        ),
        migrations.RunSQL(DERIVE_LINE_TOTALS),
        migrations.RunSQL(DOUBT_GUESSED_ORDERS),
    ]
