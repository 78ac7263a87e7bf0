import gc
import os

from django.core.asgi import get_asgi_application

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "bookstore.project.settings")

django_application = get_asgi_application()

# It imports models, so Django must be set up first.
from bookstore.project.request_limits import limit_request_bodies  # noqa: E402

application = limit_request_bodies(django_application)

# A full collection then skips the modules, and so does not pause every request.
gc.freeze()
