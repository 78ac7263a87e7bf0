"""Imports the packages that register admin pages, and unregisters those of the libraries."""

import django_otp.plugins.otp_static.admin
import django_otp.plugins.otp_totp.admin  # noqa: F401
import oauth2_provider.admin  # noqa: F401
from django.apps import apps
from django.contrib import admin

import bookstore.integrations.admin
import bookstore.integrations.products.admin
import bookstore.orders.admin  # noqa: F401

# Staff could otherwise change the redirect URI of an app that customers trust, or read a
# colleague's TOTP key.
for app_label in ("oauth2_provider", "otp_static", "otp_totp"):
    for model in apps.get_app_config(app_label).get_models():
        if admin.site.is_registered(model):
            admin.site.unregister(model)
