from django.db import migrations


class Migration(migrations.Migration):
    dependencies = [("bookstore", "0004_address_changes")]
    operations = [
        # Finds order 0003105 for an update whose leading zeros a spreadsheet has dropped.
        migrations.RunSQL(
            "CREATE INDEX order_by_unpadded_number ON bookstore_order (ltrim(number, '0'))",
            "DROP INDEX order_by_unpadded_number",
        )
    ]
