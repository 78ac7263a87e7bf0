"""A guest's turn sees no order data, whichever address the guest has typed."""

from django.test import Client

from assistant.turns.guests import save_contact_email
from tests.support.actions import cancel_via_card
from tests.support.guests import create_guest_chat
from tests.support.turns import create_queued_turn

ORDER_TABLES = ["order", "orderline", "refund", "shipment", "review", "addresschange"]


def count_rows(connection, table):
    return connection.execute(f"SELECT count(*) FROM {table}").fetchone()[0]


def test_guest_token_selects_no_order_data(agent, ada, login):
    cancel_via_card(ada, 1042)
    _turn, customer_token = create_queued_turn(agent, ada)
    _client, chat = create_guest_chat()
    save_contact_email(chat.customer_id, ada.email)
    _turn, token = create_queued_turn(agent, chat.customer, f"I am {ada.email}")

    reader, writer = login("assistant_reader", token), login("assistant_writer", token)
    assert [count_rows(reader, f"bookstore_{table}") for table in ORDER_TABLES] == [0] * 6
    assert [count_rows(writer, f"assistant_{table}") for table in ("turn", "card")] == [1, 0]
    assert count_rows(login("assistant_reader", customer_token), "bookstore_order") > 0
    headers = {"Authorization": f"Bearer {token}"}
    assert Client().get("/api/v1/order-facts/", headers=headers).status_code == 401
