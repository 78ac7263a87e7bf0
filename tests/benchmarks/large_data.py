"""A year of a large shop, written with SQL beside whatever the database already holds."""

from django.conf import settings
from django.contrib.auth.models import User
from django.db import connection
from django.db.models import NOT_PROVIDED

from assistant.models import Card, Conversation, Turn
from audit.models import AuditEntry
from bookstore.models import Customer, Mail, Order, OrderLine, Refund, Review, ShopEvent

# Row i of a table has this id plus i, clear of the ids that the application gives.
BASE_ID = 100_000_000
ID = f"{BASE_ID} + i"
TOOL = "(ARRAY['get_my_orders', 'search_help', 'check_refunds', 'preview_cancellation'])[i % 4 + 1]"


def insert_rows(sql, model, rows, every=1, **expressions):
    """A row for each i below `rows` that `every` divides. Other columns get their defaults."""
    values = []
    expressions = {name: str(text).replace("%", "%%") for name, text in expressions.items()}
    for field in model._meta.concrete_fields:
        generated = field.primary_key or field.generated or field.db_default is not NOT_PROVIDED
        if field.column not in expressions and not generated:
            expressions[field.column] = f"%s::{field.db_type(connection)}"
            values.append(field.get_db_prep_save(field.get_default(), connection))
    columns = ", ".join(f'"{name}"' for name in expressions)
    sql.execute(
        f"INSERT INTO {model._meta.db_table} ({columns}) SELECT {', '.join(expressions.values())}"
        f" FROM generate_series(0::bigint, {rows - 1}, {every}) i",
        values,
    )


def build_timestamp_sql(rows):
    return f"now() - interval '1 hour' - interval '365 days' * (({rows} - i)::float / {rows})"


def build_uuid_sql(kind, number="i"):
    return f"md5('{kind}' || {number})::uuid"


def fill_database(sql, orders, entries, agent_id):
    """Five orders a customer, a turn for every second order, and one order in 20 refunded."""
    # Without foreign keys and triggers this takes a fraction of the time.
    sql.execute("SET session_replication_role = replica")
    customers = orders // 5
    customer, at = f"{BASE_ID} + i % {customers}", build_timestamp_sql(orders)
    address = "'reader' || i || '@example.com'"
    insert_rows(sql, User, customers, id=ID, username=address, email=address, first_name="'Elif'")
    insert_rows(sql, Customer, customers, user_id=ID)
    status = (
        f"CASE WHEN i % 20 = 0 THEN 'cancelled' WHEN i > {orders} * 0.99 THEN 'processing'"
        " ELSE 'delivered' END"
    )
    insert_rows(
        *(sql, Order, orders),
        **{"id": ID, "number": "'B' || i", "customer_id": customer, "status": status},
        **{"currency": "'TRY'", "total": 400, "paid": 400, "placed_at": at},
    )
    for _book in range(2):
        insert_rows(sql, OrderLine, orders, order_id=ID, title="'Book ' || i % 50000", total=200)

    order_columns = {"order_id": ID, "customer_id": customer, "created_at": at}
    money = {"amount": 400, "kind": "'cancellation'"}
    insert_rows(
        *(sql, Review, orders, 60),
        **{"id": ID, "kind": "'cancellation'", "status": "'approved'", "reason": "'over_limit'"},
        **{"started_by_id": customer, "decided_by_id": agent_id, "decided_at": at, **order_columns},
    )
    insert_rows(
        *(sql, Refund, orders, 20),
        **{
            "id": ID,
            "status": "'paid'",
            "currency": "'TRY'",
            "paid_at": at,
            **order_columns,
            **money,
        },
        review_id=f"CASE WHEN i % 60 = 0 THEN {ID} END",
        route="CASE WHEN i % 60 = 0 THEN 'review' ELSE 'self_service' END",
    )
    insert_rows(
        *(sql, ShopEvent, orders, 20),
        **{"public_id": build_uuid_sql("event"), "kind": "'refund.due'", "status": "'done'"},
        **{"order_id": ID, "refund_id": ID, "amount": 400, "created_at": at, "done_at": at},
        channel="CASE WHEN i % 40 = 0 THEN 'list' ELSE 'webhook' END",
    )
    insert_rows(
        sql, Mail, orders, 20, template="'order_cancelled'", status="'sent'", **order_columns
    )

    chat = {"customer_id": customer, "created_at": at}
    insert_rows(sql, Conversation, orders, 2, id=build_uuid_sql("chat"), active_at=at, **chat)
    chat["conversation_id"] = build_uuid_sql("chat")
    insert_rows(
        *(sql, Turn, orders, 2),
        **{
            "id": build_uuid_sql("turn"),
            "text": "'Where is my order?'",
            "status": "'done'",
            **chat,
        },
        **{"tier": "'router'", "finished_at": f"{at} + interval '80 ms'"},
        outcomes="""'[{"code": "orders", "tool": "get_my_orders"}]'""",
        calls="""'[{"tool": "get_my_orders", "error": "", "count": 5, "size": 600, "ms": 9}]'""",
    )
    insert_rows(
        *(sql, Card, orders, 20),
        **{
            "id": build_uuid_sql("card"),
            "turn_id": build_uuid_sql("turn"),
            "status": "'confirmed'",
        },
        **{"expires_at": at, **chat, **order_columns, **money},
    )

    order = f"(i * {orders} / {entries})"
    owner = f"{BASE_ID} + {order} % {customers}"
    insert_rows(
        *(sql, AuditEntry, entries),
        **{"at": build_timestamp_sql(entries), "customer_id": owner, "order": f"'B' || {order}"},
        **{"turn": build_uuid_sql("turn", order), "policy": f"'{settings.AUDIT_POLICY}'"},
        source="CASE WHEN i % 300 = 0 THEN 'staff' ELSE 'assistant' END",
        user_id=f"CASE WHEN i % 300 = 0 THEN {agent_id} ELSE {owner} END",
        approved_by=f"CASE WHEN i % 300 = 0 THEN ARRAY[{agent_id}] ELSE '{{}}' END",
        tool=f"CASE WHEN i % 300 = 0 THEN 'approve_review' ELSE {TOOL} END",
        decision="CASE WHEN i % 17 = 1 THEN 'denied' ELSE 'allowed' END",
        arguments=f"jsonb_build_object('numbers', jsonb_build_array('B' || {order}))",
    )
    sql.execute("VACUUM ANALYZE")
