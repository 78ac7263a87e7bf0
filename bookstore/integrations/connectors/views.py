"""Receives the platform's webhooks. Their content is never stored: each prompts a new read."""

from contextlib import suppress

from django.conf import settings
from django.core.cache import cache
from django.http import HttpRequest, HttpResponse
from django.utils import timezone
from django.views.decorators.csrf import csrf_exempt
from django.views.decorators.http import require_POST
from redis import RedisError

from bookstore.integrations.connectors.protocol import InvalidSignature
from bookstore.integrations.connectors.refresh import request_refresh
from bookstore.integrations.connectors.registry import get_connector_class
from bookstore.models import RefreshRequest, ShopConnection

# Longer than any platform retries. A forgotten id costs only another read.
DELIVERY_ID_SECONDS = 6 * 3600
MAX_ID_LENGTH = RefreshRequest._meta.get_field("external_id").max_length or 0


@csrf_exempt
@require_POST
def receive_webhook(request: HttpRequest, platform: str) -> HttpResponse:
    if platform != settings.CONNECTOR:
        return HttpResponse(status=404)
    try:
        notification = get_connector_class().parse_webhook(request.headers, request.body)
    except InvalidSignature:
        return HttpResponse(status=401)
    if notification is None:
        return HttpResponse()
    resource, external_id, delivery_id = notification
    if not (external_id.isprintable() and 0 < len(external_id) <= MAX_ID_LENGTH):
        return HttpResponse(status=400)

    cache_key = f"webhook:{delivery_id[:MAX_ID_LENGTH]}"
    with suppress(RedisError):
        if delivery_id and cache.get(cache_key):
            return HttpResponse()
    request_refresh(resource, external_id)
    ShopConnection.objects.update(webhook_received_at=timezone.now())
    if delivery_id:
        with suppress(RedisError):
            cache.set(cache_key, True, DELIVERY_ID_SECONDS)
    return HttpResponse()
