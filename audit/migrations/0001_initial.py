import django.contrib.postgres.fields
import django.db.models.functions.datetime
from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = []

    operations = [
        migrations.CreateModel(
            name="Seal",
            fields=[
                ("position", models.BigIntegerField(primary_key=True, serialize=False)),
                ("at", models.DateTimeField()),
                (
                    "entry_ids",
                    django.contrib.postgres.fields.ArrayField(
                        base_field=models.BigIntegerField(), size=None
                    ),
                ),
                ("fingerprints", models.BinaryField()),
                ("last_entry", models.BigIntegerField(db_index=True)),
                ("settled_id", models.BigIntegerField()),
                ("settled_at", models.DateTimeField()),
                (
                    "misdated",
                    django.contrib.postgres.fields.ArrayField(
                        base_field=models.BigIntegerField(), size=None
                    ),
                ),
                ("after_break", models.BooleanField()),
                ("digest", models.BinaryField()),
            ],
            options={
                "verbose_name": "verification",
                "verbose_name_plural": "verification",
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="AuditEntry",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "at",
                    models.DateTimeField(
                        db_default=django.db.models.functions.datetime.Now(), verbose_name="at"
                    ),
                ),
                (
                    "source",
                    models.CharField(
                        choices=[
                            ("assistant", "assistant"),
                            ("customer", "customer"),
                            ("staff", "staff"),
                            ("shop", "shop"),
                            ("system", "system"),
                        ],
                        db_default="assistant",
                        max_length=16,
                        verbose_name="source",
                    ),
                ),
                (
                    "approved_by",
                    django.contrib.postgres.fields.ArrayField(
                        base_field=models.BigIntegerField(),
                        db_default=[],
                        size=None,
                        verbose_name="approved by",
                    ),
                ),
                ("user_id", models.BigIntegerField(null=True, verbose_name="user")),
                ("customer_id", models.BigIntegerField(null=True, verbose_name="customer")),
                ("tool", models.CharField(max_length=40, verbose_name="tool")),
                ("arguments", models.JSONField(db_default={}, verbose_name="arguments")),
                (
                    "decision",
                    models.CharField(
                        choices=[("allowed", "allowed"), ("denied", "denied"), ("error", "error")],
                        max_length=8,
                        verbose_name="decision",
                    ),
                ),
                ("reason", models.CharField(db_default="", max_length=40, verbose_name="reason")),
                ("result", models.CharField(db_default="", max_length=40, verbose_name="result")),
                ("order", models.CharField(db_default="", max_length=32, verbose_name="order")),
                (
                    "amount",
                    models.DecimalField(
                        decimal_places=2, max_digits=12, null=True, verbose_name="amount"
                    ),
                ),
                (
                    "currency",
                    models.CharField(db_default="", max_length=3, verbose_name="currency"),
                ),
                ("turn", models.UUIDField(null=True, verbose_name="turn")),
                ("card", models.UUIDField(null=True, verbose_name="card")),
                ("review", models.BigIntegerField(null=True, verbose_name="review")),
                ("refund", models.BigIntegerField(null=True, verbose_name="refund")),
                ("policy", models.CharField(max_length=120, verbose_name="policy")),
            ],
            options={
                "verbose_name": "audit entry",
                "verbose_name_plural": "audit entries",
                "default_permissions": ["view"],
                "indexes": [
                    models.Index(fields=["at", "id"], name="audit_at"),
                    models.Index(fields=["customer_id", "at"], name="audit_customer"),
                    models.Index(fields=["tool", "at"], name="audit_tool"),
                    models.Index(
                        condition=models.Q(("source", "staff")),
                        fields=["at", "tool", "decision"],
                        name="audit_staff",
                    ),
                    models.Index(
                        condition=models.Q(("source", "staff")),
                        fields=["user_id", "at"],
                        name="audit_agent",
                    ),
                    models.Index(
                        models.F("approved_by__0"),
                        models.F("at"),
                        condition=models.Q(("source", "staff")),
                        name="audit_approver",
                    ),
                    models.Index(
                        condition=models.Q(("decision", "allowed"), _negated=True),
                        fields=["decision", "tool", "at"],
                        name="audit_refusal_by_tool",
                    ),
                    models.Index(
                        condition=models.Q(("decision", "allowed"), _negated=True),
                        fields=["decision", "at"],
                        name="audit_refusal",
                    ),
                    models.Index(
                        condition=models.Q(("order", ""), _negated=True),
                        fields=["order"],
                        name="audit_order",
                    ),
                    models.Index(
                        condition=models.Q(("turn__isnull", False)),
                        fields=["turn"],
                        name="audit_turn",
                    ),
                ],
            },
        ),
    ]
