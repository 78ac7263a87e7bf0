import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("bookstore", "0009_guests"),
    ]

    operations = [
        migrations.CreateModel(
            name="ProductWord",
            fields=[
                ("word", models.TextField(db_collation="C", primary_key=True, serialize=False)),
            ],
            options={
                "default_permissions": [],
            },
        ),
        migrations.AddField(
            model_name="product",
            name="isbn",
            field=models.CharField(blank=True, db_default="", max_length=13, verbose_name="ISBN"),
        ),
        migrations.CreateModel(
            name="ProductTerm",
            fields=[
                (
                    "pk",
                    models.CompositePrimaryKey(
                        "term",
                        "product",
                        blank=True,
                        editable=False,
                        primary_key=True,
                        serialize=False,
                    ),
                ),
                ("term", models.TextField(db_collation="C")),
                (
                    "product",
                    models.ForeignKey(
                        db_constraint=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="bookstore.product",
                    ),
                ),
            ],
            options={
                "default_permissions": [],
            },
        ),
    ]
