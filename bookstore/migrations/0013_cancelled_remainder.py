from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("bookstore", "0012_refunded_shipping")]

    operations = [
        migrations.AddField(
            model_name="order",
            name="is_remainder_cancelled",
            field=models.BooleanField(db_default=False, default=False),
        ),
    ]
