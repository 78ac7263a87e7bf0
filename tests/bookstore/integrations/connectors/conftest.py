"""`platform` runs a test against each fake. Every `fake_*.py` in this directory adds one."""

from importlib import import_module
from pathlib import Path

import pytest

from audit.writer import SYSTEM
from bookstore.core.task_queue import app
from bookstore.integrations import tasks
from bookstore.integrations.connectors.connection import set_writing
from bookstore.integrations.connectors.refresh import REFRESH_ORDER
from bookstore.integrations.connectors.registry import get_connector
from tests.bookstore.integrations.connectors.fake_platform import FakePlatform
from tests.bookstore.integrations.connectors.workers import BOOKS, NUMBER, SHIPPING

for path in Path(__file__).parent.glob("fake_*.py"):
    import_module(f"tests.bookstore.integrations.connectors.{path.stem}")
PLATFORMS = {fake.name: fake for fake in FakePlatform.__subclasses__()}


@pytest.fixture(params=sorted(PLATFORMS))
def platform(request, db, settings, monkeypatch):
    """To use only one, parametrize it indirectly with the platform's name."""

    def send_task(name, arguments, **options):
        # A confirmation waits for this task. Tests run the others themselves.
        if name == REFRESH_ORDER:
            tasks.refresh_order(*arguments)

    monkeypatch.setattr(app, "send_task", send_task)
    with PLATFORMS[request.param]() as fake:
        for name, value in fake.get_variables().items():
            value = value.removeprefix("http://") if name.endswith("_DOMAIN") else value
            setattr(settings, name.removeprefix("BOOKSTORE_"), value)
        settings.CONNECTOR, settings.CONNECTOR_URL = fake.name, fake.url
        get_connector.cache_clear()
        yield fake
    get_connector.cache_clear()


@pytest.fixture
def synced_order(platform, ada):
    """Ada's order NUMBER, for 2 × 220 + 110 + 22 shipping, read by a read-only connector."""
    platform.add_order(NUMBER, ada.email, BOOKS, SHIPPING)
    tasks.sync_shop()
    return ada.customer.orders.get(number=NUMBER)


@pytest.fixture
def order(synced_order):
    """The same, with writing switched on."""
    set_writing(is_enabled=True, actor=SYSTEM)
    return synced_order
