"""The fixed sentences of a reply."""

from django.utils.translation import gettext_lazy as _
from django_stubs_ext import StrOrPromise

from assistant.turns.outcomes import OutcomeCode

SENTENCES: dict[OutcomeCode, StrOrPromise] = {
    "greeting": _(
        "Hello! I can find your orders, cancel or return them, change an address, "
        "check a refund, or answer questions about the shop."
    ),
    "capabilities": _(
        "I can tell you where an order is, cancel or return books, report a problem, change an "
        "address, check a refund, look up a book, or answer questions about the shop. "
        "What would you like to do?"
    ),
    "clarify": _("Sorry, I misunderstood. What did you mean? Please tell me in other words."),
    "book_not_ordered": _("I can't find that book in the order, so I did nothing about it."),
    "already_done": _("That has already been carried out, and I can't undo it here."),
    "needs_person": _("I can't do that myself, but a person in support can look into it."),
    "thanks": _("You're welcome. I'm here if you need anything else."),
    "leave_it": _("All right. I change nothing unless you press the button on a card."),
    "unrelated": _(
        "I can only help with this shop: orders, cancellations, returns, refunds and delivery."
    ),
    "not_understood": _(
        "Sorry, I didn't understand that. You can ask about an order, a cancellation, "
        "a return or a refund."
    ),
    "call_not_understood": _("I didn't understand the rest, so I did nothing about it."),
    "person_offered": _(
        "I don't seem to be getting this right. Would you like to talk to a person?"
    ),
    "limiter_down": _(
        "I can't prepare a card right now, and nothing has changed. "
        "Try again in a minute, or use My orders."
    ),
    "tool_off": _(
        "I can't do that in the chat at the moment, and nothing has changed. "
        "You can use My orders or talk to a person."
    ),
    "tool_failed": _("Part of that went wrong on our side and was not done. Please try again."),
    "budget_spent": _(
        "I had to stop there, and did nothing beyond what you see here. "
        "You can send the rest now, one thing at a time."
    ),
    "daily_tokens": _(
        "You have used up today's share of longer requests, so I did nothing beyond what you see "
        "here. It is back within 24 hours. Short, plain requests and My orders still work."
    ),
    "model_loading": _(
        "I'm still starting up and couldn't work that out, so nothing was done. "
        "Try a short, plain request, or try again in a few minutes."
    ),
    "model_down": _(
        "I can't work that out right now, and did nothing beyond what you see here. "
        "Try a short, plain request, or try again in a few minutes."
    ),
    "model_busy": _(
        "Too many people are waiting for me right now, so nothing was done. "
        "Try a short, plain request, or try again in a minute."
    ),
    "assistant_off": _(
        "The assistant is switched off at the moment, and did nothing beyond what you see here. "
        "You can use My orders or talk to a person."
    ),
    "no_worker": _(
        "The assistant isn't running at the moment, so nothing was done. "
        "You can use My orders or talk to a person."
    ),
    "broke": _(
        "Something went wrong on our side, and I did nothing beyond what you see here. "
        "Please send your message again."
    ),
}

# After these the page shows "My orders" and "Talk to a person", as it does for any failed turn.
FALLBACK_CODES: set[OutcomeCode] = {
    *("no_help", "person_offered", "only_whole_orders", "too_many_cards", "nothing_eligible"),
    *("no_products", "book_not_ordered"),
    *("rate_limited", "limiter_down", "tool_off", "tool_failed"),
}

# These precede the sentences about the turn's cards.
LEADING_CODES: set[OutcomeCode] = {"card_closed", "already_done", "needs_person"}

# Consecutive repeats alternate between these, so that no reply equals the previous one.
REPEAT_OPENINGS = (
    _("Nothing has changed since my last answer."),
    _("There is still nothing new, I'm afraid."),
)
REPEAT_OFFER = _("If that doesn't help, would you like to talk to a person?")
# A repeated greeting or thanks is not a failure, so it gets one of these instead.
COURTESY_CODES: set[OutcomeCode] = {"greeting", "thanks"}
COURTESY_REPEATS = (_("Is there anything else I can help with?"), _("What else can I do for you?"))

SIGN_IN = _(
    "To see or change your orders, please sign in. "
    "Enter the e-mail address that you ordered with, and I'll send you a sign-in e-mail."
)
# By tool. Each may use %(subject)s: orders, or books of an order.
CONFIRMATION_QUESTIONS = {
    "preview_cancellation": _("Do you want to cancel %(subject)s?"),
    "start_return": _("Do you want to return %(subject)s?"),
    "report_problem": _("Do you want to report a problem with %(subject)s?"),
    "change_address": _("Do you want to change the delivery address of %(subject)s?"),
    "withdraw_request": _("Do you want to withdraw your request about %(subject)s?"),
}
# No tool returns this outcome, but stored turns have it.
ONLY_WHOLE_ORDERS = _(
    "Order %(order)s has other books in it, and I can only cancel a whole order. "
    "A person in support can help with cancelling just one."
)
TOO_MANY_CARDS = _(
    "I show up to %(limit)s cards at a time, so there is none yet for %(orders)s. "
    "Ask again when you are done with these, or use My orders."
)
# By whether the conversation already has a card.
TYPED_YES = {
    True: _("Typing confirms nothing. To go ahead, press the button on the card."),
    False: _("Typing confirms nothing, and no card is waiting. What would you like to do?"),
}

# By the refund's status. Only the last may say "paid".
REFUND = {
    "awaiting_review": _(
        "Order %(order)s: a refund of %(amount)s is waiting for support's review."
    ),
    "declined": _("Order %(order)s: support declined the request."),
    "withdrawn": _("Order %(order)s: the request was closed without a refund."),
    "due": _("Order %(order)s: a refund of %(amount)s is due. The shop has not paid it yet."),
    "held": _("Order %(order)s: a refund of %(amount)s is on hold while support checks the order."),
    "failed": _(
        "Order %(order)s: paying your refund of %(amount)s failed. Support will try again."
    ),
    "paid": _("Order %(order)s: your refund of %(amount)s was paid on %(date)s."),
}
