"""The shop worker's tasks for sign-in and OAuth."""

import time

from django.contrib.sessions.backends.db import SessionStore
from django.db import close_old_connections
from django.utils import timezone

from bookstore.accounts.customers import find_customer_by_email
from bookstore.accounts.magic_links import LINK_SECONDS
from bookstore.accounts.oauth.connections import delete_unused_apps
from bookstore.core.task_queue import app, schedule_every
from bookstore.models import SignInLink
from bookstore.outbox.mail import enqueue_mail


@app.task
def send_sign_in_link(email: str, next_page: str, nonce: str) -> None:
    _enqueue_sign_in_mail("sign_in", email, next_page, nonce)


@app.task
def send_sign_in_code(email: str, next_page: str, nonce: str) -> None:
    _enqueue_sign_in_mail("sign_in_code", email, next_page, nonce)


def _enqueue_sign_in_mail(template: str, email: str, next_page: str, nonce: str) -> None:
    close_old_connections()
    if user := find_customer_by_email(email):
        expires = str(int(time.time()) + LINK_SECONDS)
        enqueue_mail(template, user.pk, expires=expires, nonce=nonce, next=next_page)


@schedule_every(seconds=3600)
def delete_expired_credentials() -> None:
    SignInLink.objects.filter(expires_at__lt=timezone.now()).delete()
    SessionStore.clear_expired()
    delete_unused_apps()
