"""EMAIL_URL's schemes, against a real SMTP server that requires TLS and a login."""

import runpy
import ssl

import pytest
import trustme
from aiosmtpd.smtp import AuthResult
from django.utils import timezone

from bookstore.integrations.mail.tasks import send_mail
from bookstore.models import Mail
from bookstore.runtime.stack import LOOPBACK
from tests.support.actions import cancel_via_card

pytestmark = pytest.mark.filterwarnings(
    "ignore:.*found in sys.modules", "ignore:Requiring AUTH", "ignore:Session.login_data"
)


def authenticate(server, session, envelope, mechanism, credentials):
    return AuthResult(success=credentials.password == b"p@ss", handled=False)


@pytest.fixture
def configure_mail(smtp, settings, monkeypatch, tmp_path):
    authority = trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))

    def configure_mail(scheme, password="p%40ss", issuer=authority, hostname=LOOPBACK):
        context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        issuer.issue_cert(hostname).configure_cert(context)
        if scheme == "smtp+tls":
            options = {"tls_context": context, "require_starttls": True}
        else:
            options = {"ssl_context": context, "auth_require_tls": False}
        smtp.stop()
        smtp.start(authenticator=authenticate, auth_required=True, **options)
        monkeypatch.setenv("EMAIL_URL", f"{scheme}://shop:{password}@{LOOPBACK}:{smtp.port}")
        settings.MAILERS = runpy.run_module("bookstore.project.settings.mail")["MAILERS"]

    return configure_mail


@pytest.mark.parametrize("scheme", ["smtps", "smtp+ssl", "smtp+tls"])
def test_mail_is_sent_over_tls(smtp, configure_mail, ada, scheme):
    configure_mail(scheme)
    cancel_via_card(ada, 1042)
    send_mail()
    assert len(smtp.get_messages_to("ada")) == 1


@pytest.mark.parametrize("scheme", ["smtps", "smtp+tls"])
@pytest.mark.parametrize(
    ("options", "error"),
    [
        ({"password": "wrong"}, "SMTPAuthenticationError 535"),
        ({"issuer": trustme.CA()}, "SSLCertVerificationError"),
        ({"hostname": "other.test"}, "SSLCertVerificationError"),
    ],
)
def test_mail_waits_for_a_corrected_setting(smtp, configure_mail, ada, scheme, options, error):
    configure_mail(scheme, **options)
    cancel_via_card(ada, 1042)
    send_mail()
    assert (Mail.objects.values_list("status", "error").get(), smtp.received) == (
        ("waiting", error),
        [],
    )

    configure_mail(scheme)
    Mail.objects.update(next_attempt_at=timezone.now())
    send_mail()
    assert len(smtp.received) == 1
