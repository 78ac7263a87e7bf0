"""The schema, access tokens, cost limits and paging."""

import time
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest

from bookstore.integrations.connectors.protocol import CredentialsRejected, ShopUnavailable
from bookstore.integrations.connectors.shopify import ShopifyConnector, client, documents, paging
from tests.bookstore.integrations.connectors import fake_shopify, shopify_schema
from tests.bookstore.integrations.connectors.fake_platform import Book, Response
from tests.bookstore.integrations.connectors.shopify_records import format_time

pytest_plugins = ["tests.bookstore.integrations.connectors.shopify_fixtures"]

DOCUMENTS = {
    name: value
    for name, value in vars(documents).items()
    if isinstance(value, str) and value.split()[0] in ("query", "mutation")
} | {".".join(key): value for key, value in documents.CONTINUATIONS.items()}


@pytest.fixture
def delays(monkeypatch):
    """The client's and the fake's monotonic clock, which only the client's sleeps advance."""
    recorded = []
    clock = SimpleNamespace(time=time.time, monotonic=lambda: sum(recorded), sleep=recorded.append)
    monkeypatch.setattr(client, "time", clock)
    monkeypatch.setattr(fake_shopify, "time", clock)
    return recorded


def add_orders(shopify, count, orders_per_second=1):
    """They were last updated a day ago, in the order of their numbers."""
    start = datetime.now(UTC) - timedelta(days=1)
    for number in range(count):
        order = shopify.add_order(number, "ada@example.com", [Book("Dune", 1, 100)])
        order.fields["updatedAt"] = format_time(start + timedelta(0, number // orders_per_second))


def read_pass(connector, cursor):
    numbers, has_more = [], True
    while has_more:
        orders, cursor, has_more, _total_count = connector.fetch_orders(cursor)
        numbers += [int(order.update.number) for order in orders]
    return numbers, cursor


@pytest.mark.parametrize("name", DOCUMENTS)
def test_document_is_valid_in_published_schema_and_within_cost_limit(name):
    document, errors = shopify_schema.parse_document(DOCUMENTS[name])
    assert errors == []
    variables = {"first": paging.INITIAL_PAGE_SIZE}
    assert shopify_schema.compute_requested_cost(document, variables, "linear") <= 1000


@pytest.mark.parametrize(
    ("document", "variables", "message"),
    [
        ("{ shop { unknown } }", {}, "Cannot query field"),
        ("{ shop { primaryDomain { id } taxShipping billingAddress { name } } }", {}, "deprecated"),
        (documents.CHANGE_ADDRESS, {"id": "1", "address": {"countryCode": "XX"}}, "XX"),
    ],
)
def test_fake_rejects_what_the_schema_rejects(shopify, document, variables, message):
    with pytest.raises(ShopUnavailable, match=message):
        client.ShopifyClient().execute(document, variables)


@pytest.mark.parametrize(("lifetime", "expected_count"), [(86_399, 1), (299, 2)])
def test_token_is_reused_until_shortly_before_it_expires(
    shopify, shopify_connector, lifetime, expected_count
):
    shopify.token_lifetime = lifetime
    shopify_connector.check_credentials()
    shopify_connector.check_credentials()
    assert len(shopify.token_expiry_times) == expected_count
    assert shopify.request_counts["read"] == 2


def test_rejected_token_is_renewed(shopify, shopify_connector):
    shopify_connector.check_credentials()
    shopify.elapsed_seconds = 86_400
    shopify_connector.check_credentials()
    assert len(shopify.token_expiry_times) == 2


def test_wrong_secret_is_reported_by_variable_and_not_by_value(shopify, shopify_connector):
    shopify.revoke_credentials()
    with pytest.raises(CredentialsRejected, match="BOOKSTORE_SHOPIFY_CLIENT_SECRET") as caught:
        shopify_connector.check_credentials()
    assert fake_shopify.CLIENT_SECRET not in str(caught.value)


def test_missing_scope_stops_reading_until_it_is_granted(shopify, shopify_connector):
    shopify.scopes.remove("write_third_party_fulfillment_orders")
    with pytest.raises(CredentialsRejected, match="read_third_party_fulfillment_orders"):
        shopify_connector.fetch_orders({})
    shopify.scopes.add("read_third_party_fulfillment_orders")
    assert shopify_connector.fetch_orders({}).content == []


def test_check_credentials_names_the_original_domain(shopify, shopify_connector):
    shopify.domain = "original.myshopify.com"
    with pytest.raises(CredentialsRejected, match=r"must be original\.myshopify\.com"):
        shopify_connector.check_credentials()


@pytest.mark.parametrize(
    "response",
    [
        Response("<html>Maintenance</html>"),
        Response({"errors": "Unavailable Shop"}, 402),
        Response({"errors": "Internal error"}),
        Response({"data": {"order": None}, "errors": [{"message": "Timeout"}]}),
    ],
)
def test_failed_or_partial_read_is_not_taken_for_a_missing_order(
    shopify, shopify_connector, response
):
    shopify_connector.check_credentials()
    shopify.handle_request = lambda request: response
    with pytest.raises(ShopUnavailable):
        shopify_connector.fetch_order("1")


@pytest.mark.parametrize("cost_model", shopify_schema.COST_MODELS)
def test_sync_waits_only_as_long_as_the_rate_limit_requires(
    delays, shopify, shopify_connector, cost_model
):
    add_orders(shopify, 60)
    shopify.cost_model, shopify.restore_rate = cost_model, 100
    shopify.bucket_size = shopify.available_points = 1000
    assert read_pass(shopify_connector, {})[0] == list(range(60))
    assert sum(delays) <= shopify.spent_points / 100
    assert shopify.throttled_count <= 1


def test_long_throttling_is_raised_with_its_delay(delays, shopify, shopify_connector):
    shopify.available_points, shopify.restore_rate = 0, 1
    with pytest.raises(ShopUnavailable) as caught:
        shopify_connector.fetch_order("1")
    assert caught.value.retry_after > client.MAX_WAIT_SECONDS > sum(delays)


def test_page_shrinks_if_shopify_rejects_its_cost(shopify, shopify_connector):
    add_orders(shopify, 7)
    shopify.max_query_cost = 300
    assert read_pass(shopify_connector, {})[0] == list(range(7))
    shopify.max_query_cost = 10
    with pytest.raises(ShopUnavailable, match="cost limit"):
        read_pass(shopify_connector, {})


def test_pass_continues_beyond_pagination_limit_in_new_processes(shopify, monkeypatch):
    add_orders(shopify, 45, orders_per_second=4)
    shopify.pagination_limit = 20
    with pytest.raises(ShopUnavailable, match="pagination limit"):
        read_pass(ShopifyConnector(), {})

    monkeypatch.setattr(paging, "RESTART_COUNT", 15)
    numbers, cursor, has_more = set(), {}, True
    while has_more:
        orders, cursor, has_more, _total_count = ShopifyConnector().fetch_orders(cursor)
        numbers |= {int(order.update.number) for order in orders}
    assert numbers == set(range(45))


def test_next_pass_reads_only_changes_and_late_indexed_ones(shopify, shopify_connector):
    add_orders(shopify, 8)
    first_page = shopify_connector.fetch_orders({})
    assert first_page.total_count == 8
    _numbers, cursor = read_pass(shopify_connector, first_page.cursor)
    assert read_pass(shopify_connector, cursor)[0] == []

    shopify.ship_order(1)
    shopify.get_order(2).fields["updatedAt"] = format_time(datetime.now(UTC) - timedelta(minutes=2))
    assert read_pass(shopify_connector, cursor)[0] == [2, 1]
