"""A support agent's day, with a colleague on a phone and customers at the other end."""

from playwright.sync_api import expect

from assistant.turns.send import start_conversation
from bookstore.models import Refund, Review
from tests.browser.chat_actions import (
    PHONE,
    click_button,
    find_card,
    follow_link,
    get_message_box,
    send_message,
)
from tests.support.actions import get_order


def expect_admin_message(page):
    return expect(page.locator(".messagelist"))


def find_order(desk, number):
    follow_link(desk, "Today")
    desk.get_by_label("Find orders").fill(number)
    click_button(desk, "Search")
    follow_link(desk, number)


def test_agents_handle_reviews_returns_and_chats(open_page, ada, grace, support, support2):
    desk = open_page(support, allow=["409"])
    colleague = open_page(support2, allow=["409"], **PHONE)
    ada_page = open_page(ada)

    # Ada asks to cancel an expensive order.
    ada_page.goto("/")
    send_message(ada_page, "Please cancel order 1045.")
    click_button(find_card(ada_page, 1045), "Send to support")
    expect(find_card(ada_page, 1045).get_by_role("button", name="Send to support")).to_have_count(0)

    # Deniz phones about a boxed set. The agent who starts the request cannot approve it.
    desk.goto("/admin/")
    find_order(desk, "1049")
    follow_link(desk, "Start a cancellation")
    click_button(desk, "Send to the queue")
    expect(desk.locator("#approve")).to_contain_text("Two other agents must approve it")
    expect(desk.get_by_role("button", name="Approve")).to_have_count(0)

    # Both agents open the oldest request. One decides, and the other is told.
    colleague.goto("/admin/bookstore/review/")
    follow_link(colleague, "Cancellation 1045")
    follow_link(desk, "Queue")
    follow_link(desk, "Open the next one")
    expect(desk.locator(".history")).to_contain_text("Please cancel order 1045.")
    click_button(desk, "Claim")
    desk.get_by_role("button", name="Approve 1,450.00 TRY").dblclick()
    expect_admin_message(desk).to_contain_text("The request for order 1045 is approved.")
    expect(ada_page.locator(".from-person")).to_contain_text("Support approved your request")
    click_button(colleague, "Approve 1,450.00 TRY")
    expect_admin_message(colleague).to_contain_text("decided first by support: approved")

    # The colleague goes on to the boxed set, and declines it.
    follow_link(colleague, "Open the next one")
    expect(colleague.locator("#approve")).to_contain_text("needs two agents")
    colleague.get_by_label("Reason (the customer reads this)").fill("It was bound to order.")
    click_button(colleague, "Decline")
    expect_admin_message(colleague).to_contain_text("Nothing else is waiting for you.")
    assert get_order(1049).status == "processing"

    # A return of two books, of which one arrives.
    find_order(colleague, "1038")
    follow_link(colleague, "Start a return")
    colleague.get_by_label("Tutunamayanlar").fill("1")
    colleague.get_by_label("Kürk Mantolu Madonna").fill("1")
    click_button(colleague, "Send to the queue")
    expect_admin_message(colleague).to_contain_text("The request is in the queue.")
    follow_link(desk, "Open the next one")
    click_button(desk, "Accept the return")
    follow_link(desk, "Returns in the post")
    follow_link(desk, "Return 1038")
    click_button(desk, "Mark received")
    desk.get_by_label("Kürk Mantolu Madonna").fill("0")
    # Enter in a field recalculates the amount, and approves nothing.
    desk.get_by_label("Kürk Mantolu Madonna").press("Enter")
    desk.get_by_label("Why the other books are not refunded").fill("It was not in the parcel.")
    click_button(desk, "Approve 420.00 TRY")
    expect_admin_message(desk).to_contain_text("The request for order 1038 is approved.")

    # Grace requests a hand-over. Both sides receive messages without a reload.
    grace_page = open_page(grace)
    grace_page.goto(f"/chat/{start_conversation(grace.pk).pk}/")
    grace_page.get_by_role("button", name="Talk to a person").first.click()
    expect(desk.get_by_role("link", name="Inbox 1")).to_be_visible(timeout=60_000)
    follow_link(desk, "Inbox")
    follow_link(desk, "Grace Hopper")
    desk.get_by_label("Your answer").fill("Hello Grace, ")
    get_message_box(grace_page).fill("Is my book signed?")
    get_message_box(grace_page).press("Enter")
    expect(desk.get_by_role("log")).to_contain_text("Is my book signed?")
    desk.get_by_label("Your answer").press_sequentially("it is.")
    desk.get_by_label("Your answer").press("Control+Enter")
    expect(grace_page.locator(".from-person")).to_contain_text("Hello Grace, it is.")
    click_button(desk, "Hand back to the assistant")
    expect(grace_page.get_by_role("button", name="Back to the assistant")).to_have_count(0)

    # The approved refunds are on the to-do list.
    follow_link(desk, "To do")
    expect(desk.get_by_role("row").filter(has_text="Pay the refund")).to_have_count(2)
    due = Refund.objects.filter(status="due").values_list("order__number", "amount")
    assert sorted(due) == [("1038", 420), ("1045", 1450)]
    assert not Review.objects.filter(status__in=Review.UNDECIDED).exists()
