from django.db import migrations

# The last line of defence: whatever the code does, an order never owes more than was paid.
NEVER_MORE_THAN_PAID = """
CREATE FUNCTION refuse_excess_refund() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE refundable numeric;
BEGIN
    SELECT coalesce(paid, total) - refunded_elsewhere INTO refundable
    FROM bookstore_order WHERE id = NEW.order_id FOR NO KEY UPDATE;
    IF refundable < (
        SELECT sum(amount) FROM bookstore_refund
        WHERE order_id = NEW.order_id AND status IN ('due', 'held', 'failed', 'paid')
    ) THEN
        RAISE EXCEPTION 'refunds would exceed what was paid' USING ERRCODE = 'check_violation';
    END IF;
    RETURN NULL;
END $$;

CREATE TRIGGER never_more_than_paid AFTER INSERT OR UPDATE OF status, amount ON bookstore_refund
    FOR EACH ROW WHEN (NEW.status = 'due') EXECUTE FUNCTION refuse_excess_refund();
"""


class Migration(migrations.Migration):
    dependencies = [
        ("bookstore", "0001_initial"),
        ("auth", "0012_alter_user_first_name_max_length"),
    ]
    operations = [
        migrations.RunSQL(NEVER_MORE_THAN_PAID, "DROP FUNCTION refuse_excess_refund CASCADE"),
        # Customers are found by e-mail address.
        migrations.RunSQL(
            "CREATE INDEX user_by_email ON auth_user (lower(email))", "DROP INDEX user_by_email"
        ),
        # The staff are a handful among all the customers.
        migrations.RunSQL(
            "CREATE INDEX staff ON auth_user (username) WHERE is_staff", "DROP INDEX staff"
        ),
    ]
