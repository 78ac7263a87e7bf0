"""The chat widget on the shop's own pages."""

import re

from django.core.exceptions import ImproperlyConfigured

from .environment import env

_DEFAULT_PORTS = {"http": "80", "https": "443"}


def parse_origin(text: str) -> str:
    """Return `text` as a browser serializes an origin. The result is safe in a CSP header."""
    match = re.fullmatch(
        r"(https?)://([\w-]{1,63}(?:\.[\w-]{1,63})*)(?::([0-9]{1,5}))?/?", text.lower()
    )
    if match is None:
        raise ImproperlyConfigured(
            "BOOKSTORE_WIDGET_ORIGINS must list origins without a path or wildcard, such as "
            f"https://www.example.com, not {text!r}."
        )
    scheme, host, port = match.groups()
    suffix = "" if port in (None, _DEFAULT_PORTS[scheme]) else f":{port}"
    return f"{scheme}://{host.encode('idna').decode()}{suffix}"


# The only origins that may frame the chat. Empty: the widget is off.
WIDGET_ORIGINS = [
    parse_origin(text) for text in env.str("BOOKSTORE_WIDGET_ORIGINS", "").replace(",", " ").split()
]
