"""Reads a customer's orders with the turn's token, through the reader role or over HTTP."""

import ssl
from functools import cache
from urllib.parse import urljoin

from django.conf import settings
from pydantic import RootModel, ValidationError
lazy import httpx

from bookstore.accounts.tokens import use_token
from bookstore.orders.selectors import load_customer_snapshot
from bookstore.orders.snapshots import CustomerSnapshot

# Shorter than a turn's lease, so that the worker can still report the failure.
TIMEOUT_SECONDS = 10


class SnapshotModel(RootModel[CustomerSnapshot]):
    pass


class OrdersUnavailable(Exception):
    """The orders could not be read. There is no fallback to a more privileged role."""


def read_snapshot(token: str, customer_id: int) -> CustomerSnapshot:
    if settings.ORDERS_API_URL:
        return _fetch_snapshot(token)
    with use_token(token, "reader"):
        return load_customer_snapshot(customer_id, using="reader")


def _fetch_snapshot(token: str) -> CustomerSnapshot:
    """The request has no customer id: the API derives the customer from `token`."""
    if not token:
        raise OrdersUnavailable("There is no token.")
    url = urljoin(settings.ORDERS_API_URL, "/api/v1/order-facts/")
    try:
        response = _get_client().get(url, headers={"Authorization": f"Bearer {token}"})
        return SnapshotModel.model_validate_json(response.raise_for_status().content).root
    except httpx.HTTPError as error:
        raise OrdersUnavailable(f"The Orders API failed: {error}") from None
    except ValidationError:
        raise OrdersUnavailable("ORDERS_API_URL does not lead to the Orders API.") from None


@cache
def _get_client() -> httpx.Client:
    return httpx.Client(
        timeout=TIMEOUT_SECONDS,
        # Tokens must not pass through a proxy that is configured for downloads.
        trust_env=False,
        verify=ssl.create_default_context(),
        # Shorter than the server's keep-alive timeout, which could expire mid-request.
        limits=httpx.Limits(keepalive_expiry=2),
    )
