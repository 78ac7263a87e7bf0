"""The widget's embed script, the first page of its iframe, and the demo's storefront."""

import json
import re

from django.conf import settings
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import render
from django.template.loader import render_to_string
from django.utils import translation
from django.utils.translation import gettext as _
from django.views.decorators.cache import cache_control, never_cache
from django.views.decorators.csrf import ensure_csrf_cookie
from django.views.decorators.http import require_safe

from assistant.web.widget_middleware import PARTITION_COOKIE, is_framed
from bookstore.models import Product

COLOR_COOKIE = "widget_color"
SCRIPT_CACHE_SECONDS = 5 * 60
STOREFRONT_BOOK_COUNT = 8


def get_widget_context(request: HttpRequest) -> dict[str, object]:
    """A context processor. `widget` is defined only on a page in the iframe."""
    if not is_framed(request):
        return {}
    return {
        "widget": {
            "color": request.COOKIES.get(COLOR_COOKIE, ""),
            "is_partitioned": PARTITION_COOKIE in request.COOKIES,
        }
    }


@require_safe
@cache_control(public=True, max_age=SCRIPT_CACHE_SECONDS)
def serve_script(request: HttpRequest) -> HttpResponse:
    config = {
        "origins": settings.WIDGET_ORIGINS,
        "defaultLanguage": settings.LANGUAGE_CODE,
        "labels": {code: _get_labels(code) for code, _name in settings.LANGUAGES},
    }
    script = render_to_string("widget/loader.js", {"config": json.dumps(config)})
    return HttpResponse(script, "text/javascript; charset=utf-8")


def _get_labels(language: str) -> dict[str, str]:
    with translation.override(language):
        return {
            "launcher": _("Chat with us"),
            "title": f"{settings.SHOP_NAME} · {_('Support')}",
            "close": _("Close the chat"),
            "unavailable": _("The chat can't be shown on this page."),
            "newWindow": _("Open the chat in a new window"),
        }


@require_safe
@never_cache
@ensure_csrf_cookie
def start_widget(request: HttpRequest) -> HttpResponse:
    """Store the host page's language and colour. The page reports whether cookies work."""
    response = render(request, "widget/start.html")
    if is_framed(request):
        if (language := request.GET.get("language", "")) in dict(settings.LANGUAGES):
            response.set_cookie(settings.LANGUAGE_COOKIE_NAME, language, samesite="Lax")
        color = request.GET.get("color", "")
        is_valid_color = re.fullmatch("[0-9a-fA-F]{6}", color)
        response.set_cookie(COLOR_COOKIE, color if is_valid_color else "", samesite="Lax")
    return response


@require_safe
def show_storefront(request: HttpRequest) -> HttpResponse:
    """A shop's page with the widget. It exists only in the demo."""
    if not settings.DEMO:
        raise Http404
    products = Product.objects.order_by("id")[:STOREFRONT_BOOK_COUNT]
    return render(request, "widget/storefront.html", {"products": products})
