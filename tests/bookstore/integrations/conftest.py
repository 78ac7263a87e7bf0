import pytest

from tests.bookstore.integrations.shop import KEY, SECRET, Receiver, ShopApi


@pytest.fixture
def shop(users, settings):
    settings.SHOP_API_KEY = KEY
    return ShopApi()


@pytest.fixture
def receiver(users, settings):
    """Enable webhooks, with no delay between attempts."""
    with Receiver() as receiver:
        settings.WEBHOOK_URL, settings.WEBHOOK_SECRET = receiver.url, SECRET
        settings.WEBHOOK_RETRY_SECONDS = (0,) * 10
        yield receiver
