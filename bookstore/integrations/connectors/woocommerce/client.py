"""Authenticates requests, classifies WooCommerce's errors, and pages through its lists."""

import time
from datetime import UTC, timedelta
from email.utils import parsedate_to_datetime
from typing import Any

import httpx
from django.conf import settings
from oauthlib import oauth1

from bookstore.integrations.connectors.protocol import (
    Cursor,
    OutcomeUnknown,
    Page,
    ShopRefused,
    ShopUnavailable,
    require_settings,
)
from bookstore.integrations.connectors.transport import send_request
from bookstore.integrations.connectors.validation import convert_html

type Row = dict[str, Any]

PAGE_SIZE = 100
# For `get_all`, which would never end if a cache ignored `offset`.
MAX_LIST_LENGTH = 5000
# Modification times have whole seconds, and are set before a slow request commits.
PASS_OVERLAP = timedelta(minutes=2)
MAX_THROTTLE_WAITS, MAX_THROTTLE_SECONDS = 3, 5
# The one code for an excess amount, a gateway's refusal and a gateway without refunds.
REFUND_REFUSED = "woocommerce_rest_cannot_create_order_refund"


class ReadFailed(ShopUnavailable):
    """The shop answered one read with an error or with unusable data. Others may succeed."""


class NotFound(ReadFailed):
    def __init__(self, message: str, *, is_route_missing: bool) -> None:
        super().__init__(message)
        self.is_route_missing = is_route_missing


class Client:
    def __init__(self) -> None:
        require_settings("WOOCOMMERCE_KEY", "WOOCOMMERCE_SECRET")
        self._credentials = settings.WOOCOMMERCE_KEY, settings.WOOCOMMERCE_SECRET
        self._is_https = settings.CONNECTOR_URL.startswith("https:")
        self._http = httpx.Client(
            base_url=f"{settings.CONNECTOR_URL}/wp-json/wc/v3/",
            headers={"User-Agent": "bookstore-assistant", "Cache-Control": "no-cache"},
            auth=self._credentials if self._is_https else None,
        )

    def get(self, path: str, **params: Any) -> Any:
        return self._send("GET", path, params=params)[0]

    def find(self, path: str, **params: Any) -> Any:
        """Return None only if WooCommerce itself answers that the record does not exist."""
        try:
            return self.get(path, **params)
        except NotFound as error:
            if error.is_route_missing:
                raise
            return None

    def get_all(self, path: str, **params: Any) -> list[Row]:
        """Every page of a short list, such as one order's refunds."""
        rows: list[Row] = []
        while len(rows) < MAX_LIST_LENGTH:
            rows += (page := self._get_list(path, offset=len(rows), **params)[0])
            if len(page) < PAGE_SIZE:
                return rows
        raise ReadFailed(f"The shop's list for {path} has {MAX_LIST_LENGTH} or more rows.")

    def write(self, method: str, path: str, body: Row) -> Row:
        row = self._send(method, path, json=body)[0]
        if not isinstance(row, dict) or "id" not in row:
            raise OutcomeUnknown("The shop's response does not describe the changed record.")
        return row

    def fetch_page(self, path: str, cursor: Cursor, **params: Any) -> Page[list[Row]]:
        """Page by descending id: in modification order, each edit would shift a row out of sight.

        Only a deletion can still do so. Pages therefore overlap by one row, which detects it.
        """
        offset, last_id = cursor.get("offset", 0), cursor.get("last_id")
        if since := cursor.get("since"):
            params |= {"modified_after": since, "dates_are_gmt": "true"}
        rows, response = self._get_list(path, offset=offset, orderby="id", order="desc", **params)
        if offset and (not rows or rows[0]["id"] < last_id):
            return Page([], cursor | {"offset": max(offset - PAGE_SIZE + 1, 0)}, has_more=True)

        # By the shop's clock, which also sets the modification times.
        now = parsedate_to_datetime(response.headers["Date"]).astimezone(UTC)
        next_since = cursor.get("next_since") or f"{now - PASS_OVERLAP:%Y-%m-%dT%H:%M:%S}"
        new_rows = [row for row in rows if last_id is None or row["id"] < last_id]
        total = response.headers.get("X-WP-Total", "")
        total_count = int(total) if total.isdecimal() else None
        # A page is also short if a plug-in lowers its size, or one of its records fails to load.
        has_more = len(rows) > 1 and offset + len(rows) < (total_count or 0)
        if len(rows) < PAGE_SIZE and not has_more:
            return Page(new_rows, {"since": next_since}, False, total_count)
        position = {
            "offset": offset + len(rows) - 1,
            "last_id": new_rows[-1]["id"] if new_rows else last_id,
        }
        return Page(new_rows, cursor | position | {"next_since": next_since}, True, total_count)

    def _get_list(self, path: str, **params: Any) -> tuple[list[Row], httpx.Response]:
        rows, response = self._send("GET", path, params={"per_page": PAGE_SIZE, **params})
        if not isinstance(rows, list):
            raise ReadFailed(f"The shop's response for {path} is not a list.")
        return rows, response

    def _send(self, method: str, path: str, **arguments: Any) -> tuple[Any, httpx.Response]:
        is_write = method != "GET"
        response = self._send_unthrottled(method, path, **arguments)
        failure, status = OutcomeUnknown if is_write else ReadFailed, response.status_code
        try:
            body = response.json()
        except ValueError:
            hint = "" if is_write else " Check its address, and that permalinks are not Plain."
            raise failure(f"The shop's response is not JSON (HTTP {status}).{hint}") from None
        if response.is_success:
            return body, response
        if not isinstance(body, dict) or not (code := body.get("code")):
            raise failure(f"The shop answered with HTTP {status}.")
        message = f"{convert_html(str(body.get('message', code)), 200)} (HTTP {status})"
        if is_write and (status < httpx.codes.INTERNAL_SERVER_ERROR or code == REFUND_REFUSED):
            raise ShopRefused(message)
        if status == httpx.codes.NOT_FOUND:
            raise NotFound(message, is_route_missing=not str(code).startswith("woocommerce_"))
        raise failure(message)

    def _send_unthrottled(self, method: str, path: str, **arguments: Any) -> httpx.Response:
        # A write is not delayed here, since the order that it was checked against would be old.
        waits_left = MAX_THROTTLE_WAITS if method == "GET" else 0
        while True:
            request = self._http.build_request(method, path, **arguments)
            if not self._is_https:
                # Over http, WooCommerce rejects Basic authentication.
                signer = oauth1.Client(*self._credentials, signature_method="HMAC-SHA256")
                request.headers.update(signer.sign(str(request.url), method)[1])
            try:
                return send_request(self._http, request, is_write=method != "GET")
            except ShopUnavailable as error:
                if not (waits_left and 0 < error.retry_after <= MAX_THROTTLE_SECONDS):
                    raise
                waits_left -= 1
                time.sleep(error.retry_after)
