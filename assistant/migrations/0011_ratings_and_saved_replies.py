from django.conf import settings
from django.db import migrations, models

# A click changes how its conversation ended, but not `active_at`.
CLICK_INVALIDATES_SUMMARY = """
CREATE FUNCTION invalidate_summary() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    UPDATE assistant_conversation SET summarized_at = NULL WHERE id = NEW.conversation_id;
    RETURN NULL;
END $$;

CREATE TRIGGER click_invalidates_summary AFTER UPDATE OF status ON assistant_card
    FOR EACH ROW WHEN (NEW.status IN ('confirmed', 'dismissed'))
    EXECUTE FUNCTION invalidate_summary();
"""


class Migration(migrations.Migration):
    dependencies = [
        ("assistant", "0010_stale_order_label"),
        ("bookstore", "0013_cancelled_remainder"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name="SavedReply",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("title", models.CharField(max_length=80, unique=True, verbose_name="title")),
                ("text", models.TextField(verbose_name="text")),
            ],
            options={
                "verbose_name": "saved reply",
                "verbose_name_plural": "saved replies",
                "ordering": ["title"],
            },
        ),
        migrations.AddField(
            model_name="conversation",
            name="summarized_at",
            field=models.DateTimeField(blank=True, null=True),
        ),
        migrations.AddField(
            model_name="conversation",
            name="summary",
            field=models.JSONField(blank=True, null=True),
        ),
        migrations.AddField(
            model_name="message",
            name="opens_at",
            field=models.DateTimeField(blank=True, null=True),
        ),
        migrations.AddField(
            model_name="turn",
            name="question_key",
            field=models.TextField(blank=True, db_default="", default=""),
        ),
        migrations.AddField(
            model_name="turn",
            name="rating",
            field=models.CharField(
                blank=True,
                choices=[("up", "helpful"), ("down", "not helpful")],
                db_default="",
                default="",
                max_length=4,
            ),
        ),
        migrations.AddIndex(
            model_name="conversation",
            index=models.Index(
                condition=models.Q(
                    ("summarized_at", None),
                    ("summarized_at__lt", models.F("active_at")),
                    _connector="OR",
                ),
                fields=["active_at"],
                name="stale_summaries",
            ),
        ),
        migrations.AddIndex(
            model_name="turn",
            index=models.Index(
                condition=models.Q(("question_key", ""), _negated=True),
                fields=["created_at"],
                name="unanswered_by_time",
            ),
        ),
        migrations.AddIndex(
            model_name="turn",
            index=models.Index(
                condition=models.Q(("question_key", ""), _negated=True),
                fields=["question_key"],
                name="unanswered_by_key",
            ),
        ),
        migrations.RunSQL(CLICK_INVALIDATES_SUMMARY, "DROP FUNCTION invalidate_summary CASCADE"),
    ]
