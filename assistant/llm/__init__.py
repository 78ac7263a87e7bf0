"""The model tier, in schema mode (`command_generation`) or native mode (`tool_calling`)."""

import json
import os
import re
from contextlib import suppress
from dataclasses import replace

from django.conf import settings

from assistant.dialogue.steps import Context, ModelUnavailable, Step, Usage
from assistant.llm import command_generation, tool_calling
from assistant.llm.client import PromptPrefix, get_provider, mask_customer_text, truncate_middle
from assistant.tools.registry import get_enabled_tools
from bookstore.runtime.errors import StackError
from bookstore.runtime.hosted_models import load_api_key
from bookstore.runtime.model_names import NO_MODEL

MODES = {
    "schema": (command_generation.decide_step, command_generation.build_prefix),
    "native": (tool_calling.decide_step, tool_calling.build_prefix),
}
WARM_UP_TIMEOUT = 15 * 60
ANSWER_SCHEMA = {
    "type": "object",
    "properties": {"answer": {"type": "string"}},
    "required": ["answer"],
}
MAX_QUESTION_BYTES, MAX_ANSWER_TOKENS = 400, 150
NUMBER_OR_ADDRESS = re.compile(r"\S+(?:@|://)\S*\w|www\.\S*\w|\d+(?:[.,]\d+)*")


def decide_step(context: Context) -> Step:
    """Raises ModelUnavailable. Malformed output becomes a call that the executor refuses."""
    # A tool disabled in admin stays in the prompt, and is refused when called. Removing it would
    # change the cached prefix, and send "return this book" to the most similar remaining tool.
    decide, _ = MODES[settings.MODEL_MODE]
    return decide(replace(context, tools=get_enabled_tools()))


def warm_up() -> None:
    """Load the model, and fill the provider's cache with the prompt's prefix."""
    if get_provider().get_model_state() == "down":
        raise ModelUnavailable("The provider is down.")
    _build_prefix().send_request([{"role": "user", "content": "Hello"}], WARM_UP_TIMEOUT, 1)


def check_model() -> str:
    """Return one line for the operator, or raise ModelUnavailable with one."""
    if settings.MODEL_PROVIDER == NO_MODEL:
        return "BOOKSTORE_MODEL is none, so the first tier answers every message."
    try:
        load_api_key(settings.MODEL, os.environ)
    except StackError as error:
        raise ModelUnavailable(str(error)) from None
    get_provider().check_model()
    return f"The model {settings.MODEL} is available."


def rephrase_answer(question: str, passage: str, timeout: float) -> tuple[str, Usage]:
    """Write the only model text that a customer reads, if the shop has enabled it.

    The answer is empty if it is truncated, or has a number or an address that `passage` lacks.
    """
    content = (
        f"Help text: {truncate_middle(passage)}\n\n"
        f"Question: {truncate_middle(mask_customer_text(question), MAX_QUESTION_BYTES)}\n\n"
        "Do not label this one. Retell, in one sentence, the part of the help text that answers"
        " the question. Keep its language and its facts, and add nothing."
    )
    # Any other prefix would evict the usual one from the provider's cache.
    suffix = [{"role": "user", "content": content}]
    response = _build_prefix().send_request(suffix, timeout, MAX_ANSWER_TOKENS, ANSWER_SCHEMA)
    with suppress(ValueError, KeyError, TypeError):
        answer = json.loads(response.text)["answer"]
        if set(NUMBER_OR_ADDRESS.findall(answer)) <= set(NUMBER_OR_ADDRESS.findall(passage)):
            return answer.strip(), response.usage
    return "", response.usage


def _build_prefix() -> PromptPrefix:
    _, build_prefix = MODES[settings.MODEL_MODE]
    return build_prefix(get_enabled_tools())
