"""The language model, and the usage limits of a turn."""

import re

from django.core.exceptions import ImproperlyConfigured

from bookstore.runtime.model_names import HOSTED_PROVIDERS, NO_MODEL, get_provider_name

from .environment import shared

OLLAMA_HOST = shared.OLLAMA_HOST
MODEL = shared.BOOKSTORE_MODEL
MODEL_PROVIDER = get_provider_name(MODEL)
if MODEL_PROVIDER in HOSTED_PROVIDERS and not MODEL.partition(":")[2].strip():
    raise ImproperlyConfigured(f"BOOKSTORE_MODEL must be {MODEL_PROVIDER}:NAME, with a model name.")
# Replaces a hosted provider's own URL.
MODEL_BASE_URL = shared.BOOKSTORE_MODEL_BASE_URL
if MODEL_BASE_URL and not re.fullmatch(r"https?://[^\s/]+\S*", MODEL_BASE_URL):
    raise ImproperlyConfigured("BOOKSTORE_MODEL_BASE_URL must begin with https:// or http://.")
# "schema", or "native" for the provider's own tool calls, which only a strong model gets right.
MODEL_MODE = shared.BOOKSTORE_MODEL_MODE
if MODEL_MODE not in ("schema", "native"):
    raise ImproperlyConfigured("BOOKSTORE_MODEL_MODE must be schema or native.")
# 0 leaves it to Ollama, which counts the host's cores and not a container's share of them.
MODEL_THREADS = shared.BOOKSTORE_MODEL_THREADS
ROUTER = shared.BOOKSTORE_ROUTER
if MODEL_PROVIDER == NO_MODEL and not ROUTER:
    raise ImproperlyConfigured("BOOKSTORE_ROUTER must be true when BOOKSTORE_MODEL is none.")
# "free", "required", or the name of the one tool that the model must call.
TOOL_CHOICE = shared.BOOKSTORE_TOOL_CHOICE
# Tools excluded from the registry, as for an A/B test. Operators switch tools in admin.
TOOLS_OFF = shared.BOOKSTORE_TOOLS_OFF
WORD_HELP_ANSWERS = shared.BOOKSTORE_WORD_HELP_ANSWERS
COST_PER_MILLION_TOKENS = shared.BOOKSTORE_COST_PER_MILLION_TOKENS

MESSAGE_MAX_LENGTH = 2000
MESSAGE_RATE = shared.BOOKSTORE_MESSAGE_RATE
# Per proposing tool and customer.
PROPOSING_CALL_RATE = "30/h"
CARD_MAKING_RATE = "3/h"
CARDS_PER_CALL = 10

TURN_MODEL_ROUNDS = 4
TURN_TOOL_CALLS = 5
TURN_SECONDS = 5 * 60
TURN_TOKENS = 16_000
TOOL_SECONDS = 30
MODEL_REQUEST_SECONDS = 60
# How long a turn may wait for a worker, and the maximum length of the model queue.
TURN_WAIT_SECONDS = 2 * 60
MODEL_LINE_LENGTH = shared.BOOKSTORE_MODEL_LINE_LENGTH
DAILY_TOKENS = shared.BOOKSTORE_DAILY_TOKENS
