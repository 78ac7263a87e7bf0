from django.db import migrations

CARDS_NEVER_CHANGE = """
CREATE FUNCTION refuse_card_change() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF OLD.status <> 'open'
        OR to_jsonb(NEW) - 'status' - 'review_id' <> to_jsonb(OLD) - 'status' - 'review_id'
    THEN
        RAISE EXCEPTION 'a card can only be closed, once' USING ERRCODE = 'restrict_violation';
    END IF;
    RETURN NEW;
END $$;

CREATE TRIGGER cards_never_change BEFORE UPDATE ON assistant_card
    FOR EACH ROW EXECUTE FUNCTION refuse_card_change();
"""

# A foreign key is checked past row-level security, so it would accept anybody's order.
CARD_IS_FOR_OWN_ORDER = """
CREATE FUNCTION refuse_foreign_order() RETURNS trigger LANGUAGE plpgsql
SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF NOT EXISTS (
        SELECT FROM public.bookstore_order WHERE id = NEW.order_id AND customer_id = NEW.customer_id
    ) THEN
        RAISE EXCEPTION 'no such order' USING ERRCODE = 'check_violation';
    END IF;
    RETURN NULL;
END $$;

CREATE TRIGGER card_is_for_own_order AFTER INSERT ON assistant_card
    FOR EACH ROW WHEN (NEW.order_id IS NOT NULL) EXECUTE FUNCTION refuse_foreign_order();
"""

TOKENS_END_WITH_THE_TURN = """
CREATE FUNCTION revoke_turn_tokens() RETURNS trigger LANGUAGE plpgsql
SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    DELETE FROM public.bookstore_customertoken WHERE turn = NEW.id;
    RETURN NULL;
END $$;

CREATE TRIGGER tokens_end_with_the_turn AFTER UPDATE OF status ON assistant_turn
    FOR EACH ROW WHEN (NEW.status NOT IN ('queued', 'running'))
    EXECUTE FUNCTION revoke_turn_tokens();
"""


class Migration(migrations.Migration):
    dependencies = [("assistant", "0002_initial")]
    operations = [
        migrations.RunSQL(CARDS_NEVER_CHANGE, "DROP FUNCTION refuse_card_change CASCADE"),
        migrations.RunSQL(CARD_IS_FOR_OWN_ORDER, "DROP FUNCTION refuse_foreign_order CASCADE"),
        migrations.RunSQL(TOKENS_END_WITH_THE_TURN, "DROP FUNCTION revoke_turn_tokens CASCADE"),
    ]
