import gzip
from itertools import count
from types import SimpleNamespace

import httpx
import pytest

from bookstore.integrations.connectors import transport
from bookstore.integrations.connectors.protocol import OutcomeUnknown, ShopUnavailable

FAILURES = [(False, ShopUnavailable), (True, OutcomeUnknown)]


def send_request(handle_request, is_write=False):
    with httpx.Client(transport=httpx.MockTransport(handle_request)) as client:
        request = client.build_request("POST", "https://shop.test/")
        return transport.send_request(client, request, is_write=is_write)


def build_compressed_response(body):
    return httpx.Response(
        200, headers={"Content-Encoding": "gzip"}, content=iter([gzip.compress(body)])
    )


def test_compressed_response_is_decoded_once():
    assert send_request(lambda request: build_compressed_response(b"[1]")).json() == [1]


@pytest.mark.parametrize(("is_write", "failure"), FAILURES)
def test_size_limit_applies_to_decompressed_body(monkeypatch, is_write, failure):
    monkeypatch.setattr(transport, "MAX_RESPONSE_BYTES", 1000)
    with pytest.raises(failure, match="exceeds 1000 bytes"):
        send_request(lambda request: build_compressed_response(b" " * 1001), is_write)


@pytest.mark.parametrize(("is_write", "failure"), FAILURES)
def test_timeout_applies_to_whole_body(monkeypatch, is_write, failure):
    monkeypatch.setattr(transport, "time", SimpleNamespace(monotonic=count().__next__))
    with pytest.raises(failure, match="ReadTimeout"):
        send_request(lambda request: httpx.Response(200, content=iter([b" "] * 100)), is_write)


@pytest.mark.parametrize(("is_write", "failure"), FAILURES)
def test_redirect_is_not_followed(is_write, failure):
    hosts = []

    def redirect_request(request):
        hosts.append(request.url.host)
        return httpx.Response(307, headers={"Location": "https://other.test/?signature=1"})

    with pytest.raises(failure, match=r"redirects to https://other\.test/\. "):
        send_request(redirect_request, is_write)
    assert hosts == ["shop.test"]
