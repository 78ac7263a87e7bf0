from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("bookstore", "0001_initial"),
    ]

    operations = [
        migrations.CreateModel(
            name="Day",
            fields=[
                ("date", models.DateField(primary_key=True, serialize=False)),
                ("figures", models.JSONField()),
                ("totals", models.JSONField()),
                ("counted_at", models.DateTimeField()),
            ],
            options={
                "verbose_name": "dashboard",
                "verbose_name_plural": "dashboard",
                "default_permissions": ["view"],
            },
        ),
        migrations.CreateModel(
            name="RefundTrace",
            fields=[],
            options={
                "proxy": True,
                "default_permissions": (),
                "indexes": [],
                "constraints": [],
            },
            bases=("bookstore.refund",),
        ),
    ]
