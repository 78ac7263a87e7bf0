from importlib import import_module

import pytest
from django.apps import apps
from django.contrib.auth import get_user
from django.core.exceptions import ImproperlyConfigured
from django.test import Client

migration = import_module("bookstore.migrations.0006_session_backend")


def create_session(user, backend):
    client = Client()
    client.force_login(user, backend)
    return client


def test_migration_keeps_link_and_password_sessions_signed_in(ada, grace):
    link_client = create_session(ada, "bookstore.access.customers.LinkBackend")
    password_client = create_session(grace, "django.contrib.auth.backends.ModelBackend")
    assert not get_user(link_client).is_authenticated

    migration.rename_session_backend(apps, None)

    assert (get_user(link_client), get_user(password_client)) == (ada, grace)
    assert password_client.session["_auth_user_backend"].endswith("ModelBackend")


def test_migration_requires_secret_key_only_if_sessions_exist(ada, monkeypatch):
    monkeypatch.delenv("SECRET_KEY")
    migration.rename_session_backend(apps, None)
    create_session(ada, "bookstore.access.customers.LinkBackend")

    with pytest.raises(ImproperlyConfigured, match="SECRET_KEY"):
        migration.rename_session_backend(apps, None)


def test_migrate_process_has_the_web_secret_key(stack):
    assert (
        stack.build_environment("migrate")["SECRET_KEY"]
        == stack.build_environment("web")["SECRET_KEY"]
    )
