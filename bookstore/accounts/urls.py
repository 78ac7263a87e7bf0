from django.contrib.auth.views import LogoutView
from django.urls import include, path, re_path
from drf_spectacular.views import SpectacularJSONAPIView

from bookstore.accounts import magic_link_views, orders_api, passwords, two_factor_views
from bookstore.accounts.oauth.connections import disconnect_app, show_connected_apps

urlpatterns = [
    path("accounts/login/", passwords.SignInView.as_view(), name="login"),
    path("accounts/logout/", LogoutView.as_view(), name="logout"),
    path("accounts/two-factor/", two_factor_views.VerificationView.as_view(), name="two_factor"),
    path(
        "accounts/two-factor/setup/", two_factor_views.SetupView.as_view(), name="two_factor_setup"
    ),
    path(
        "accounts/two-factor/recovery-codes/",
        two_factor_views.RecoveryCodesView.as_view(),
        name="two_factor_recovery_codes",
    ),
    path("accounts/email/", magic_link_views.RequestLinkView.as_view(), name="ask_for_link"),
    path("accounts/link/", magic_link_views.OpenLinkView.as_view(), name="sign_in_link"),
    path("accounts/apps/", show_connected_apps, name="connected_apps"),
    path("accounts/apps/<int:app_id>/disconnect/", disconnect_app, name="disconnect_app"),
    path("", include("bookstore.accounts.oauth.urls")),
    path("api/v1/schema/", SpectacularJSONAPIView.as_view(), name="schema"),
    path("api/v1/order-facts/", orders_api.CustomerSnapshotView.as_view()),
    path("api/v1/orders/", orders_api.OrderList.as_view()),
    # PostgreSQL rejects a query parameter that contains NUL.
    re_path(r"^api/v1/orders/(?P<number>[^\x00]+)/$", orders_api.OrderDetail.as_view()),
]
