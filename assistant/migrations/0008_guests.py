from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("assistant", "0007_shipments_and_claims"),
        ("bookstore", "0009_guests"),
    ]

    operations = [
        migrations.AddField(
            model_name="turn",
            name="is_guest",
            field=models.BooleanField(db_default=False, default=False),
        ),
        migrations.AddIndex(
            model_name="turn",
            index=models.Index(
                condition=models.Q(("is_guest", True)), fields=["created_at"], name="guest_turns"
            ),
        ),
    ]
