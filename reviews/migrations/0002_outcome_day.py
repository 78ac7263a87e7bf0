from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("reviews", "0001_initial"),
    ]

    operations = [
        migrations.CreateModel(
            name="OutcomeDay",
            fields=[
                ("date", models.DateField(primary_key=True, serialize=False)),
                ("counters", models.JSONField()),
            ],
            options={
                "default_permissions": (),
            },
        ),
    ]
