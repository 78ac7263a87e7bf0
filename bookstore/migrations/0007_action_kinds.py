from django.conf import settings
from django.db import migrations, models

import bookstore.core.action_kinds


class Migration(migrations.Migration):
    dependencies = [
        ("bookstore", "0006_session_backend"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.RemoveConstraint(
            model_name="review",
            name="one_hold_per_order",
        ),
        migrations.AlterField(
            model_name="refund",
            name="kind",
            field=models.CharField(
                choices=bookstore.core.action_kinds.get_review_kind_choices,
                max_length=24,
                verbose_name="kind",
            ),
        ),
        migrations.AlterField(
            model_name="review",
            name="kind",
            field=models.CharField(
                choices=bookstore.core.action_kinds.get_review_kind_choices,
                max_length=24,
                verbose_name="kind",
            ),
        ),
        migrations.AddConstraint(
            model_name="review",
            constraint=models.UniqueConstraint(
                condition=models.Q(("kind__in", ["cancellation", "address"]), ("status", "open")),
                fields=("order",),
                name="one_hold_per_order",
            ),
        ),
    ]
