import pytest
from django.contrib.messages import get_messages
from django.urls import reverse

from bookstore.models import Review
from tests.support.actions import cancel_via_card, click_card, create_card


@pytest.fixture
def step(client_of):
    """`step(support, review, "approve", amount=1)` posts from the decision page.

    The response has `message_text`, the messages that the agent is shown.
    """

    def post_step(agent, review, name, **fields):
        url = reverse("admin:bookstore_review_change", args=[review.pk])
        response = client_of(agent).post(url, {"step": name, **fields})
        response.message_text = " ".join(map(str, get_messages(response.wsgi_request)))
        review.refresh_from_db()
        return response

    return post_step


@pytest.fixture
def get_decision_page(client_of):
    def get_page(agent, review):
        return client_of(agent).get(reverse("admin:bookstore_review_change", args=[review.pk])).text

    return get_page


@pytest.fixture
def ask_to_cancel():
    def open_review(customer, number):
        assert cancel_via_card(customer, number) == "sent_to_review"
        return Review.objects.latest("id")

    return open_review


@pytest.fixture
def request_return():
    def open_review(customer, order, *copies):
        counts = dict(zip(order.lines.values_list("id", flat=True), copies, strict=True))
        click_card(customer, create_card(customer, order, "return"), copies=counts)
        return Review.objects.latest("id")

    return open_review
