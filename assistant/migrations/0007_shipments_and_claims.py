from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("assistant", "0006_action_kinds"),
        ("bookstore", "0008_shipments_and_claims"),
    ]

    operations = [
        migrations.RemoveConstraint(
            model_name="card",
            name="card_has_known_codes",
        ),
        migrations.AddField(
            model_name="card",
            name="options",
            field=models.JSONField(blank=True, db_default={}, default=dict),
        ),
        migrations.AddField(
            model_name="card",
            name="selected",
            field=models.JSONField(blank=True, db_default=[], default=list),
        ),
        migrations.AddField(
            model_name="turn",
            name="dialogue",
            field=models.JSONField(blank=True, db_default={}, default=dict),
        ),
        migrations.AddField(
            model_name="turn",
            name="reply",
            field=models.JSONField(blank=True, null=True),
        ),
        migrations.AlterField(
            model_name="card",
            name="kind",
            field=models.CharField(
                choices=[
                    ("cancellation", "cancellation"),
                    ("item_cancellation", "cancellation of some books"),
                    ("return", "return"),
                    ("problem", "problem report"),
                    ("address", "address change"),
                    ("withdrawal", "withdrawal of a request"),
                    ("hand_over", "hand-over"),
                ],
                max_length=24,
                verbose_name="kind",
            ),
        ),
        migrations.AlterField(
            model_name="card",
            name="review_reason",
            field=models.CharField(
                blank=True,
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
                verbose_name="why",
            ),
        ),
        migrations.AddConstraint(
            model_name="card",
            constraint=models.CheckConstraint(
                condition=models.Q(
                    (
                        "review_reason__in",
                        [
                            "",
                            "over_limit",
                            "over_daily_limit",
                            "over_address_limit",
                            "country_changed",
                            "other_currency",
                            "stale_import",
                            "return",
                            "late_return",
                            "problem",
                            "digital_item",
                            "unknown_payment",
                            "pay_on_delivery",
                            "unknown_refunds",
                            "unread_refund",
                            "unread_fulfilment",
                            "total_changed",
                            "shop_pending",
                            "unverified_refund",
                            "refunds_decreased",
                            "contradicted",
                            "legacy_import",
                            "restored",
                            "unexplained_discount",
                            "line_changed",
                            "shop_refund",
                            "partly_paid",
                            "unknown_price",
                        ],
                    ),
                    models.Q(
                        models.Q(
                            (
                                "kind__in",
                                [
                                    "cancellation",
                                    "item_cancellation",
                                    "return",
                                    "problem",
                                    "address",
                                    "withdrawal",
                                ],
                            ),
                            ("order__isnull", False),
                        ),
                        models.Q(("kind", "hand_over"), ("order", None)),
                        _connector="OR",
                    ),
                ),
                name="card_has_known_codes",
            ),
        ),
    ]
