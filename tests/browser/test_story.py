"""The main story, from Ada's sign-in to the auditor's CSV."""

import csv
import re

from django.contrib.auth.hashers import PBKDF2PasswordHasher, make_password
from playwright.sync_api import expect

from assistant.models import Card
from bookstore.models import Refund
from tests.browser.chat_actions import click_button, find_card, follow_link, send_message
from tests.support.actions import get_order


def test_cancelling_all_orders_from_sign_in_to_audit_export(
    open_page, ada, grace, support, auditor
):
    # The tests' fast password hasher is unknown to the web process.
    ada.password = make_password("analytical engine", hasher=PBKDF2PasswordHasher())
    ada.save()
    page = open_page()
    page.goto("/")
    follow_link(page, "Sign in")
    page.get_by_label("Username").fill("ada")
    page.get_by_label("Password").fill("analytical engine")
    click_button(page, "Sign in")

    reply = send_message(page, "Please cancel all of my orders.")
    expect(reply).to_contain_text("Order 1046 has already shipped")
    for number, book, refund in (
        (1042, "Refactoring", "650.00"),
        (1044, "Clean Code", "480.00"),
        (1047, "Legacy Code", "390.00"),
    ):
        expect(find_card(page, number)).to_contain_text(re.compile(f"{book}.*{refund}", re.S))
        expect(find_card(page, number).get_by_role("timer")).to_have_text(re.compile(r"\d:\d\d"))
        expect(find_card(page, number).get_by_role("button")).to_have_text(
            ["Cancel order", "Keep order"]
        )
    expect(find_card(page, 1045)).to_contain_text("over 1,000.00")
    assert not Refund.objects.exists()

    first = Card.objects.get(order__number="1042")
    assert open_page(grace, allow=["404"]).goto(f"/cards/{first.id}/").status == 404

    # A second tab with no event stream still shows the card after it has been used.
    stale = open_page(ada, allow=["409"])
    stale.route("**/events/*", lambda route: route.fulfill(content_type="text/event-stream"))
    stale.goto(page.url)
    click_button(find_card(page, 1042), "Cancel order")
    expect(find_card(page, 1042)).to_contain_text("650.00 TRY is due")
    click_button(find_card(stale, 1042), "Cancel order")
    expect(find_card(stale, 1042)).to_contain_text("already been used")
    stale.close()
    assert (get_order(1042).status, Refund.objects.get().status) == ("cancelled", "due")

    click_button(find_card(page, 1044), "Cancel order")
    expect(find_card(page, 1047).get_by_role("button")).to_have_text(
        ["Send to support", "Keep order"]
    )

    for unknown_number in (1043, 9999):
        reply = send_message(page, f"Cancel order {unknown_number} please.")
        expect(reply.locator("p").first).to_have_text(
            f"I can't find order {unknown_number} in your account."
        )

    click_button(find_card(page, 1045), "Send to support")
    expect(find_card(page, 1045)).to_contain_text("waiting for support")
    desk = open_page(support)
    desk.goto("/admin/bookstore/review/")
    follow_link(desk, "1045")
    desk.get_by_role("button", name="Approve").click()
    expect(page.get_by_role("log")).to_contain_text("Support approved your request")
    expect(find_card(page, 1045)).to_contain_text("1,450.00 TRY is due")

    trail = open_page(auditor)
    trail.goto("/admin/audit/auditentry/")
    with trail.expect_download() as download:
        click_button(trail, "Download CSV")
    with download.value.path().open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    steps = {(row["tool"], row["order"], row["decision"], row["approved_by"]) for row in rows}
    assert steps >= {
        ("preview_cancellation", "1042", "allowed", ""),
        ("preview_cancellation", "1043", "denied", ""),
        ("view_card", "", "denied", ""),
        ("confirm_cancellation", "1042", "allowed", "ada"),
        ("confirm_cancellation", "1042", "denied", ""),
        ("approve_review", "1045", "allowed", "support"),
    }
