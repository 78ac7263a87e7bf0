"""Schemathesis sends valid and invalid requests to every operation in the OpenAPI schema."""

import pytest
import schemathesis
from django.core.signals import request_finished, request_started
from django.core.wsgi import get_wsgi_application
from django.db import close_old_connections
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st
from schemathesis import GenerationMode
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi.checks import response_schema_conformance

from assistant.turns.send import send_message, start_conversation
from bookstore.core.cache import get_redis
from bookstore.models import Review, ShopEvent
from tests.support.actions import cancel_via_card, create_card

SHOP_KEY = "k" * 32
CSRF = "c" * 32
EXAMPLES = 25
# Generated bodies seldom have valid values for these, and would not reach the database.
REAL_FIELDS = {
    "POST /api/v1/cards/": {"order": "1047"},
    "PUT /api/v1/shop/orders/{number}/": {
        "email": "ada@example.com",
        "currency": "TRY",
        "total": "650.00",
        "placed_at": "2026-01-05T10:00:00Z",
    },
}
SCHEMA = schemathesis.openapi.from_wsgi("/api/v1/schema/", get_wsgi_application())
OPERATIONS = [result.ok() for result in SCHEMA.get_all_operations()]


@pytest.fixture(autouse=True)
def persistent_connection():
    """As in Django's test client. Connecting for each request would take most of the time."""
    for signal in (request_started, request_finished):
        signal.disconnect(close_old_connections)
    yield
    for signal in (request_started, request_finished):
        signal.connect(close_old_connections)


@pytest.fixture
def real_ids(ada):
    """Existing ids by the preceding path segment. Generated ids would only get a 404."""
    cancel_via_card(ada, 1042)
    cancel_via_card(ada, 1045)
    turn = send_message(conversation=start_conversation(ada.pk), text="hello")
    return {
        "orders": ["1042", "1044", "1045"],
        "cards": [create_card(ada, 1044, "address").id, create_card(ada, 1047).id],
        "conversations": [turn.conversation_id, start_conversation(ada.pk).id],
        "turns": [turn.id],
        "products": ["SKU-1", "SKU-2"],
        "reviews": list(Review.objects.values_list("pk", flat=True)),
        "refunds": list(
            ShopEvent.objects.exclude(payment_id=None).values_list("payment_id", flat=True)
        ),
    }


@pytest.mark.parametrize("operation", OPERATIONS, ids=lambda operation: operation.label)
def test_no_request_is_a_server_error(operation, ada, client_of, real_ids, request):
    request.getfixturevalue("settings").SHOP_API_KEY = SHOP_KEY
    session = client_of(ada).cookies["sessionid"].value
    if operation.path.startswith("/api/v1/shop/"):
        credentials = {"headers": {"Authorization": f"Bearer {SHOP_KEY}"}}
    else:
        cookies = {"sessionid": session, "csrftoken": CSRF}
        credentials = {"cookies": cookies, "headers": {"X-CSRFToken": CSRF}}
    resource = operation.path.partition("/{")[0].rpartition("/")[2]
    ids = st.sampled_from(real_ids[resource]) if "{" in operation.path else st.none()
    statuses = set()

    @settings(
        max_examples=EXAMPLES,
        derandomize=True,
        database=None,
        deadline=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    @given(
        st.one_of(map(operation.as_strategy, GenerationMode)),
        st.one_of(ids, ids, st.none()),
        st.booleans(),
    )
    def send(case, real_id, real_fields):
        if real_fields and isinstance(case.body, dict):
            case.body = case.body | REAL_FIELDS.get(operation.label, {})
        if real_id:
            case.path_parameters = dict.fromkeys(case.path_parameters, str(real_id))
        get_redis().flushdb()
        response = case.call(**credentials)
        statuses.add(response.status_code)
        case.validate_response(response, checks=[not_a_server_error, response_schema_conformance])

    send()
    assert statuses - {401, 403, 404}, "no request passed authentication"
