import pytest
from django.urls import reverse

from bookstore.integrations import tasks
from bookstore.models import OrderLink, ShopConnection
from bookstore.orders.policy import get_refundable_amount
from bookstore.orders.selectors import load_order_snapshot
from tests.bookstore.integrations.connectors.workers import NUMBER, run_workers
from tests.support.actions import cancel_via_card, get_audit_rows

URL = reverse("admin:bookstore_shopconnection_changelist")
with_woocommerce = pytest.mark.parametrize("platform", ["woocommerce"], indirect=True)


def test_page_without_connector_names_the_variables(admin, client_of):
    assert "BOOKSTORE_WOOCOMMERCE_KEY" in client_of(admin).get(URL).text
    assert client_of(admin).post(URL, {"writing": "on"}).status_code == 400


@with_woocommerce
def test_only_administrator_switches_writing_and_it_is_audited(
    synced_order, admin, support, client_of
):
    assert client_of(support).post(URL, {"writing": "on"}).status_code == 403
    assert not ShopConnection.objects.get().is_writing_enabled
    assert "Switch off" in client_of(admin).post(URL, {"writing": "on"}, follow=True).text
    assert get_audit_rows("user_id", "result", tool="set_shop_writing") == [(admin.pk, "on")]


@with_woocommerce
def test_another_shop_address_starts_read_only(order, settings):
    settings.CONNECTOR_URL += "/other"
    tasks.refresh_records()
    assert not ShopConnection.objects.get().is_writing_enabled
    assert not OrderLink.objects.exists()


@with_woocommerce
def test_front_page_shows_failing_sync(platform, synced_order, support, client_of):
    assert "Orders are not syncing" not in client_of(support).get("/admin/").text
    platform.revoke_credentials()
    tasks.sync_shop()
    assert "Orders are not syncing" in client_of(support).get("/admin/").text


@with_woocommerce
def test_staff_cannot_settle_event_that_connector_is_sending(
    platform, order, ada, support, client_of
):
    platform.inject_faults("refund", "throttle")
    cancel_via_card(ada, NUMBER)
    run_workers(1)
    url = reverse("admin:bookstore_todo_change", args=[order.events.latest("id").pk])
    client = client_of(support)
    assert url in client.get(URL).text
    assert "It is paid" not in client.get(url).text
    assert client.post(url, {"step": "failed", "reference": "x"}).status_code == 409


@with_woocommerce
def test_cancellation_by_staff_reads_order_first(platform, order, support, client_of):
    amount = get_refundable_amount(load_order_snapshot(order))
    platform.ship_order(NUMBER)
    url = reverse("admin:bookstore_review_start_cancellation", args=[order.pk])
    response = client_of(support).post(url, {"amount": amount})
    assert "has already shipped" in response.text
    assert not order.events.exists()
