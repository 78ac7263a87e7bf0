"""What only a browser can show: typing, focus, live updates and failures of the network."""

import re
import subprocess
import sys
import time

import pytest
from playwright.sync_api import expect

from assistant.help import demo
from assistant.models import Conversation, Switch, Turn
from assistant.turns.hand_over import send_support_message
from assistant.turns.send import start_conversation
from assistant.web.timeline import TURNS_SHOWN
from bookstore.core.pubsub import publish_update
from bookstore.models import Review
from bookstore.runtime.stack import find_free_port, is_listening
from tests.browser.chat_actions import (
    PHONE,
    click_button,
    find_card,
    follow_link,
    get_message_box,
    send_message,
    type_message,
)
from tests.support.actions import as_staff, cancel_via_card, get_order


@pytest.fixture
def open_chat(open_page):
    def open_chat(user, **options):
        page = open_page(user, **options)
        page.goto("/")
        return page

    return open_chat


def test_cards_and_draft_survive_a_reload(open_chat, ada):
    page = open_chat(ada)
    send_message(page, "Cancel order 1042")
    get_message_box(page).fill("half a thought")
    page.reload()
    expect(get_message_box(page)).to_have_value("half a thought")
    click_button(find_card(page, 1042), "Keep order")
    expect(find_card(page, 1042)).to_contain_text("Nothing has changed")
    assert get_order(1042).status == "processing"


def test_keyboard_flow_moves_focus_and_updates_the_live_region(open_chat, ada):
    page = open_chat(ada)
    page.get_by_role("button", name="I want to cancel an order").press("Enter")
    page.get_by_role("button", name="1044 · Clean Code").press("Enter", timeout=120_000)
    expect(page.locator("#announcer")).to_contain_text("You can cancel order 1044")
    expect(get_message_box(page)).to_be_focused()
    find_card(page, 1044).get_by_role("button", name="Cancel order").press("Enter")
    expect(page.locator("#announcer")).to_contain_text("480.00 TRY is due")
    expect(find_card(page, 1044)).to_be_focused()


def test_notice_is_appended_to_the_live_region(open_chat, ada):
    page = open_chat(ada)
    send_message(page, "Cancel order 1044")
    click_button(find_card(page, 1044), "Cancel order")
    expect(find_card(page, 1044)).to_contain_text("480.00 TRY is due")
    Switch.objects.create(name=Switch.ASSISTANT, on=False)
    expect(page.locator("#announcer")).to_contain_text(
        re.compile("480.00 TRY is due.*switched off", re.S)
    )


def test_address_draft_survives_updates_expiry_and_renewal(open_chat, ada, superuser_sql):
    page = open_chat(ada)
    send_message(page, "Change the address of order 1042")
    street = page.get_by_label("Street address")
    street.fill("Moda Cd. 3")
    send_message(page, "Where are my orders?")
    street.focus()

    superuser_sql.execute("UPDATE assistant_card SET expires_at = now() + interval '1 second'")
    publish_update(ada.pk)
    expect(find_card(page, 1042)).to_contain_text("This card has expired")
    expect(street).to_be_focused()
    click_button(find_card(page, 1042), "Renew")
    expect(find_card(page, 1042).get_by_role("timer")).to_be_visible()
    expect(street).to_have_value("Moda Cd. 3")

    page.get_by_label("District and city").fill("Kadıköy")
    click_button(find_card(page, 1042), "Change address")
    expect(find_card(page, 1042)).to_contain_text("The address was changed")
    assert get_order(1042).address["street"] == "Moda Cd. 3"


def test_return_is_requested_and_withdrawn_from_my_orders_on_mobile(open_page, deniz):
    page = open_page(deniz, allow=["400"], **PHONE)
    page.goto("/orders/")
    click_button(find_card(page, 1038), "Return books")
    page.get_by_label("Reason").fill("Torn cover")
    click_button(page, "Send to support")
    expect(find_card(page, 1038)).to_contain_text("Choose at least one book")
    page.get_by_label("Tutunamayanlar").check()
    assert page.evaluate("document.documentElement.scrollWidth") == PHONE["viewport"]["width"]
    click_button(page, "Send to support")
    expect(find_card(page, 1038)).to_contain_text("Sent to support")
    assert Review.objects.values_list("customer_note", "refund__amount").get() == (
        "Torn cover",
        420,
    )

    follow_link(page, "Back to my orders")
    click_button(find_card(page, 1038), "Withdraw request")
    expect(find_card(page, 1038)).to_contain_text("closed without a refund")


def test_hand_over_to_support_and_back(open_chat, ada, support):
    page = open_chat(ada)
    send_message(page, "I want to talk to a person")
    click_button(page, "Hand over to a person")
    expect(page.get_by_text("Waiting for a person", exact=True)).to_be_visible()
    send_support_message(
        conversation=Conversation.objects.get(), text="Hello, Ada", actor=as_staff(support)
    )
    expect(page.get_by_role("log")).to_contain_text("Hello, Ada")

    type_message(page, "Cancel order 1042")
    click_button(page, "Send")
    expect(page.locator("#timeline > :last-child")).to_contain_text("Cancel order 1042")
    expect(page.locator(".reply")).to_have_count(1)
    click_button(page, "Back to the assistant")
    expect(page.get_by_role("log")).to_contain_text("You are back with the assistant.")
    expect(send_message(page, "Where is order 1046?")).to_contain_text("shipped")


def test_help_answer_links_to_its_article_in_both_languages(open_chat, ada):
    demo.seed_articles()
    page = open_chat(ada)
    send_message(page, "How long does delivery take?").get_by_role(
        "link", name="Delivery times"
    ).click()
    expect(page.get_by_role("heading", level=1)).to_have_text("Delivery times")
    click_button(page, "Türkçe")
    expect(page.get_by_role("article")).to_have_attribute("lang", "tr")


def test_failed_send_preserves_the_draft(open_chat, ada):
    page = open_chat(ada, allow=["400", "401", "502", "ERR_FAILED", "htmx:"])

    def assert_send_fails(text, expected_error):
        get_message_box(page).fill(text)
        click_button(page, "Send")
        expect(page.get_by_role("alert").get_by_text(expected_error)).to_be_visible()
        expect(get_message_box(page)).to_have_value(text)
        expect(page.locator(".turn")).to_have_count(0)

    assert_send_fails("", "Type a message first")
    assert_send_fails("x" * 2001, "up to 2000 characters")
    page.route("**/send/", lambda route: route.abort(), times=1)
    assert_send_fails("no network", "could not reach")
    page.route("**/send/", lambda route: route.fulfill(status=502), times=1)
    assert_send_fails("a proxy's error", "did not go through")
    page.context.clear_cookies(name="sessionid")
    assert_send_fails("signed out", "You have been signed out")


def test_resend_after_a_lost_response_creates_one_turn(open_chat, ada):
    page = open_chat(ada, allow=["ERR_FAILED", "htmx:"])
    page.route("**/send/", lambda route: (route.fetch(), route.abort()), times=1)
    send_message(page, "Where are my orders?")
    expect(get_message_box(page)).to_have_value("Where are my orders?")
    with page.expect_response("**/send/"):
        click_button(page, "Send")
    expect(page.locator(".turn")).to_have_count(1)
    assert Turn.objects.count() == 1


def test_second_message_stays_in_the_input_while_a_request_is_pending(open_chat, ada):
    page, pending_routes = open_chat(ada), []
    send = page.get_by_role("button", name="Send")
    page.route("**/send/", lambda route: pending_routes.append(route), times=1)
    with page.expect_request("**/send/"):
        for text in ("Where are my orders?", "Where is order 1046?"):
            get_message_box(page).fill(text)
            get_message_box(page).press("Enter")
    expect(send).to_have_css("opacity", "0.6")

    while not pending_routes:
        page.wait_for_timeout(50)
    pending_routes[0].continue_()
    expect(send).to_have_css("opacity", "1")
    expect(get_message_box(page)).to_have_value("Where is order 1046?")
    expect(page.locator(".reply")).to_have_count(1, timeout=120_000)
    assert Turn.objects.get().text == "Where are my orders?"


def test_double_click_activates_one_button(open_chat, ada):
    page = open_chat(ada, viewport={"width": 390, "height": 780})
    send_message(page, "Cancel order 1045")
    click_button(find_card(page, 1045), "Send to support")
    withdraw = find_card(page, 1045).get_by_role("button", name="Withdraw request")
    withdraw.hover()
    page.mouse.down(click_count=2)
    page.mouse.up(click_count=2)
    send_message(page, "Where are my orders?")
    assert get_order(1045).status == "held"


def test_earlier_messages_load_without_moving_the_viewport(open_chat, ada):
    chat, done = start_conversation(ada.pk), {"status": "done", "outcomes": [{"code": "thanks"}]}
    for n in range(2 * TURNS_SHOWN):
        chat.turns.create(customer_id=ada.pk, text=f"Message {n}", **done)
    page = open_chat(ada)
    expect(page.locator(".turn").last).to_be_in_viewport()
    page.get_by_role("link", name="Show earlier messages").click()
    expect(page.locator(".turn")).to_have_count(2 * TURNS_SHOWN)
    expect(page.locator(".turn").nth(TURNS_SHOWN)).to_be_in_viewport()


def test_page_resynchronizes_after_a_server_restart(open_chat, ada, stack):
    page = open_chat(ada, allow=["net::ERR_"])
    send_message(page, "Cancel order 1047")
    stack.stop("web")
    try:
        expect(page.get_by_text("The connection was lost")).to_be_visible()
        cancel_via_card(ada, 1042)
        cancel_via_card(ada, 1044)
    finally:
        stack.start("web")
    expect(find_card(page, 1047)).to_contain_text("Send to support")
    expect(page.get_by_text("The connection was lost")).to_be_hidden()


def test_chat_works_without_javascript(open_chat, ada):
    page = open_chat(ada, java_script_enabled=False)
    get_message_box(page).fill("Cancel order 1042")
    click_button(page, "Send")
    find_card(page, 1042).get_by_role("button", name="Cancel order").click(timeout=120_000)
    expect(find_card(page, 1042)).to_contain_text("650.00 TRY is due")


def test_live_updates_work_under_runserver(open_page, ada):
    address = f"127.0.0.1:{find_free_port()}"
    command = [sys.executable, "manage.py", "runserver", "--noreload", "--skip-checks", address]
    with subprocess.Popen(command) as server:
        try:
            while not is_listening(f"http://{address}"):
                assert server.poll() is None
                time.sleep(0.2)
            page = open_page(ada)
            page.goto(f"http://{address}/")
            send_message(page, "Cancel order 1047")
            cancel_via_card(ada, 1042)
            cancel_via_card(ada, 1044)
            expect(find_card(page, 1047)).to_contain_text("Send to support")
            page.close()
        finally:
            server.terminate()
