import json
import sys
from typing import Any

from django.core.serializers.json import DjangoJSONEncoder

from audit.writer import SYSTEM
from reviews.privacy.command import CustomerCommand
from reviews.privacy.export import export_customer


class Command(CustomerCommand):
    help = "Write everything that is held about one customer as JSON to standard output."

    def handle(self, **options: Any) -> None:
        data = export_customer(customer_id=self.get_customer(options).pk, actor=SYSTEM)
        text = json.dumps(data, cls=DjangoJSONEncoder, ensure_ascii=False, indent=2)
        sys.stdout.buffer.write(f"{text}\n".encode())
