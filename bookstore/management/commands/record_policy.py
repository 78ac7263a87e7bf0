from dataclasses import asdict
from typing import Any

from django.conf import settings
from django.core.management.base import BaseCommand

from audit.codes import AuditAction
from audit.models import AuditEntry
from audit.writer import SYSTEM, Entry, write_entry


class Command(BaseCommand):
    help = "Write the refund policy into the audit trail, if it is not the one last recorded."
    requires_system_checks = []

    def handle(self, **options: Any) -> None:
        last = AuditEntry.objects.filter(tool=AuditAction.SET_POLICY).order_by("id").last()
        if last is None or last.policy != settings.AUDIT_POLICY:
            values = {name: str(value) for name, value in asdict(settings.POLICY).items()}
            write_entry(Entry(SYSTEM, AuditAction.SET_POLICY, values))
