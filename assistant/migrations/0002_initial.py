import django.db.models.deletion
from django.conf import settings
from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("assistant", "0001_initial"),
        ("bookstore", "0001_initial"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.AddField(
            model_name="card",
            name="customer",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.PROTECT,
                related_name="cards",
                to="bookstore.customer",
                verbose_name="customer",
            ),
        ),
        migrations.AddField(
            model_name="card",
            name="order",
            field=models.ForeignKey(
                null=True,
                on_delete=django.db.models.deletion.PROTECT,
                related_name="cards",
                to="bookstore.order",
                verbose_name="order",
            ),
        ),
        migrations.AddField(
            model_name="card",
            name="review",
            field=models.ForeignKey(
                null=True,
                on_delete=django.db.models.deletion.PROTECT,
                related_name="cards",
                to="bookstore.review",
            ),
        ),
        migrations.AddField(
            model_name="conversation",
            name="agent",
            field=models.ForeignKey(
                blank=True,
                null=True,
                on_delete=django.db.models.deletion.SET_NULL,
                related_name="+",
                to=settings.AUTH_USER_MODEL,
            ),
        ),
        migrations.AddField(
            model_name="conversation",
            name="customer",
            field=models.ForeignKey(
                db_index=False,
                on_delete=django.db.models.deletion.PROTECT,
                related_name="conversations",
                to="bookstore.customer",
                verbose_name="customer",
            ),
        ),
        migrations.AddField(
            model_name="card",
            name="conversation",
            field=models.ForeignKey(
                null=True,
                on_delete=django.db.models.deletion.CASCADE,
                related_name="cards",
                to="assistant.conversation",
            ),
        ),
        migrations.AddConstraint(
            model_name="helparticle",
            constraint=models.UniqueConstraint(fields=("slug", "language"), name="one_article"),
        ),
        migrations.AddField(
            model_name="message",
            name="author",
            field=models.ForeignKey(
                null=True,
                on_delete=django.db.models.deletion.SET_NULL,
                related_name="+",
                to=settings.AUTH_USER_MODEL,
            ),
        ),
        migrations.AddField(
            model_name="message",
            name="conversation",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.CASCADE,
                related_name="messages",
                to="assistant.conversation",
            ),
        ),
        migrations.AddField(
            model_name="turn",
            name="conversation",
            field=models.ForeignKey(
                db_index=False,
                on_delete=django.db.models.deletion.CASCADE,
                related_name="turns",
                to="assistant.conversation",
            ),
        ),
        migrations.AddField(
            model_name="turn",
            name="customer",
            field=models.ForeignKey(
                db_index=False,
                on_delete=django.db.models.deletion.PROTECT,
                related_name="turns",
                to="bookstore.customer",
            ),
        ),
        migrations.AddField(
            model_name="card",
            name="turn",
            field=models.ForeignKey(
                null=True,
                on_delete=django.db.models.deletion.CASCADE,
                related_name="cards",
                to="assistant.turn",
            ),
        ),
        migrations.AddIndex(
            model_name="conversation",
            index=models.Index(fields=["customer", "-active_at"], name="conversation_by_customer"),
        ),
        migrations.AddIndex(
            model_name="conversation",
            index=models.Index(
                condition=models.Q(("state", "assistant"), _negated=True),
                fields=["handed_over_at"],
                name="inbox",
            ),
        ),
        migrations.AddIndex(
            model_name="turn",
            index=models.Index(fields=["conversation", "created_at"], name="turn_by_conversation"),
        ),
        migrations.AddIndex(
            model_name="turn",
            index=models.Index(fields=["customer", "created_at"], name="turn_by_customer"),
        ),
        migrations.AddConstraint(
            model_name="turn",
            constraint=models.UniqueConstraint(
                condition=models.Q(("status__in", ["queued", "running"])),
                fields=("conversation",),
                name="one_running_turn",
            ),
        ),
        migrations.AddConstraint(
            model_name="turn",
            constraint=models.UniqueConstraint(
                condition=models.Q(("idempotency_key", ""), _negated=True),
                fields=("conversation", "idempotency_key"),
                name="one_turn_per_key",
            ),
        ),
        migrations.AddConstraint(
            model_name="card",
            constraint=models.UniqueConstraint(
                condition=models.Q(("status", "open")),
                fields=("customer", "order", "kind"),
                name="one_open_card",
                nulls_distinct=False,
            ),
        ),
        migrations.AddConstraint(
            model_name="card",
            constraint=models.CheckConstraint(
                condition=models.Q(
                    (
                        "review_reason__in",
                        [
                            "",
                            "over_limit",
                            "over_daily_limit",
                            "other_currency",
                            "unknown_payment",
                            "stale_import",
                            "return",
                        ],
                    ),
                    models.Q(
                        models.Q(
                            ("kind__in", ["cancellation", "return", "address"]),
                            ("order__isnull", False),
                        ),
                        models.Q(("kind", "hand_over"), ("order", None)),
                        _connector="OR",
                    ),
                ),
                name="card_has_known_codes",
            ),
        ),
    ]
