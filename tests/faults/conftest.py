"""These tests get a separate stack, because they kill its database."""

import pytest

from bookstore.runtime.model_names import get_ollama_name
from bookstore.runtime.stack import is_healthy, run_temporary_stack
from tests.bookstore.runtime.mock_ollama import mock_ollama
from tests.bookstore.runtime.operator import wait_until
from tests.faults.traffic import MODEL, ROUTER_MESSAGE, TEST_SETTINGS, ShopDriver


@pytest.fixture(scope="package")
def ollama():
    with mock_ollama(models=[get_ollama_name(MODEL)]) as server:
        yield server


@pytest.fixture(scope="package")
def started_shop(ollama):
    with run_temporary_stack({"BOOKSTORE_MODEL": MODEL}) as stack:
        stack.start("agent", TEST_SETTINGS)
        for name in ("web", "shop", "beat"):
            stack.start(name)
        stack.start("agent-model", TEST_SETTINGS | {"OLLAMA_HOST": ollama.url})
        shop = ShopDriver(stack, customers=800)
        # The first worker on a machine downloads the encoder and trains the router.
        wait_until(shop.is_model_ready, seconds=600)
        wait_until(lambda: is_healthy(stack.url), seconds=600)
        shop.wait_until_serving(ROUTER_MESSAGE)
        yield shop
        shop.close()


@pytest.fixture
def shop(started_shop):
    wait_until(started_shop.is_model_ready)
    yield started_shop
    # Shown if the test has failed.
    for process in started_shop.stack.processes.values():
        print(process.name, *process.log.read_text().splitlines()[-5:], sep="\n")
