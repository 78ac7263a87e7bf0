"""Server-sent events. The page reports its versions, and receives the fragments that differ."""

import json
import time
from collections.abc import AsyncIterator, Callable
from functools import wraps
from typing import Any, Concatenate

from django.core.handlers.asgi import ASGIRequest
from django.db import Error, connection
from django.http import HttpRequest, HttpResponse, HttpResponseBase, StreamingHttpResponse
from django.utils import translation
from django.views.decorators.http import require_GET

from assistant.web.customer_view import customer_view, get_customer_id
from assistant.web.fragments import ClientState, FragmentSource
from assistant.web.listener import run_with_connection, subscribe_to_updates

EVENT_STREAM = "text/event-stream"
# Seconds between polls without an update, which also keeps proxies from closing it.
POLL_INTERVAL = 30
RETRY_INTERVAL = 1
# The page then reconnects, which authenticates it again.
MAX_STREAM_SECONDS = 10 * 60

RECONNECT = "event: again\ndata:\n\n"
SIGNED_OUT = "event: signed-out\ndata:\n\n"


def event_view(
    get_source: Callable[Concatenate[HttpRequest, int, ...], FragmentSource],
) -> Callable[..., HttpResponseBase]:
    """Build a page's event stream view from a function that returns its FragmentSource."""

    @customer_view
    def stream_events(
        request: HttpRequest, customer_id: int, **url_parameters: Any
    ) -> HttpResponseBase:
        stream = EventStream(
            request, customer_id, get_source(request, customer_id, **url_parameters)
        )
        if not isinstance(request, ASGIRequest):
            # `runserver` would buffer an async stream for ever, so there the page polls.
            return HttpResponse(stream.poll() + RECONNECT, EVENT_STREAM)
        # Django would release the request's connection only when the stream ends.
        connection.close()
        return StreamingHttpResponse(
            stream.generate_events(), EVENT_STREAM, headers={"X-Accel-Buffering": "no"}
        )

    @wraps(get_source)
    @require_GET
    def view(request: HttpRequest, **url_parameters: Any) -> HttpResponseBase:
        # An EventSource can't read a status code.
        if get_customer_id(request) is None:
            return HttpResponse(SIGNED_OUT, EVENT_STREAM)
        return stream_events(request, **url_parameters)

    return view


class EventStream:
    def __init__(self, request: HttpRequest, customer_id: int, source: FragmentSource) -> None:
        self.source, self.session = source, request.session
        self.client = ClientState.from_request(request, customer_id)
        self.client.versions = set(request.GET.get("seen", "").split("-"))
        self.language = translation.get_language()
        self.timeout: float = POLL_INTERVAL

    def poll(self) -> str:
        """The event that updates the page, or a comment line if nothing has changed."""
        with translation.override(self.language):
            fragments = self.source(self.client)
        if fragments is None:
            self.timeout = RETRY_INTERVAL
            return ":\n\n"
        self.timeout = min([POLL_INTERVAL, *(fragment.ttl for fragment in fragments)])
        self.client.versions = {fragment.version for fragment in fragments}
        previous_ids = ["", *(fragment.id for fragment in fragments)]
        changes = [
            {"id": each.id, "version": each.version, "after": previous_id, "html": each.html}
            for previous_id, each in zip(previous_ids, fragments, strict=False)
            if each.html
        ]
        if not changes:
            return ":\n\n"
        if not self.session.exists(self.session.session_key or ""):
            return SIGNED_OUT
        return f"data: {json.dumps(changes)}\n\n"

    async def generate_events(self) -> AsyncIterator[str]:
        deadline = time.monotonic() + MAX_STREAM_SECONDS
        with subscribe_to_updates(self.client.customer_id) as subscription:
            while time.monotonic() < deadline:
                try:
                    event = await run_with_connection(self.poll)
                except Error:
                    return  # The page says that it is reconnecting, until the database is back.
                yield event
                if event == SIGNED_OUT:
                    return
                await subscription.wait_for_update(self.timeout)
                self.client.service_state = subscription.service_state
        yield RECONNECT
