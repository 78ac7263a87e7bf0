"""Periodic reminders about overdue reviews and unanswered chats."""

from django.db import transaction

from assistant.turns.hand_over import notify_unanswered_customers
from bookstore.core.task_queue import schedule_every
from bookstore.outbox.mail import enqueue_support_mail
from reviews.desk.selectors import get_overdue_reviews


@schedule_every(seconds=15)
def send_reminders() -> None:
    notify_unanswered_customers()
    unreminded = get_overdue_reviews().filter(reminded=False)
    for review in unreminded.select_related("order"):
        with transaction.atomic():
            # Of two concurrent runs, only one updates the row.
            if unreminded.filter(pk=review.pk).update(reminded=True):
                enqueue_support_mail("review_overdue", review)
