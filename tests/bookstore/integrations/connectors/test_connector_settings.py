import os
import runpy

import pytest
from django.core.exceptions import ImproperlyConfigured

from bookstore.runtime.data_directory import DataDirectory
from bookstore.runtime.environment import build_environment
from bookstore.runtime.processes import PROCESSES

CREDENTIALS = {
    "BOOKSTORE_SHOPIFY_CLIENT_ID",
    "BOOKSTORE_SHOPIFY_CLIENT_SECRET",
    "BOOKSTORE_WOOCOMMERCE_KEY",
    "BOOKSTORE_WOOCOMMERCE_SECRET",
}


@pytest.fixture
def load_settings(monkeypatch):
    def load(**variables):
        for name, value in variables.items():
            monkeypatch.setitem(os.environ, f"BOOKSTORE_{name}", value)
        values = runpy.run_module("bookstore.project.settings.connectors")
        return values["CONNECTOR"], values["CONNECTOR_URL"]

    return load


pytestmark = pytest.mark.filterwarnings("ignore:.*found in sys.modules")


@pytest.mark.parametrize("process", PROCESSES)
def test_process_receives_only_the_credentials_that_it_needs(process, tmp_path):
    expected = {
        "shop": CREDENTIALS,
        "command": CREDENTIALS,
        "web": {"BOOKSTORE_SHOPIFY_CLIENT_SECRET"},
    }
    variables = dict.fromkeys(CREDENTIALS, "credential")
    environment = build_environment(process, variables, DataDirectory(tmp_path))
    received = {name for name, value in environment.items() if value == "credential"}
    assert received == expected.get(process, set())


@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        ({}, ("", "")),
        (
            {"SHOPIFY_DOMAIN": "https://A-1.myshopify.com/"},
            ("shopify", "https://a-1.myshopify.com"),
        ),
        ({"WOOCOMMERCE_URL": "https://a.test/shop/"}, ("woocommerce", "https://a.test/shop")),
        ({"WOOCOMMERCE_URL": "http://127.0.0.1:81"}, ("woocommerce", "http://127.0.0.1:81")),
    ],
)
def test_variables_select_connector(load_settings, variables, expected):
    assert load_settings(**variables) == expected


@pytest.mark.parametrize(
    ("variables", "message"),
    [
        ({"SHOPIFY_DOMAIN": "a.myshopify.com", "WOOCOMMERCE_KEY": "k"}, "Only one connector"),
        ({"SHOPIFY_DOMAIN": "shop.example.com"}, "BOOKSTORE_SHOPIFY_DOMAIN must"),
        ({"SHOPIFY_CLIENT_ID": "id"}, "BOOKSTORE_SHOPIFY_DOMAIN must"),
        ({"WOOCOMMERCE_KEY": "key"}, "BOOKSTORE_WOOCOMMERCE_URL must"),
        ({"WOOCOMMERCE_URL": "http://a.test"}, "BOOKSTORE_WOOCOMMERCE_URL must"),
        ({"WOOCOMMERCE_URL": "http://localhost.a.test"}, "BOOKSTORE_WOOCOMMERCE_URL must"),
        ({"WOOCOMMERCE_URL": "https://key:secret@a.test"}, "BOOKSTORE_WOOCOMMERCE_URL must"),
    ],
)
def test_invalid_variables_are_rejected_by_name(load_settings, variables, message):
    with pytest.raises(ImproperlyConfigured, match=message):
        load_settings(**variables)
