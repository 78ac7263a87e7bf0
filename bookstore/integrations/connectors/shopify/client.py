"""Sends GraphQL documents to Shopify, with a valid access token and within its cost limits."""

import time
from dataclasses import dataclass
from datetime import datetime
from email.utils import parsedate_to_datetime
from typing import Any, NamedTuple

import httpx
from django.conf import settings

from bookstore.integrations.connectors.protocol import (
    CredentialsRejected,
    OutcomeUnknown,
    ShopRefused,
    ShopUnavailable,
)
from bookstore.integrations.connectors.shopify.documents import API_VERSION, CONTINUATIONS
from bookstore.integrations.connectors.transport import send_request

# A GraphQL object, as parsed JSON.
type Node = dict[str, Any]

# Shopify silently omits the fulfillment orders that the scopes do not cover.
REQUIRED_SCOPES = (
    *("orders", "customers", "products"),
    *("merchant_managed_fulfillment_orders", "third_party_fulfillment_orders"),
)
TOKEN_RENEWAL_MARGIN_SECONDS = 5 * 60
# The time for the smallest plan to restore the cost of the largest query.
MAX_WAIT_SECONDS = 10
MAX_THROTTLED_ATTEMPTS = 3


class CostExceeded(ShopUnavailable):
    """The query costs more than Shopify allows for a single one."""


class Result(NamedTuple):
    data: Node
    requested_cost: float
    # The response's time, by Shopify's clock.
    responded_at: datetime


@dataclass(frozen=True)
class Bucket:
    """Shopify's rate limiter, as the latest response reported it."""

    available: float
    restore_rate: float
    observed_at: float

    def compute_delay(self, cost: float) -> float:
        """The seconds until `cost` points are available."""
        elapsed = time.monotonic() - self.observed_at
        return max((cost - self.available) / self.restore_rate - elapsed, 0)


class ShopifyClient:
    def __init__(self) -> None:
        self._http = httpx.Client(base_url=settings.CONNECTOR_URL)
        self._token, self._token_expires_at = "", 0.0
        self._bucket: Bucket | None = None
        # By document, the requested cost of its latest execution.
        self._costs: dict[str, float] = {}

    def execute(self, document: str, variables: Node, *, is_write: bool = False) -> Result:
        """Raise for any top-level error, so that partial data is never used."""
        for _attempt in range(MAX_THROTTLED_ATTEMPTS):
            self._wait_for_capacity(self._costs.get(document, 0))
            response = self._post_document(document, variables, is_write)
            body = _parse_body(response, is_write)
            self._record_cost(document, body)
            errors = body.get("errors") or []
            codes = {error.get("extensions", {}).get("code") for error in errors}
            # Both are decided before execution, so such a response has no data.
            if codes == {"THROTTLED"} and not body.get("data"):
                continue
            if codes == {"MAX_COST_EXCEEDED"} and not body.get("data"):
                self._costs.pop(document, None)
                raise CostExceeded("A query exceeds Shopify's cost limit.")
            if errors or not body.get("data"):
                raise self._build_error(errors, codes, is_write)
            responded_at = parsedate_to_datetime(response.headers["Date"])
            return Result(body["data"], self._costs.get(document, 0), responded_at)
        raise ShopUnavailable("Shopify is throttling requests.", retry_after=1)

    def mutate(self, document: str, variables: Node, *, is_write: bool = True) -> Node:
        """Return the mutation's payload, or raise ShopRefused with its `userErrors`."""
        payload = self.fetch_payload(document, variables, is_write=is_write)
        if payload["userErrors"]:
            raise build_refusal(payload["userErrors"])
        return payload

    def fetch_payload(self, document: str, variables: Node, *, is_write: bool = True) -> Node:
        (payload,) = self.execute(document, variables, is_write=is_write).data.values()
        if not payload:
            raise OutcomeUnknown("Shopify returned no result for the mutation.")
        return dict(payload)

    def complete_connections(self, node: Node) -> None:
        """Replace each connection within `node` by the list of all its nodes."""
        for field, value in node.items():
            if isinstance(value, dict) and "pageInfo" in value:
                node[field] = self._fetch_all_nodes(node["id"], field, value)
            elif isinstance(value, list):
                for child in value:
                    self.complete_connections(child)

    def _fetch_all_nodes(self, owner_id: str, field: str, connection: Node) -> list[Node]:
        nodes = list(connection["nodes"])
        while connection["pageInfo"]["hasNextPage"]:
            # An id has the form gid://shopify/TYPE/NUMBER.
            document = CONTINUATIONS[owner_id.split("/")[3], field]
            variables = {"id": owner_id, "after": connection["pageInfo"]["endCursor"]}
            if not (owner := self.execute(document, variables).data["node"]):
                raise ShopUnavailable(f"{owner_id} was deleted while its {field} were read.")
            connection = owner[field]
            nodes += connection["nodes"]
        return nodes

    def _wait_for_capacity(self, cost: float) -> None:
        delay = self._bucket.compute_delay(cost) if self._bucket else 0
        if delay > MAX_WAIT_SECONDS:
            raise ShopUnavailable("Shopify is throttling requests.", retry_after=delay)
        time.sleep(delay)

    def _record_cost(self, document: str, body: Node) -> None:
        if cost := body.get("extensions", {}).get("cost"):
            status = cost["throttleStatus"]
            self._costs[document] = cost["requestedQueryCost"]
            self._bucket = Bucket(
                status["currentlyAvailable"], status["restoreRate"], time.monotonic()
            )

    def _build_error(self, errors: list[Node], codes: set[str], is_write: bool) -> Exception:
        message = f"Shopify reported an error: {_join_messages(errors) or 'no data'}"
        if codes == {"ACCESS_DENIED"}:
            # A token keeps the scopes that it was issued with, so a corrected app needs a new one.
            self._token = ""
            if not is_write:
                return CredentialsRejected(message)
            # A longer path is a field of the payload, which is resolved after the write.
            if all(len(error.get("path", ())) <= 1 for error in errors):
                return ShopRefused(message)
        return OutcomeUnknown(message) if is_write else ShopUnavailable(message)

    def _post_document(self, document: str, variables: Node, is_write: bool) -> httpx.Response:
        def post() -> httpx.Response:
            request = self._http.build_request(
                "POST",
                f"/admin/api/{API_VERSION}/graphql.json",
                json={"query": document, "variables": variables},
                headers={"X-Shopify-Access-Token": self._token},
            )
            return send_request(self._http, request, is_write=is_write)

        # The wall clock, since the monotonic one stops while the machine is suspended.
        if self._token and time.time() < self._token_expires_at:
            try:
                return post()
            except CredentialsRejected:
                # Reinstalling the app revokes its tokens before they expire.
                self._token = ""
        self._renew_token()
        return post()

    def _renew_token(self) -> None:
        form = {
            "grant_type": "client_credentials",
            "client_id": settings.SHOPIFY_CLIENT_ID,
            "client_secret": settings.SHOPIFY_CLIENT_SECRET,
        }
        request = self._http.build_request("POST", "/admin/oauth/access_token", data=form)
        response = send_request(self._http, request, is_write=False)
        if response.status_code == httpx.codes.BAD_REQUEST:
            raise CredentialsRejected(
                "Shopify issued no access token. Check BOOKSTORE_SHOPIFY_CLIENT_ID and "
                "BOOKSTORE_SHOPIFY_CLIENT_SECRET, and that the app is installed on the store "
                "and belongs to the store's organization."
            )
        grant = _parse_body(response, is_write=False)
        if "access_token" not in grant:
            raise ShopUnavailable("Shopify's response has no access token.")
        # A write scope includes its read scope, which Shopify then omits.
        resources = {scope.strip().partition("_")[2] for scope in grant["scope"].split(",")}
        if missing := [f"read_{name}" for name in REQUIRED_SCOPES if name not in resources]:
            raise CredentialsRejected(f"The Shopify app lacks scopes: {', '.join(missing)}.")
        self._token = grant["access_token"]
        self._token_expires_at = time.time() + grant["expires_in"] - TOKEN_RENEWAL_MARGIN_SECONDS


def parse_id(global_id: str) -> str:
    """The number in gid://shopify/TYPE/NUMBER, as webhooks and the app proxy give it."""
    return global_id.rpartition("/")[2]


def build_refusal(errors: list[Node]) -> ShopRefused:
    return ShopRefused(f"Shopify refused: {_join_messages(errors) or 'no reason was given.'}")


def _join_messages(errors: list[Node]) -> str:
    return " ".join(dict.fromkeys(error["message"] for error in errors))[:200]


def _parse_body(response: httpx.Response, is_write: bool) -> Node:
    # A 4xx, as for a frozen or locked store, precedes execution.
    failure = OutcomeUnknown if is_write and not response.is_client_error else ShopUnavailable
    if response.status_code != httpx.codes.OK:
        raise failure(f"Shopify answered with HTTP {response.status_code}.")
    try:
        body = response.json()
    except ValueError:
        body = None
    if not isinstance(body, dict) or isinstance(body.get("errors"), str):
        raise failure("Shopify's response is not a GraphQL result.")
    return body
