"""Native mode: the provider's own tool calls, in which the model writes the arguments too."""

import json
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from assistant.dialogue.steps import Context, Step, ToolCall
from assistant.llm.client import PromptPrefix, mask_customer_text, truncate_middle
from assistant.llm.provider import MALFORMED_CALL, Message
from assistant.tools.base import Tool
from assistant.turns.known_terms import PROMPT_HISTORY_LENGTH

INSTRUCTIONS = (
    "You are the support assistant of an online bookshop. Customers write in English or Turkish. "
    "Serve each request with the tool that fits it. Give only order numbers and book titles that "
    "the customer gave: never invent one. Call no tool for greetings, thanks, or anything that is "
    "not about the bookshop."
)
# The server writes the reply, so any further output of the model is wasted.
BREVITY_INSTRUCTIONS = (
    " For those, answer with one word only: greeting, thanks, yes, leave_it or unrelated."
    " The customer sees each tool's result, so when no more calls are needed, answer only: done."
)

MAX_HISTORY_BYTES = 200
MAX_RESULTS_BYTES = 2000
CALL_TOKENS = 200


def decide_step(context: Context) -> Step:
    succeeded = [attempt.call for attempt in context.attempts if not attempt.failed]
    tool_choice = "free" if succeeded else context.tool_choice
    # Ollama has no tool choice, so a schema, which disables native calls, enforces it.
    schema = None if tool_choice == "free" else _build_schema(context)
    prefix = build_prefix(context.tools)
    response = prefix.send_request(
        _build_suffix(context), context.timeout, CALL_TOKENS, schema, tool_choice
    )
    step, text = Step(usage=response.usage), response.text.strip()
    if calls := response.tool_calls or _parse_text_calls(text):
        # A server that imitates a hosted provider may ignore the tool choice.
        if tool_choice not in ("free", "required") and any(c.tool != tool_choice for c in calls):
            calls = [MALFORMED_CALL]
        calls = tuple(call for call in calls if call not in succeeded)
        # Only a look-up of orders can lead to a further call.
        needs_results = not succeeded and [call.tool for call in calls] == ["get_my_orders"]
        return replace(step, calls=calls, needs_results=needs_results)
    if succeeded:
        return step
    match text.lower().strip('."'):
        case "greeting" | "thanks" | "yes" | "leave_it" | "unrelated" as small_talk:
            return replace(step, small_talk=small_talk)
    # An empty response is a call that the provider dropped.
    return step if text else replace(step, calls=(MALFORMED_CALL,))


def build_prefix(tools: Sequence[Tool[Any]]) -> PromptPrefix:
    return PromptPrefix([{"role": "system", "content": INSTRUCTIONS + BREVITY_INSTRUCTIONS}], tools)


def _build_schema(context: Context) -> dict[str, Any]:
    calls = [
        {
            "type": "object",
            "properties": {
                "name": {"const": tool.name},
                "arguments": tool.arguments.model_json_schema(),
            },
            "required": ["name", "arguments"],
        }
        for tool in context.tools
        if context.tool_choice in ("required", tool.name)
    ]
    return {"anyOf": calls}


def _build_suffix(context: Context) -> list[Message]:
    suffix: list[Message] = []
    for turn in context.earlier[-PROMPT_HISTORY_LENGTH:]:
        orders = ", ".join(turn.orders)
        reply = f"Which order: {orders}?" if turn.asked else f"Answered. Orders: {orders or '-'}"
        text = truncate_middle(mask_customer_text(turn.text), MAX_HISTORY_BYTES)
        suffix.append({"role": "user", "content": text})
        suffix.append({"role": "assistant", "content": truncate_middle(reply, MAX_HISTORY_BYTES)})
    suffix.append({"role": "user", "content": truncate_middle(mask_customer_text(context.text))})
    for attempt in context.attempts:
        call = attempt.call
        arguments = call.arguments if isinstance(call.arguments, dict) else {}
        function = {"name": str(call.tool), "arguments": arguments}
        result = json.dumps(attempt.result, ensure_ascii=False)
        result = truncate_middle(result, MAX_RESULTS_BYTES // len(context.attempts))
        suffix.append({"role": "assistant", "tool_calls": [{"function": function}]})
        suffix.append({"role": "tool", "content": result})
    return suffix


def _parse_text_calls(text: str) -> list[ToolCall]:
    """A call arrives as text if the provider did not recognise it, or under a schema."""
    payload = text.removeprefix("<tool_call>").removesuffix("</tool_call>").strip()
    if not payload.startswith(("{", "[")):
        return [MALFORMED_CALL] if "<tool_call>" in text else []
    try:
        parsed = json.loads(payload)
    except ValueError:
        return [MALFORMED_CALL]
    return [
        ToolCall(str(call.get("name")), call.get("arguments", {}))
        if isinstance(call, dict)
        else MALFORMED_CALL
        for call in (parsed if isinstance(parsed, list) else [parsed])
    ]
