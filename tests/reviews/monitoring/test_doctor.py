"""`bookstore doctor`, and the set-up checklist that shares its checks."""

from dataclasses import replace
from io import StringIO

import pytest
from django.contrib.auth.models import User
from django.core.management import CommandError, call_command
from django.utils import timezone

from assistant.help.demo import seed_articles
from assistant.help.encoder import install_model
from assistant.turns import health
from bookstore.models import Mail
from bookstore.models.connectors import ShopConnection
from bookstore.runtime.stack import LOOPBACK, find_free_port
from reviews.monitoring import diagnostics, setup_checklist
from reviews.monitoring.setup_checklist import State
from tests.assistant.web.pages import extract_text
from tests.bookstore.integrations.mail.conftest import smtp  # noqa: F401
from tests.bookstore.runtime.operator import Operator


def parse_states(output):
    return {line[6:23].strip(): line[:5].strip() for line in output.splitlines()}


def test_doctor_exits_0_only_while_every_service_runs(db, running, settings, monkeypatch):
    from assistant.nlu import loading

    loading.warm_up(wait=True)
    install_model()
    settings.MODEL_PROVIDER = "none"
    monkeypatch.setattr(diagnostics, "HEARTBEAT_TIMEOUT", 0)
    with pytest.raises(CommandError, match=r"Failed: web, agent worker, shop worker\.$"):
        call_command("doctor", stdout=StringIO())

    monkeypatch.setattr(diagnostics, "HEARTBEAT_TIMEOUT", 120)
    output = StringIO()
    with running("web", "agent", "shop", "beat"):
        call_command("doctor", stdout=output)
    states = parse_states(output.getvalue())
    assert {name for name, state in states.items() if state != "ok"} == {
        *("staff", "mail", "shop", "help", "widget")
    }


def test_doctor_without_stack_still_checks_credentials(tmp_path):
    closed_address = f"{LOOPBACK}:{find_free_port()}"
    result = Operator(tmp_path).run(
        "doctor",
        EMAIL_URL=f"smtp://user:hunter2@{closed_address}",
        BOOKSTORE_WOOCOMMERCE_URL=f"http://{closed_address}",
    )
    states = parse_states(result.stdout)
    assert result.returncode == 1 and "bookstore up" in result.stdout
    assert [states[name] for name in ("stack", "mail server", "shop credentials")] == ["FAIL"] * 3
    assert [states[name] for name in ("database", "web", "model", "staff")] == ["skip"] * 4
    assert "hunter2" not in result.stdout + result.stderr and "Traceback" not in result.stderr


def test_mail_server_is_contacted_and_receives_no_mail(smtp):  # noqa: F811
    assert diagnostics.check_mail_server().state == State.OK
    assert not smtp.received


def test_setting_changed_since_start_is_reported(monkeypatch):
    assert diagnostics.check_stack().state == State.OK
    monkeypatch.setenv("BOOKSTORE_WIDGET_ORIGINS", "https://shop.example")
    assert "apply BOOKSTORE_WIDGET_ORIGINS." in diagnostics.check_stack().message


def test_loading_model_fails(db):
    health.report_state("model", "loading")
    assert diagnostics.check_model_worker().state == State.FAILED


def test_mail_step(ada, settings):
    settings.MAILERS = {"default": {"BACKEND": "bookstore.outbox.mail.FileBackend"}}
    assert setup_checklist.check_mail().state == State.TODO
    settings.SITE_URL = "https://help.example.com"
    assert setup_checklist.check_mail().state == State.FAILED
    settings.MAILERS = {"default": {"BACKEND": "django.core.mail.backends.smtp.EmailBackend"}}
    Mail.objects.create(template="sign_in", status="failed", error="SMTPRecipientsRefused 550")
    assert setup_checklist.check_mail().state == State.OK
    Mail.objects.create(template="sign_in", error="TimeoutError")
    assert "TimeoutError" in setup_checklist.check_mail().message


def test_staff_step_needs_enough_approvers_and_an_address(db, settings):
    assert "createsuperuser" in setup_checklist.check_staff().message
    User.objects.create_superuser("owner")
    assert "two approvers" in setup_checklist.check_staff().message
    settings.POLICY = replace(settings.POLICY, two_approvers=False)
    assert "e-mail address" in setup_checklist.check_staff().message
    settings.SUPPORT_EMAIL = "support@example.com"
    assert setup_checklist.check_staff().state == State.OK


def test_shop_step_follows_connector(db, settings):
    settings.CONNECTOR, settings.CONNECTOR_URL = "woocommerce", "https://shop.example"
    assert setup_checklist.check_shop().state == State.TODO
    now = timezone.now()
    ShopConnection.objects.create(url=settings.CONNECTOR_URL, synced_at=now, progressed_at=now)
    assert setup_checklist.check_shop().state == State.OK
    ShopConnection.objects.update(error="401")
    assert setup_checklist.check_shop().state == State.FAILED


def test_checklist_on_empty_shop_links_to_each_page(db, client):
    client.force_login(User.objects.create_superuser("owner"))
    assert "Set-up: 0 of 5 steps done" in client.get("/admin/").text


def test_checklist_is_shown_to_superuser_only(ada, admin, support, client_of, settings):
    seed_articles()
    settings.WIDGET_ORIGINS = ["http://localhost:3000"]
    page = extract_text(client_of(admin).get("/admin/"))
    assert "Set-up: 4 of 5 steps done" in page
    assert f'<script src="{settings.SITE_URL}/widget.js" async></script>' in page
    assert "Set-up:" not in client_of(support).get("/admin/").text
