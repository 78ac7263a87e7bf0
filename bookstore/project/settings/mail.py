"""Mail and the support desk."""

import re
from datetime import timedelta
from typing import Any

from django.utils.translation import gettext_lazy as _

from .environment import HOME, SITE, env

MAIL_DIRECTORY = HOME / "mail"
MAILERS: dict[str, Any] = {"default": {"BACKEND": "bookstore.outbox.mail.FileBackend"}}
if env.str("EMAIL_URL", ""):
    # django-environ reads smtps:// as STARTTLS, but the scheme means implicit TLS.
    _config = env.email_url_config(re.sub(r"(?i)^smtps:", "smtp+ssl:", env.str("EMAIL_URL")))
    MAILERS["default"] = {"BACKEND": _config["EMAIL_BACKEND"]}
    # The other backends, such as consolemail://, reject these options.
    if ".smtp." in _config["EMAIL_BACKEND"]:
        MAILERS["default"]["OPTIONS"] = {
            "host": _config["EMAIL_HOST"],
            "port": _config["EMAIL_PORT"],
            "username": _config["EMAIL_HOST_USER"],
            "password": _config["EMAIL_HOST_PASSWORD"],
            "use_tls": _config.get("EMAIL_USE_TLS"),
            "use_ssl": _config.get("EMAIL_USE_SSL"),
            "timeout": 20,
        }

# If it is empty, mail for support goes to each agent.
SUPPORT_EMAIL = env.str("BOOKSTORE_SUPPORT_EMAIL", "")
DEFAULT_FROM_EMAIL = env.str("BOOKSTORE_MAIL_FROM", SUPPORT_EMAIL or f"no-reply@{SITE.hostname}")

RETURN_INSTRUCTIONS = env.str("BOOKSTORE_RETURN_INSTRUCTIONS", "", multiline=True) or _(
    "Pack the books well, put a note with the order number inside, and post them to the "
    "sender's address on the parcel that they came in. Keep the receipt until you are refunded."
)
REVIEW_OVERDUE_AFTER = timedelta(hours=env.int("BOOKSTORE_REVIEW_OVERDUE_HOURS", 24))
CHAT_UNANSWERED_AFTER = timedelta(minutes=env.int("BOOKSTORE_CHAT_UNANSWERED_MINUTES", 5))
