from django.urls import path, re_path

from bookstore.integrations import api
from bookstore.integrations.connectors.shopify.app_proxy import redirect_to_sign_in
from bookstore.integrations.connectors.views import receive_webhook
from bookstore.integrations.products.api import ProductUpsert

urlpatterns = [
    path("api/v1/shop/orders/<path:number>/", api.OrderUpsert.as_view()),
    path("api/v1/shop/products/<path:sku>/", ProductUpsert.as_view()),
    path("api/v1/shop/refunds/<uuid:payment_id>/paid/", api.RefundPaid.as_view()),
    path("api/v1/shop/refunds/<uuid:payment_id>/failed/", api.RefundFailed.as_view()),
    # A redirect to append the slash would show the signed query to the browser.
    re_path(r"^connectors/shopify/proxy/?$", redirect_to_sign_in),
    path("connectors/<slug:platform>/", receive_webhook),
]
