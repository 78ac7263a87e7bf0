from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("assistant", "0008_guests")]
    operations = [
        migrations.AddIndex(
            model_name="turn",
            index=models.Index(
                condition=models.Q(("reply__isnull", True)),
                fields=["customer"],
                name="turn_without_reply",
            ),
        ),
    ]
