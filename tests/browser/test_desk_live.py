"""The desk's live parts, and the path from an unanswered question to its answer."""

from datetime import timedelta

from django.contrib.auth.hashers import PBKDF2PasswordHasher
from django.contrib.sessions.models import Session
from playwright.sync_api import expect

from assistant.models import SavedReply
from assistant.turns.hand_over import hand_back, request_hand_over, send_support_message
from assistant.turns.send import start_conversation
from audit.writer import Actor
from reviews.monitoring import summaries
from tests.browser.chat_actions import PHONE, click_button, follow_link, send_message
from tests.support.actions import as_staff, cancel_via_card


def test_owner_answers_a_question_that_a_customer_rated_down(open_page, ada, admin, monkeypatch):
    monkeypatch.setattr(summaries, "MIN_IDLE_TIME", timedelta(0))
    question, chat, desk = "Do you have a loyalty programme?", open_page(ada), open_page(admin)
    chat.goto("/")
    send_message(chat, question)
    for name in ("Helpful", "Helpful", "Not helpful"):
        button = chat.get_by_role("button", name=name, exact=True)
        was_pressed = button.get_attribute("aria-pressed") == "true"
        button.click()
        expect(button).to_have_attribute("aria-pressed", "false" if was_pressed else "true")
    summaries.summarize_conversations()

    desk.goto("/admin/reviews/day/")
    expect(desk.locator("#unresolved")).to_contain_text("A reply was rated not helpful")
    follow_link(desk, "Add an answer")
    desk.get_by_label("Body").fill("Every tenth book is free.")
    desk.get_by_role("button", name="Save", exact=True).click()
    follow_link(desk, "Dashboard")

    expect(desk.locator("#unanswered")).not_to_contain_text(question)
    send_message(chat, question)
    expect(chat.locator(".reply").last).to_contain_text("Every tenth book is free.")


def test_inbox_is_live_and_keeps_an_answer_through_an_expired_session(
    open_page, ada, support, support2
):
    SavedReply.objects.create(title="Delay", text="Sorry for the delay.")
    # The web process does not know the fast hasher of the tests.
    support.password = PBKDF2PasswordHasher().encode("correct horse 9", "s" * 22)
    support.save()
    chat, desk = start_conversation(ada.pk), open_page(support, allow=["403"])
    answer = desk.get_by_label("Your answer")
    desk.goto(f"/admin/assistant/conversation/{chat.pk}/change/")
    expect(answer).to_be_hidden()

    request_hand_over(conversation=chat, actor=Actor("customer", ada.pk))
    send_support_message(conversation=chat, text="Hello", actor=as_staff(support2))
    expect(desk.locator("#holder")).to_contain_text("support2 is in this chat")
    answer.fill("Ada,")
    desk.get_by_text("Saved replies", exact=True).click()
    click_button(desk, "Delay")

    Session.objects.all().delete()
    expect(desk.locator("#session-expired")).to_be_visible()
    click_button(desk, "Send")
    expect(desk.get_by_role("heading", name="Your session has expired")).to_be_visible()
    follow_link(desk, "Sign in again")
    desk.locator("[name=username]").fill(support.username)
    desk.locator("[name=password]").fill("correct horse 9")
    desk.locator("[name=password]").press("Enter")
    expect(answer).to_have_value("Ada, Sorry for the delay.")

    click_button(desk, "Send")
    expect(desk.get_by_role("log")).to_contain_text("Ada, Sorry for the delay.")
    expect(answer).to_have_value("")
    hand_back(conversation=chat, actor=Actor("customer", ada.pk))
    expect(answer).to_be_hidden()


def test_queue_refreshes_under_a_resting_pointer_and_keeps_the_focus(
    open_page, ada, deniz, support
):
    cancel_via_card(ada, 1045)
    desk = open_page(support)
    desk.clock.install()
    desk.goto("/admin/bookstore/review/")
    link = desk.get_by_role("link", name="Cancellation 1045")
    link.hover()
    link.focus()

    cancel_via_card(deniz, 1049)
    desk.clock.fast_forward(11_000)

    expect(desk.get_by_role("link", name="Cancellation 1049")).to_be_visible()
    expect(link).to_be_focused()


def test_top_bar_fits_a_phone_in_turkish(open_page, ada, admin):
    cancel_via_card(ada, 1045)
    desk = open_page(admin, locale="tr", **PHONE | {"viewport": {"width": 320, "height": 640}})
    desk.goto("/admin/")
    expect(desk.get_by_role("link", name="Gelen kutusu", exact=True)).to_be_visible()

    for control in desk.locator("#header :is(a, button):visible").all():
        expect(control).to_be_in_viewport(ratio=0.99)
