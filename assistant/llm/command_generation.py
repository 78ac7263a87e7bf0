"""Schema mode: the model emits a command for each request, and the dialogue policy executes it.

An output token costs as much as three prompt tokens, and small models copy titles badly. So a
command is a short label, with an order number only where the parser could not resolve one.
"""

import json
import re
import tomllib
from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import fmean
from time import monotonic
from typing import Any

from django.conf import settings

from assistant.dialogue.commands import (
    CARD_KINDS,
    Command,
    Intent,
    Reference,
    ReferenceKind,
    ToolName,
    get_tool,
)
from assistant.dialogue.plan import MIN_CONFIDENCE, MIN_SELECTION_CONFIDENCE
from assistant.dialogue.state import DialogueState
from assistant.dialogue.steps import Context, Step, ToolCall, Usage
from assistant.llm.client import PromptPrefix, mask_customer_text, truncate_middle
from assistant.llm.provider import MALFORMED_CALL, ChatResponse, Message
from assistant.nlu import understanding
from assistant.text.normalization import fold_to_ascii
from assistant.tools.base import Tool
from bookstore.orders.snapshots import OrderSnapshot

type Probabilities = Mapping[Intent, float]

CONFIG = tomllib.loads(Path(__file__).with_name("commands.toml").read_text("utf-8"))
# The intents that each label stands for. The classifier chooses among them.
LABEL_INTENTS: dict[str, list[Intent]] = {
    **{
        label: [intent for intent in Intent if get_tool(intent) == tool]
        for tool, labels in CONFIG["tools"].items()
        for label in labels
    },
    **{label: list(map(Intent, intents)) for label, intents in CONFIG["dialogue"].items()},
}
# Runs get_my_orders, after which the model is asked again with the result.
LOOK_UP = "look up first"
# If it can output "cancel haircut", the model stops classifying haircuts as orders.
CANCEL_ANYTHING = {"type": "string", "pattern": "^cancel [a-z]{1,16}$"}
ORDER_TOOLS = {ToolName.GET_MY_ORDERS, ToolName.CHECK_REFUNDS, *CARD_KINDS}

MAX_COMMAND_TOKENS = 24
# Each order adds about 15 uncached tokens to the prompt.
MAX_PROMPT_ORDERS, MAX_TITLE_LENGTH, MAX_RESULT_BYTES = 3, 24, 400
# The model chooses among the labels that have this fraction of the top label's probability.
MIN_RELATIVE_PROBABILITY = 0.15


def decide_step(context: Context) -> Step:
    deadline, prefix = monotonic() + context.timeout, build_prefix(context.tools)
    parsed, commands, usage = understanding.parse_context(context), [], Usage()
    for index, command in enumerate(parsed.commands):
        # A message without words is not classified.
        probabilities = parsed.probabilities[index] if parsed.probabilities else {command.intent: 1}
        orders = _select_orders(command, context.state)
        choices = _list_choices(command, probabilities, orders, context)
        if not context.attempts and len(parsed.commands) == 1 and _can_look_up(choices, context):
            choices.append(LOOK_UP)
        suffix = _build_suffix(command.query or context.text, orders, context)
        schema = _build_schema(choices, context)
        response = prefix.send_request(suffix, deadline - monotonic(), MAX_COMMAND_TOKENS, schema)
        usage += response.usage
        choice = _parse_choice(response, choices)
        if choice is None:
            return Step((MALFORMED_CALL,), usage=usage)
        if choice == LOOK_UP:
            call = ToolCall("get_my_orders", {"numbers": [order.number for order in orders]})
            return Step((call,), usage=usage, needs_results=True)
        commands.append(_build_command(choice, response, command, probabilities, context))
    return Step(commands=tuple(commands), usage=usage)


def build_prefix(tools: Sequence[Tool[Any]]) -> PromptPrefix:
    lines = [
        "You label each message sent to an online bookshop, in English or Turkish,"
        " with its intent. Square brackets hold the customer's orders and the previous request.",
        *(f"{', '.join(map(json.dumps, CONFIG['tools'][t.name]))}: {t.use_when}" for t in tools),
        '"hello", "thanks", "yes", "no": small talk.',
        '"same request": only names another order or book.',
        '"misunderstood": says that the last reply was wrong. "no request": asks for nothing.',
        '"off topic": anything that is not about this bookshop.',
    ]
    names = {tool.name for tool in tools}
    disabled = tuple(
        label for name, labels in CONFIG["tools"].items() if name not in names for label in labels
    )
    messages: list[Message] = [{"role": "system", "content": "\n".join(lines)}]
    for text, label in CONFIG["examples"]:
        if not label.startswith(disabled):
            messages.append({"role": "user", "content": text})
            messages.append({"role": "assistant", "content": json.dumps(label)})
    return PromptPrefix(messages)


def _is_selection_unresolved(command: Command) -> bool:
    return command.selection_confidence < MIN_SELECTION_CONFIDENCE or any(
        r.kind is ReferenceKind.UNCLEAR or (r.kind is ReferenceKind.TITLE and not r.values)
        for r in command.references
    )


def _select_orders(command: Command, state: DialogueState) -> list[OrderSnapshot]:
    """The orders that the message names, then those in focus, then the newest if it is unclear."""
    values = {value for reference in command.references for value in reference.values}
    orders = [order for order in state.orders if values & {order.number, *order.titles}]
    orders += [order for order in state.orders if order.number in state.memory.numbers]
    if _is_selection_unresolved(command):
        orders += state.orders[:MAX_PROMPT_ORDERS]
    return list({order.number: order for order in orders}.values())[:MAX_PROMPT_ORDERS]


def _sum_probability(label: str, probabilities: Probabilities) -> float:
    return sum(probabilities.get(intent, 0) for intent in LABEL_INTENTS[label])


def _get_label_tool(label: str) -> ToolName | None:
    return None if label in CONFIG["dialogue"] else get_tool(LABEL_INTENTS[label][0])


def _list_choices(
    command: Command, probabilities: Probabilities, orders: list[OrderSnapshot], context: Context
) -> list[str]:
    """Ollama has no tool choice, so a narrower schema enforces it."""
    tools = [
        tool.name
        for tool in context.tools
        if context.tool_choice in ("free", "required", tool.name)
    ]
    labels = [label for tool in tools for label in CONFIG["tools"][tool]]
    if context.tool_choice == "free":
        labels += CONFIG["dialogue"]
        if settings.ROUTER:
            totals = {label: _sum_probability(label, probabilities) for label in labels}
            threshold = MIN_RELATIVE_PROBABILITY * max(totals.values())
            labels = [label for label in labels if totals[label] >= threshold]
    numbers = [order.number for order in orders] if _is_selection_unresolved(command) else []
    order_labels = [label for label in labels if _get_label_tool(label) in ORDER_TOOLS]
    return labels + [f"{label} #{number}" for label in order_labels for number in numbers]


def _can_look_up(choices: Sequence[str], context: Context) -> bool:
    tools = {_get_label_tool(choice) for choice in choices if choice in LABEL_INTENTS}
    has_both = ToolName.GET_MY_ORDERS in tools and not tools.isdisjoint(CARD_KINDS)
    return has_both and bool(context.orders)


def _build_schema(choices: list[str], context: Context) -> dict[str, Any]:
    schema = {"enum": choices}
    can_decline = context.tool_choice == "free" and "cancel order" in choices
    return {"anyOf": [schema, CANCEL_ANYTHING]} if can_decline else schema


def _build_suffix(text: str, orders: Sequence[OrderSnapshot], context: Context) -> list[Message]:
    """The uncached part of the prompt."""
    state, parts = context.state, []
    for order in orders:
        title = ", ".join(order.titles)[:MAX_TITLE_LENGTH]
        parts.append(f"[#{order.number} {title}: {order.status}]")
    if tool := get_tool(state.memory.intent):
        stage = "which order?" if state.memory.question else "after"
        card = ", card open" if state.focused_cards else ""
        parts.append(f"[{stage} {CONFIG['tools'][tool][0]}{card}]")
    content = truncate_middle(fold_to_ascii(" ".join([*parts, mask_customer_text(text)])))
    suffix: list[Message] = [{"role": "user", "content": content}]
    for attempt in context.attempts[-1:]:
        result = truncate_middle(json.dumps(attempt.result), MAX_RESULT_BYTES)
        suffix.append(
            {"role": "assistant", "content": json.dumps("" if attempt.failed else LOOK_UP)}
        )
        suffix.append({"role": "user", "content": f"{result} Label it again."})
    return suffix


def _parse_choice(response: ChatResponse, choices: Sequence[str]) -> str | None:
    try:
        choice = json.loads(response.text)
    except ValueError:
        return None
    if not isinstance(choice, str):
        return None
    if choice in choices:
        return choice
    is_other_cancellation = re.fullmatch(CANCEL_ANYTHING["pattern"], choice)
    return "off topic" if is_other_cancellation and choice not in LABEL_INTENTS else None


def _build_command(
    choice: str,
    response: ChatResponse,
    parsed: Command,
    probabilities: Probabilities,
    context: Context,
) -> Command:
    label, _, number = choice.partition(" #")
    intent = max(LABEL_INTENTS[label], key=lambda intent: probabilities.get(intent, 0))
    classifier_probability = _sum_probability(label, probabilities)
    if context.tool_choice == get_tool(intent):
        confidence = 1.0
    elif response.probability is None:
        # Unknown confidence suffices for a read-only answer. A card needs the classifier's support.
        confidence = max(classifier_probability, MIN_CONFIDENCE)
    else:
        # The mean is below the policy's threshold for a card that the classifier rules out.
        confidence = fmean([response.probability, classifier_probability])
        if intent is Intent.UNRELATED:
            confidence = max(confidence, response.probability)
    update: dict[str, Any] = {"intent": intent, "confidence": min(confidence, 1)}
    if number:
        # The policy asks the customer before it issues a card for an order that the model chose.
        kept = [r for r in parsed.references if r.values and r.kind is not ReferenceKind.ORDER]
        references = (Reference(kind=ReferenceKind.ORDER, values=(number,)), *kept)
        update |= {"references": references, "selection_confidence": 0}
    return parsed.model_copy(update=update)
