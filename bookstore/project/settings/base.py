"""Django's core settings: apps, templates, languages and browser security."""

import secrets
from pathlib import Path
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import django_stubs_ext
from django.core.exceptions import ImproperlyConfigured
from django.utils.csp import CSP

from .environment import SITE, env, shared
from .services import IS_AGENT, IS_WORKER

# Lets annotations such as ModelAdmin[Order] run.
django_stubs_ext.monkeypatch()

BASE_DIR = Path(__file__).resolve().parents[3]

DEBUG = shared.BOOKSTORE_DEBUG
# Agent workers sign nothing and are not given the web's key.
SECRET_KEY = env.str("SECRET_KEY", "") or secrets.token_urlsafe(50)

INSTALLED_APPS = [
    "audit",
    "bookstore",
    "assistant",
    "reviews",
    # A worker loads the admin pages only if it needs their URLs: see urls.py.
    "django.contrib.admin.apps.SimpleAdminConfig" if IS_WORKER else "django.contrib.admin",
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.sessions",
    "django.contrib.messages",
    "django.contrib.staticfiles",
    "django.contrib.postgres",
    "rest_framework",
    "drf_spectacular",
    # Its libraries take 12 MB, and an agent worker has no privilege on its tables.
    *([] if IS_AGENT else ["oauth2_provider"]),
    "django_otp",
    "django_otp.plugins.otp_totp",
    "django_otp.plugins.otp_static",
]
MIDDLEWARE = [
    "django.middleware.security.SecurityMiddleware",
    "whitenoise.middleware.WhiteNoiseMiddleware",
    "django.middleware.csp.ContentSecurityPolicyMiddleware",
    "assistant.web.widget_middleware.WidgetMiddleware",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.locale.LocaleMiddleware",
    "django.middleware.common.CommonMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "bookstore.accounts.two_factor_sessions.require_second_factor",
    "django.contrib.messages.middleware.MessageMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
    "bookstore.project.middleware.force_sync_middleware",
]
ROOT_URLCONF = "bookstore.project.urls"

TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "DIRS": [BASE_DIR / "templates"],
        "APP_DIRS": True,
        "OPTIONS": {
            "context_processors": [
                "django.template.context_processors.request",
                "django.template.context_processors.i18n",
                "django.contrib.auth.context_processors.auth",
                "django.contrib.messages.context_processors.messages",
                "bookstore.project.middleware.get_shop_context",
                "assistant.web.widget.get_widget_context",
            ]
        },
    }
]
STATIC_URL = "static/"
# Served from the apps' own directories, so that an install needs no collectstatic.
WHITENOISE_USE_FINDERS = True

LANGUAGE_CODE = shared.BOOKSTORE_LANGUAGE
LANGUAGES = [("en", "English"), ("tr", "Türkçe")]
if LANGUAGE_CODE not in dict(LANGUAGES):
    raise ImproperlyConfigured(f"BOOKSTORE_LANGUAGE must be {' or '.join(dict(LANGUAGES))}.")
LOCALE_PATHS = [BASE_DIR / "bookstore" / "locale"]
TIME_ZONE = shared.BOOKSTORE_TIME_ZONE
try:
    ZoneInfo(TIME_ZONE)
except ZoneInfoNotFoundError, ValueError, IsADirectoryError:
    raise ImproperlyConfigured("BOOKSTORE_TIME_ZONE must be a name like Europe/Istanbul.") from None

ALLOWED_HOSTS = [SITE.hostname, "localhost", "127.0.0.1", "[::1]"]
CSRF_TRUSTED_ORIGINS = [f"{SITE.scheme}://{SITE.netloc}"]
if SITE.scheme == "https":
    SECURE_PROXY_SSL_HEADER = ("HTTP_X_FORWARDED_PROTO", "https")
    SECURE_SSL_REDIRECT = SESSION_COOKIE_SECURE = CSRF_COOKIE_SECURE = True
    SECURE_REDIRECT_EXEMPT = [r"^healthz$"]
    SECURE_HSTS_SECONDS = 365 * 24 * 3600
    SECURE_HSTS_INCLUDE_SUBDOMAINS = SECURE_HSTS_PRELOAD = True

SECURE_CSP = {
    "default-src": [CSP.SELF],
    "base-uri": [CSP.NONE],
    "object-src": [CSP.NONE],
    "form-action": [CSP.SELF],
    "frame-ancestors": [CSP.NONE],
}

AUTH_PASSWORD_VALIDATORS = [
    {"NAME": f"django.contrib.auth.password_validation.{name}Validator"}
    for name in ("UserAttributeSimilarity", "MinimumLength", "CommonPassword", "NumericPassword")
]
