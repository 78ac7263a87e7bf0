"""Renders a template in templates/mail/ as a message. Its first line is the subject."""

from email import policy as email_policy
from typing import Any

from django.conf import settings
from django.contrib.auth.models import User
from django.template import Context, Engine
from django.utils import timezone, translation

from bookstore.accounts.magic_links import build_emailed_link, compute_code
from bookstore.models import Mail, Refund
from bookstore.outbox.mail import CustomerMessage


class UnwrappedMessage(CustomerMessage):
    """Avoids quoted-printable, whose soft line breaks corrupt a link copied from an .eml file."""

    def message(self, *, policy: Any = email_policy.default) -> Any:
        # 998 is the limit of RFC 5322. Headers are still folded by `policy`.
        message = super().message(policy=policy.clone(max_line_length=998))
        message.policy = policy
        return message


def render_mail(mail: Mail) -> CustomerMessage | None:
    """Render `mail` from the current data. Return None if it is obsolete or has no recipient."""
    customer = mail.customer
    if customer is None:
        # About the whole shop, such as a sync that has stopped.
        to = _get_support_addresses() if mail.to_support else []
        context = {**mail.details, "site_url": settings.SITE_URL}
        return _build_message(mail, to, context, settings.LANGUAGE_CODE) if any(to) else None
    if customer.erased_at:
        return None
    to = _get_support_addresses() if mail.to_support else [customer.user.email]
    if mail.template == "guest_answered":
        to = [customer.contact_email]
    if not any(to):
        return None
    # The order shipped before this mail was sent, so it has the old address.
    if mail.template == "address_changed" and mail.order and not mail.order.address_changed_at:
        return None
    context = {
        **mail.details,
        "shop_name": settings.SHOP_NAME,
        "site_url": settings.SITE_URL,
        "customer": customer,
        "order": mail.order,
        "review": mail.review,
        "refund": _get_refund(mail),
        "return_instructions": settings.RETURN_INSTRUCTIONS,
        "return_days": settings.POLICY.return_days,
    }
    if mail.template in ("sign_in", "sign_in_code"):
        if int(mail.details["expires"]) < timezone.now().timestamp():
            return None
        # Signed at send time, so that the outbox stores no credential.
        context["link"] = build_emailed_link(customer.user.email, mail.details)
        context["code"] = compute_code(mail.details["nonce"])
    if mail.template == "guest_answered":
        # Only support's text is sent: nothing that the guest typed reaches the address.
        chats = customer.conversations.filter(messages=mail.details["message"])
        context["answer"] = chats.values_list("messages__text", flat=True).first()
        if context["answer"] is None:
            return None
    language = "" if mail.to_support else customer.language
    return _build_message(mail, to, context, language or settings.LANGUAGE_CODE)


def _build_message(
    mail: Mail, to: list[str], context: dict[str, Any], language: str
) -> CustomerMessage:
    with translation.override(language):
        template = Engine.get_default().get_template(f"mail/{mail.template}.txt")
        text = template.render(Context(context, autoescape=False))
    subject, _, body = text.strip().partition("\n")
    message = UnwrappedMessage(" ".join(subject.split()), body.strip() + "\n", to=to)
    message.reply_to = [settings.SUPPORT_EMAIL] if settings.SUPPORT_EMAIL else []
    # Suppresses out-of-office replies.
    message.extra_headers["Auto-Submitted"] = "auto-generated"
    message.customer_id = mail.customer_id
    return message


def _get_refund(mail: Mail) -> Refund | None:
    refunds = Refund.objects.filter(order=mail.order_id or 0)
    if "refund" in mail.details:
        return refunds.filter(pk=mail.details["refund"]).first()
    # With no review, this is the refund of a self-service cancellation.
    return refunds.filter(review=mail.review_id).first()


def _get_support_addresses() -> list[str]:
    if settings.SUPPORT_EMAIL:
        return [settings.SUPPORT_EMAIL]
    staff = User.objects.filter(is_staff=True, is_active=True).exclude(email="")
    agents = staff.filter(groups__name="Support") or staff.filter(is_superuser=True)
    return sorted(agent.email for agent in agents)
