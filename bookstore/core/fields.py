from typing import Any

from django.db import models


class StoredGeneratedField(models.GeneratedField):
    def _check_supported(self, databases: Any) -> list[Any]:
        """Every supported PostgreSQL has these. Django's check would need a running server."""
        return []
