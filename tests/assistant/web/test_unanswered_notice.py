import pytest

from assistant.models import Message
from assistant.turns.guests import save_contact_email
from assistant.turns.hand_over import request_hand_over
from assistant.turns.send import start_conversation
from audit.writer import Actor
from tests.assistant.web.pages import extract_text
from tests.support.guests import create_guest_chat


def get_notice_page(client, chat):
    request_hand_over(conversation=chat, actor=Actor("customer", chat.customer_id))
    chat.messages.create(kind=Message.Kind.UNANSWERED)
    page = extract_text(client.get(f"/chat/{chat.id}/"))
    assert "Nobody is free right now." in page
    return page


@pytest.mark.parametrize("address", ["", "guest@example.com"])
def test_guest_is_promised_email_only_with_address(db, address):
    client, chat = create_guest_chat()
    save_contact_email(chat.customer_id, address)
    assert ("we will e-mail you" in get_notice_page(client, chat)) == bool(address)


def test_customer_is_promised_email(ada, client_of):
    assert "we will e-mail you" in get_notice_page(client_of(ada), start_conversation(ada.pk))
