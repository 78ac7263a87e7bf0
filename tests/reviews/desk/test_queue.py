from datetime import timedelta

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.urls import reverse
from django.utils import timezone

from assistant.turns.hand_over import request_hand_over
from assistant.turns.send import start_conversation
from audit.writer import Actor
from bookstore.models import Mail, Review
from reviews.desk.tasks import send_reminders

QUEUE = "/admin/bookstore/review/"


@pytest.fixture
def reviews(ada, grace, make_order, ask_to_cancel):
    """Oldest first, which is not the order of their ids. The first is overdue."""
    created = []
    for customer, hours in [(ada, 1), (grace, 2), (ada, 25)]:
        review = ask_to_cancel(customer, make_order(customer, 2000))
        review.created_at = timezone.now() - timedelta(hours=hours)
        review.save()
        created.insert(0, review)
    return created


@pytest.fixture
def list_reviews(support, client_of):
    return lambda **query: list(client_of(support).get(QUEUE, query).context["cl"].result_list)


def get_review_url(review):
    return reverse("admin:bookstore_review_change", args=[review.pk])


def test_the_queue_is_oldest_first_with_no_bulk_action(reviews, list_reviews, admin, client_of):
    page = client_of(admin).get(QUEUE).text

    assert list_reviews() == reviews
    assert page.count('class="badge bad">overdue') == 1
    assert 'type="checkbox"' not in page


def test_queue_applies_filters_and_search(reviews, list_reviews, support, step):
    overdue, grace_review, newest = reviews
    step(support, newest, "claim")
    step(support, grace_review, "decline", reason="No.")

    assert list_reviews() == [overdue, newest]
    assert list_reviews(stage="overdue") == [overdue]
    assert list_reviews(stage="mine") == [newest]
    assert list_reviews(kind__exact="return") == []
    for term in ("Grace@Example.com", "grace", f"#{grace_review.order}"):
        assert list_reviews(q=term) == [grace_review]
    assert list_reviews(q="nobody") == []


@pytest.mark.parametrize("query", ["customer_note__contains=a", "kind__exact=%00"])
def test_a_url_cannot_filter_by_what_the_page_does_not_offer(auditor, client_of, query):
    assert client_of(auditor).get(f"{QUEUE}?{query}").status_code == 400


def test_decision_redirects_to_oldest_unclaimed_review(reviews, support, support2, step):
    first, second, third = reviews
    step(support2, second, "claim")

    assert step(support, first, "approve", amount=2000).url == get_review_url(third)
    assert step(support, third, "approve", amount=2000).url == QUEUE


def test_skip_redirects_to_following_review(reviews, support, step):
    assert [step(support, review, "skip").url for review in reviews] == [
        *map(get_review_url, reviews[1:]),
        QUEUE,
    ]


def test_next_review_excludes_own_first_approval(
    deniz, support, support2, ask_to_cancel, step, client_of
):
    review = ask_to_cancel(deniz, 1049)

    assert step(support, review, "approve", amount=6400).url == QUEUE
    assert client_of(support2).get(f"{QUEUE}next/").url == get_review_url(review)


def test_only_claimant_can_unclaim(reviews, support, support2, step):
    review = reviews[0]
    step(support, review, "claim")

    step(support2, review, "unclaim")
    assert review.claimed_by == support
    step(support, review, "unclaim")
    assert review.claimed_by is None


def test_support_is_reminded_of_an_overdue_review_once(reviews):
    send_reminders()
    send_reminders()

    assert Mail.objects.get(template="review_overdue").review == reviews[0]


def test_query_count_is_independent_of_row_count(ada, admin, client_of, make_order, ask_to_cancel):
    def add_rows(row_count):
        for _ in range(row_count):
            ask_to_cancel(ada, make_order(ada, 2000))
            chat = start_conversation(ada.pk)
            request_hand_over(conversation=chat, actor=Actor("customer", ada.pk))

    def count_queries(url):
        with CaptureQueriesContext(connection) as captured:
            assert client.get(url).status_code == 200
        return len(captured)

    add_rows(2)
    client = client_of(admin)
    lists = ["review", "order", "refund", "customer", "mail", f"customer/{ada.pk}/change"]
    urls = [f"/admin/bookstore/{name}/" for name in lists]
    urls += ["/admin/", "/admin/assistant/conversation/", get_review_url(Review.objects.first())]
    before = {url: count_queries(url) for url in urls}
    add_rows(4)

    assert {url: count_queries(url) for url in urls} == before
