import uuid

import django.utils.timezone
from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = []

    operations = [
        migrations.CreateModel(
            name="Card",
            fields=[
                ("id", models.UUIDField(default=uuid.uuid4, primary_key=True, serialize=False)),
                (
                    "kind",
                    models.CharField(
                        choices=[
                            ("cancellation", "cancellation"),
                            ("return", "return"),
                            ("address", "address change"),
                            ("hand_over", "hand-over"),
                        ],
                        max_length=12,
                        verbose_name="kind",
                    ),
                ),
                (
                    "amount",
                    models.DecimalField(decimal_places=2, max_digits=12, verbose_name="amount"),
                ),
                (
                    "review_reason",
                    models.CharField(
                        blank=True,
                        choices=[
                            ("over_limit", "over the self-service limit"),
                            ("over_daily_limit", "over the daily limit"),
                            ("other_currency", "another currency"),
                            ("unknown_payment", "payment unknown"),
                            ("stale_import", "known only from an old file"),
                            ("return", "every return is reviewed"),
                        ],
                        max_length=20,
                        verbose_name="why",
                    ),
                ),
                ("contents", models.CharField(max_length=64)),
                (
                    "created_at",
                    models.DateTimeField(
                        default=django.utils.timezone.now, verbose_name="created at"
                    ),
                ),
                ("expires_at", models.DateTimeField(verbose_name="expires at")),
                (
                    "status",
                    models.CharField(
                        choices=[
                            ("open", "open"),
                            ("confirmed", "confirmed"),
                            ("dismissed", "dismissed"),
                            ("replaced", "replaced"),
                        ],
                        default="open",
                        max_length=12,
                        verbose_name="status",
                    ),
                ),
            ],
            options={
                "verbose_name": "card",
                "verbose_name_plural": "cards",
                "default_permissions": ["view"],
            },
        ),
        migrations.CreateModel(
            name="Conversation",
            fields=[
                ("id", models.UUIDField(default=uuid.uuid4, primary_key=True, serialize=False)),
                (
                    "channel",
                    models.CharField(
                        choices=[("chat", "chat"), ("mcp", "connected app")],
                        default="chat",
                        max_length=8,
                        verbose_name="channel",
                    ),
                ),
                (
                    "state",
                    models.CharField(
                        choices=[
                            ("assistant", "with the assistant"),
                            ("waiting", "waiting for a person"),
                            ("with_person", "with a person"),
                        ],
                        default="assistant",
                        max_length=12,
                        verbose_name="state",
                    ),
                ),
                (
                    "handed_over_at",
                    models.DateTimeField(blank=True, null=True, verbose_name="handed over at"),
                ),
                (
                    "created_at",
                    models.DateTimeField(
                        default=django.utils.timezone.now, verbose_name="created at"
                    ),
                ),
                (
                    "active_at",
                    models.DateTimeField(
                        db_index=True,
                        default=django.utils.timezone.now,
                        verbose_name="last message",
                    ),
                ),
            ],
            options={
                "verbose_name": "conversation",
                "verbose_name_plural": "conversations",
                "permissions": [("answer_conversation", "Can answer handed-over conversations")],
                "default_permissions": ["view"],
            },
        ),
        migrations.CreateModel(
            name="HelpArticle",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("slug", models.SlugField(verbose_name="slug")),
                (
                    "language",
                    models.CharField(
                        choices=[("en", "English"), ("tr", "Türkçe")],
                        max_length=2,
                        verbose_name="language",
                    ),
                ),
                ("title", models.CharField(max_length=200, verbose_name="title")),
                ("body", models.TextField(verbose_name="body")),
                ("questions", models.TextField(blank=True, verbose_name="questions")),
                ("published", models.BooleanField(default=True, verbose_name="published")),
            ],
            options={
                "verbose_name": "help article",
                "verbose_name_plural": "help articles",
            },
        ),
        migrations.CreateModel(
            name="Message",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "kind",
                    models.CharField(
                        choices=[
                            ("support", "Support wrote"),
                            (
                                "handed_over",
                                "You are in line for a person. You can keep writing here.",
                            ),
                            (
                                "unanswered",
                                "Nobody is free right now. Your messages are saved: support will answer here, and we will e-mail you when they do. You can go back to the assistant at any time.",
                            ),
                            ("handed_back", "You are back with the assistant."),
                        ],
                        max_length=12,
                    ),
                ),
                ("text", models.TextField(blank=True)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
            ],
            options={
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="Switch",
            fields=[
                (
                    "name",
                    models.CharField(
                        max_length=40, primary_key=True, serialize=False, verbose_name="name"
                    ),
                ),
                ("on", models.BooleanField(default=True, verbose_name="on")),
            ],
            options={
                "verbose_name": "switch",
                "verbose_name_plural": "tools and switches",
                "default_permissions": ["view", "change"],
            },
        ),
        migrations.CreateModel(
            name="Turn",
            fields=[
                ("id", models.UUIDField(default=uuid.uuid4, primary_key=True, serialize=False)),
                ("text", models.TextField()),
                ("preset", models.JSONField(blank=True, default=list)),
                ("idempotency_key", models.CharField(blank=True, max_length=200)),
                ("token_budget", models.PositiveIntegerField(default=0)),
                ("attempts", models.PositiveSmallIntegerField(default=1)),
                (
                    "created_at",
                    models.DateTimeField(db_index=True, default=django.utils.timezone.now),
                ),
                (
                    "status",
                    models.CharField(
                        choices=[
                            ("queued", "queued"),
                            ("running", "running"),
                            ("done", "done"),
                            ("failed", "failed"),
                        ],
                        default="queued",
                        max_length=8,
                    ),
                ),
                (
                    "queue",
                    models.CharField(
                        choices=[("quick", "Quick"), ("model", "Model")],
                        default="quick",
                        max_length=8,
                    ),
                ),
                ("lease_until", models.DateTimeField(default=django.utils.timezone.now)),
                ("language", models.CharField(default="en", max_length=2)),
                (
                    "tier",
                    models.CharField(
                        blank=True,
                        choices=[
                            ("preset", "preset"),
                            ("router", "router"),
                            ("model", "model"),
                            ("person", "person"),
                        ],
                        max_length=8,
                    ),
                ),
                ("outcomes", models.JSONField(blank=True, default=list)),
                ("calls", models.JSONField(blank=True, default=list)),
                ("model_rounds", models.PositiveSmallIntegerField(default=0)),
                ("prompt_tokens", models.PositiveIntegerField(default=0)),
                ("output_tokens", models.PositiveIntegerField(default=0)),
                ("cost", models.DecimalField(decimal_places=6, default=0, max_digits=12)),
                ("finished_at", models.DateTimeField(blank=True, null=True)),
            ],
            options={
                "verbose_name": "turn",
                "verbose_name_plural": "turns",
                "default_permissions": ["view"],
            },
        ),
    ]
