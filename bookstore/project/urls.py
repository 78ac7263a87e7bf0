from django.contrib import admin
from django.urls import include, path

from bookstore.accounts.passwords import SignInView

admin.autodiscover()

urlpatterns = [
    # In front of admin's own form, which has no rate limit.
    path("admin/login/", SignInView.as_view()),
    path("admin/", admin.site.urls),
    path("", include("bookstore.accounts.urls")),
    path("", include("bookstore.integrations.urls")),
    path("api/v1/", include("assistant.api.urls")),
    path("", include("assistant.mcp_server.urls")),
    path("", include("assistant.web.urls")),
    path("", include("reviews.urls")),
]
