"""Pins every role's privileges. A new grant must be added here as well as to grants.sql."""

from collections import defaultdict
from importlib.resources import files

import pytest
from psycopg.errors import InsufficientPrivilege

from assistant.tools.registry import TOOLS

READER_GRANTS = {
    ("bookstore_order", "SELECT"): """id customer_id number status currency total paid
        refunded_elsewhere placed_at delivered_at tracking imported_at
        shipping_total doubts restored_at has_country invoice_url is_remainder_cancelled""",
    ("bookstore_orderline", "SELECT"): """id order_id title quantity total returned sku author
        type release_date cancelled refunded_quantity""",
    ("bookstore_shipment", "SELECT"): """id order_id carrier tracking_number tracking_url
        shipped_at expected_at delivered_at copies""",
    ("bookstore_review", "SELECT"): "id order_id customer_id kind status created_at",
    ("bookstore_addresschange", "SELECT"): "customer_id review_id created_at",
    ("bookstore_refund", "SELECT"): """order_id customer_id review_id kind route status amount
        created_at""",
}
WRITER_GRANTS = {
    ("assistant_turn", "SELECT"): """id conversation_id customer_id text preset token_budget
        created_at status queue language outcomes calls dialogue is_guest""",
    ("assistant_turn", "UPDATE"): """status queue lease_until language tier outcomes calls
        model_rounds prompt_tokens output_tokens cost finished_at dialogue""",
    ("assistant_card", "SELECT"): """id customer_id conversation_id turn_id order_id kind status
        selected options created_at expires_at""",
    ("assistant_card", "INSERT"): """id customer_id conversation_id turn_id kind order_id amount
        review_reason contents created_at expires_at status review_id selected options""",
    ("assistant_card", "UPDATE"): "status",
    ("assistant_helparticle", "SELECT"): "id slug language title body questions published",
    ("bookstore_product", "SELECT"): """id sku title author price currency stock release_date url
        description""",
    ("bookstore_productterm", "SELECT"): "term product_id",
    ("bookstore_productword", "SELECT"): "word",
    ("assistant_switch", "SELECT"): "name on",
    ("audit_auditentry", "INSERT"): """user_id customer_id tool arguments decision reason result
        order amount currency turn card policy""",
}
APP_GRANTS = {
    "SELECT": "auth_permission django_content_type django_migrations",
    "INSERT SELECT": "audit_auditentry audit_seal",
    "INSERT SELECT UPDATE": """bookstore_order bookstore_refund bookstore_review
        bookstore_conflict bookstore_erasedcustomer bookstore_addresschange""",
    "DELETE INSERT SELECT UPDATE": """bookstore_orderline bookstore_approval bookstore_returnline
        bookstore_customertoken bookstore_signinlink bookstore_shopevent bookstore_delivery
        bookstore_shopconnection bookstore_orderlink bookstore_refreshrequest
        bookstore_orderimport bookstore_mail assistant_conversation assistant_message
        assistant_turn assistant_card assistant_helparticle assistant_switch auth_user
        auth_user_groups auth_user_user_permissions auth_group auth_group_permissions
        assistant_savedreply reviews_outcomeday
        reviews_day bookstore_customer bookstore_shipment bookstore_photo bookstore_product
        bookstore_productterm bookstore_productword
        otp_totp_totpdevice otp_static_staticdevice otp_static_statictoken
        django_session django_admin_log oauth2_provider_application oauth2_provider_grant
        oauth2_provider_accesstoken oauth2_provider_refreshtoken oauth2_provider_idtoken
        oauth2_provider_devicegrant""",
}
ROLES = ["bookstore_app", "assistant_reader", "assistant_writer"]
TABLES = (
    "pg_class t WHERE relnamespace = 'public'::regnamespace AND relkind IN ('r', 'v', 'm', 'p')"
)


def get_table_privileges(connection, role):
    return connection.execute(
        f"""SELECT relname, string_agg(verb, ' ' ORDER BY verb)
        FROM unnest('{{SELECT,INSERT,UPDATE,DELETE,TRUNCATE,REFERENCES,TRIGGER}}'::text[]) verb,
        {TABLES} AND has_table_privilege(%s, t.oid, verb) GROUP BY relname""",
        [role],
    ).fetchall()


def get_column_privileges(connection, role):
    privileges = defaultdict(set)
    for table, privilege, column in connection.execute(
        f"""SELECT relname, verb, attname
        FROM unnest('{{SELECT,INSERT,UPDATE,REFERENCES}}'::text[]) verb, pg_attribute, {TABLES}
        AND attrelid = t.oid AND attnum > 0 AND NOT attisdropped
        AND has_column_privilege(%s, t.oid, attnum, verb)""",
        [role],
    ):
        privileges[table, privilege].add(column)
    return privileges


@pytest.mark.parametrize(
    ("role", "expected"), [("assistant_reader", READER_GRANTS), ("assistant_writer", WRITER_GRANTS)]
)
def test_assistant_roles_have_only_the_expected_column_privileges(superuser_sql, role, expected):
    assert get_table_privileges(superuser_sql, role) == []
    assert get_column_privileges(superuser_sql, role) == {
        k: set(v.split()) for k, v in expected.items()
    }


def test_app_role_has_the_expected_table_privileges(superuser_sql):
    expected = {
        table: privileges for privileges, tables in APP_GRANTS.items() for table in tables.split()
    }
    assert dict(get_table_privileges(superuser_sql, "bookstore_app")) == expected


def test_every_private_table_granted_to_the_assistant_has_row_security(superuser_sql):
    secured = {
        name
        for (name,) in superuser_sql.execute(f"SELECT relname FROM {TABLES} AND relrowsecurity")
    }
    catalogue = {"bookstore_product", "bookstore_productterm", "bookstore_productword"}
    assert secured == {table for table, _privilege in READER_GRANTS | WRITER_GRANTS} - catalogue


def test_no_serving_role_is_privileged_or_a_member_of_another(superuser_sql):
    privileged = superuser_sql.execute(
        """SELECT rolname FROM pg_roles WHERE rolname = ANY(%s) AND (
            rolsuper OR rolbypassrls OR rolcreaterole OR rolcreatedb OR rolreplication
            OR oid IN (SELECT member FROM pg_auth_members))""",
        [ROLES],
    )
    assert privileged.fetchall() == []


@pytest.mark.parametrize("role", ROLES)
def test_applying_grants_revokes_access_to_an_unlisted_table(login, role):
    owner = login("bookstore_owner")
    owner.execute(f"CREATE TABLE brand_new (id int); GRANT SELECT ON brand_new TO {role}")
    try:
        owner.execute(files("bookstore.project").joinpath("grants.sql").read_text())
        with pytest.raises(InsufficientPrivilege):
            login(role).execute("SELECT id FROM brand_new")
    finally:
        owner.execute("DROP TABLE brand_new")


def test_writer_audit_policy_lists_every_tool(superuser_sql):
    (policy,) = superuser_sql.execute(
        "SELECT with_check FROM pg_policies WHERE (tablename, policyname) = (%s, %s)",
        ["audit_auditentry", "writer"],
    ).fetchone()
    assert [name for name in TOOLS if f"'{name}'" not in policy] == []
