"""Database set-up that runs as the owner role, in one process because each start costs seconds."""

import sys

import django
from django.contrib.auth import get_user_model
from django.core.management import CommandError, call_command

RESTORE_SUMMARY = """\
Orders that need review until the shop confirms them: {orders}
Unpaid refunds put on hold: {held_refunds}
Orders with an unpaid or requested refund to check: {conflicts}
First approvals voided: {voided_approvals}
Webhooks suspended: {suspended_webhooks}
Mails suspended: {suspended_mails}"""


def prepare_database(*, demo: bool) -> None:
    call_command("migrate", interactive=False, verbosity=0)
    call_command("record_policy", verbosity=0)
    if demo:
        call_command("seed_demo", verbosity=0)
    elif not get_user_model().objects.filter(is_superuser=True).exists():
        print("There is no admin yet. Create the first one with: bookstore createsuperuser")


if __name__ == "__main__":
    django.setup()
    from bookstore.orders.services.restore import mark_restored

    try:
        if "--mark-restored" in sys.argv:
            print(RESTORE_SUMMARY.format_map(vars(mark_restored())))
        else:
            prepare_database(demo="--demo" in sys.argv)
    except CommandError as error:
        sys.exit(str(error))
