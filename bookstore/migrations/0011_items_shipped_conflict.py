from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("bookstore", "0010_product_search"),
    ]

    operations = [
        migrations.AlterField(
            model_name="conflict",
            name="kind",
            field=models.CharField(
                choices=[
                    ("shipped", "Shipped although cancelled here"),
                    ("items_shipped", "Books shipped although cancelled here"),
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
    ]
