"""The variables that every process receives, agent workers included, with their defaults.

This is an allow-list: a variable that the settings read directly never reaches an agent worker.
"""

from decimal import Decimal
from typing import NamedTuple

from bookstore.runtime.model_names import DEFAULT_MODEL


class SharedVariables(NamedTuple):
    REDIS_URL: str = "redis://127.0.0.1:6379/0"
    OLLAMA_HOST: str = "http://127.0.0.1:11434"
    ORDERS_API_URL: str = ""
    SENTRY_DSN: str = ""
    BOOKSTORE_HOME: str = "."
    BOOKSTORE_URL: str = "http://127.0.0.1:8000"
    BOOKSTORE_LANGUAGE: str = "en"
    BOOKSTORE_TIME_ZONE: str = "Europe/Istanbul"
    BOOKSTORE_DEBUG: bool = False
    BOOKSTORE_SHOP_NAME: str = "Bookstore"
    BOOKSTORE_SHOP_URL: str = ""
    BOOKSTORE_CURRENCY: str = "TRY"
    BOOKSTORE_SELF_SERVICE_LIMIT: int = 1000
    BOOKSTORE_DAILY_LIMIT: int = 1500
    BOOKSTORE_DAILY_ADDRESS_CHANGES: int = 3
    BOOKSTORE_TWO_APPROVERS: bool = True
    BOOKSTORE_TWO_APPROVERS_OVER: int = 5000
    BOOKSTORE_RETURN_DAYS: int = 14
    BOOKSTORE_FILE_FRESH_MINUTES: int = 60
    BOOKSTORE_MODEL: str = DEFAULT_MODEL
    BOOKSTORE_MODEL_BASE_URL: str = ""
    BOOKSTORE_MODEL_MODE: str = "schema"
    BOOKSTORE_MODEL_THREADS: int = 0
    BOOKSTORE_MODEL_LINE_LENGTH: int = 20
    BOOKSTORE_ROUTER: bool = True
    BOOKSTORE_TOOL_CHOICE: str = "free"
    BOOKSTORE_TOOLS_OFF: list[str] = []
    BOOKSTORE_WORD_HELP_ANSWERS: bool = False
    BOOKSTORE_COST_PER_MILLION_TOKENS: Decimal = Decimal(0)
    BOOKSTORE_MESSAGE_RATE: str = "20/m"
    BOOKSTORE_DAILY_TOKENS: int = 200_000
