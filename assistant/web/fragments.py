"""A live page is a list of fragments, each rendered again only when its version changes."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from hashlib import blake2s
from math import inf

from django.http import HttpRequest
from django.middleware.csrf import get_token
from django.template.loader import render_to_string


@dataclass
class Fragment:
    # The id of its element.
    id: str
    version: str
    # Seconds until it changes without a published update, as when a card expires.
    ttl: float = inf
    # Stays empty where the page already shows this version.
    html: str = ""


def build_fragment(id: str, *inputs: object, ttl: float = inf) -> Fragment:
    """`inputs` are the values that determine its HTML."""
    return Fragment(id, blake2s(repr((id, inputs)).encode(), digest_size=5).hexdigest(), ttl)


@dataclass
class ClientState:
    """One open page of one customer."""

    customer_id: int
    csrf_token: str
    # The versions that the page shows.
    versions: Collection[str] = ()
    # The process's latest result of `get_service_state`, if it has one.
    service_state: str = ""

    @classmethod
    def from_request(cls, request: HttpRequest, customer_id: int) -> ClientState:
        return cls(customer_id, get_token(request))

    def needs_fragment(self, fragment: Fragment) -> bool:
        return fragment.version not in self.versions

    def render_fragment(self, fragment: Fragment, template: str, **context: object) -> Fragment:
        if self.needs_fragment(fragment):
            context |= {"fragment": fragment, "csrf_token": self.csrf_token}
            fragment.html = render_to_string(template, context)
        return fragment


# Returns a page's fragments in order, or None if the caller should retry shortly.
type FragmentSource = Callable[[ClientState], list[Fragment] | None]
