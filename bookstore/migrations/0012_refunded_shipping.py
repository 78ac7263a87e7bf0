from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("bookstore", "0011_items_shipped_conflict")]

    operations = [
        migrations.AddField(
            model_name="review",
            name="refunded_shipping",
            field=models.DecimalField(db_default=0, decimal_places=2, default=0, max_digits=12),
        )
    ]
