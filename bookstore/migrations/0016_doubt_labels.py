from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("bookstore", "0015_name_index"),
    ]

    operations = [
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
                    ("unread_refund", "the shop shows a refund that we cannot read"),
                    ("unread_fulfilment", "the shop shows signs that books have shipped"),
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
    ]
