from django.conf import settings
from django.http import HttpRequest
from django.utils.decorators import sync_only_middleware


def get_shop_context(request: HttpRequest) -> dict[str, str]:
    return {"shop_name": settings.SHOP_NAME, "shop_url": settings.SHOP_URL}


@sync_only_middleware
def force_sync_middleware[Handler](get_response: Handler) -> Handler:
    """As the last entry of MIDDLEWARE, this makes Django run all the others synchronously.

    Under ASGI, each would otherwise switch to a thread and back twice for every request.
    """
    return get_response
