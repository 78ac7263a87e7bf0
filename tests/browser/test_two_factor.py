"""A member of staff's first sign-in outside the demo, and a later one without the phone."""

import pytest
from playwright.sync_api import expect

from tests.support.two_factor import generate_code, parse_key


@pytest.fixture(scope="module")
def site(browser, running, django_db_setup):
    with running("web", env={"BOOKSTORE_DEMO": "false"}) as stack:
        yield stack.url


def test_staff_enrol_and_later_sign_in_with_a_recovery_code(open_page, support, settings):
    # The web process does not accept the tests' fast hasher.
    settings.PASSWORD_HASHERS = ["django.contrib.auth.hashers.PBKDF2PasswordHasher"]
    support.set_password("correct horse")
    support.save()

    def sign_in():
        page = open_page(allow=["400"])
        page.goto("/admin/bookstore/order/")
        page.get_by_label("Username").fill("support")
        page.get_by_label("Password").fill("correct horse")
        page.get_by_role("button", name="Sign in").click()
        return page

    def submit_code(page, code):
        page.get_by_role("textbox", name="Code").fill(code)
        page.get_by_role("button", name="Continue").click()

    page = sign_in()
    expect(page.get_by_role("img", name="QR code")).to_be_visible()
    key = parse_key(page.content())
    page.get_by_role("button", name="Türkçe").click()
    page.get_by_role("button", name="English").click()
    submit_code(page, "12345")
    expect(page.get_by_role("alert")).to_contain_text("That code is wrong")
    submit_code(page, generate_code(key))
    expect(page.locator(".recovery-codes li")).to_have_count(10)
    codes = page.locator(".recovery-codes li").all_inner_texts()
    page.get_by_role("button", name="I have saved them").click()
    expect(page.get_by_role("link", name="1042")).to_be_visible()

    page = sign_in()
    expect(page.get_by_text("Lost your phone?")).to_be_visible()
    submit_code(page, codes[3])
    expect(page.get_by_text("Unused recovery codes: 9.")).to_be_visible()
    page.get_by_role("link", name="Keep the current one").click()
    expect(page.get_by_role("link", name="1042")).to_be_visible()

    page.goto("/admin/password_change/")
    page.get_by_role("link", name="Two-step sign-in").click()
    expect(page.get_by_role("heading", name="Replace your authenticator")).to_be_visible()
