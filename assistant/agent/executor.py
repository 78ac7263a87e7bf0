"""Executes tool calls: validate, rate-limit, run, audit. No call, however malformed, crashes it."""

import json
import logging
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, Literal, get_origin

from django.conf import settings
from psycopg.errors import QueryCanceled
from pydantic import BaseModel

from assistant.agent.context import TurnInput
from assistant.agent.lease import Lease, LeaseLost
from assistant.cards.kinds import get_kind
from assistant.cards.propose import Proposal, issue_card
from assistant.dialogue.state import OpenCard
from assistant.dialogue.steps import ToolCall, ToolCallResult
from assistant.models import Card, Switch
from assistant.tools.base import Tool, ToolContext, ToolError
from assistant.tools.registry import TOOLS, get_enabled_tools
from assistant.turns.outcomes import MAX_LISTED_ORDERS, Outcome, TurnOutput, build_outcome
from audit.codes import AuditAction, AuditResult
from audit.writer import Actor, Entry, write_entry
from bookstore.core.masking import mask_order_number
from bookstore.core.rate_limits import LimiterUnavailable, get_retry_after, release_use

logger = logging.getLogger(__name__)

# The response for the model, the outcomes for the customer, and the audit entries.
type CallEffects = tuple[dict[str, Any], list[Outcome], list[Entry]]


@dataclass
class ToolExecutor:
    lease: Lease
    context: ToolContext
    output: TurnOutput
    _seen_calls: set[tuple[str, str]] = field(default_factory=set)

    def execute_call(self, call: ToolCall, *, over_budget: bool) -> ToolCallResult:
        tool = TOOLS.get(call.tool) if isinstance(call.tool, str) else None
        entry = build_audit_entry(self.lease.turn, tool.name if tool else AuditAction.UNKNOWN_TOOL)
        try:
            if over_budget:
                raise ToolError("budget_spent")
            if tool is None:
                names = ", ".join(enabled.name for enabled in get_enabled_tools())
                raise ToolError("unknown_tool", f"Call one of: {names}.")
            arguments = tool.validate_arguments(call.arguments)
            entry.arguments = redact_arguments(arguments, self.context)
            if (key := (tool.name, arguments.model_dump_json())) in self._seen_calls:
                raise ToolError("repeated_call", "You already have this result. Stop.")
            self._seen_calls.add(key)
            response = self._commit_call(entry, lambda: self._run_tool(tool, arguments, entry))
            return ToolCallResult(call, response, failed=False)
        except LeaseLost:
            raise
        except ToolError as refusal:
            error, entry.decision = refusal, "denied"
        except Exception as failure:
            logger.exception("The tool %s failed", entry.tool)
            code = "timed_out" if isinstance(failure.__cause__, QueryCanceled) else "tool_failed"
            error = ToolError(code, outcomes=[Outcome(code="tool_failed", tool=entry.tool)])
            entry.decision = "error"
        entry.reason = error.code
        self._commit_call(entry, lambda: (error.response, error.outcomes, [entry]))
        return ToolCallResult(call, error.response, failed=True)

    def record_outcome(self, outcome: Outcome) -> None:
        """Add one of the policy's own outcomes. A question for a tool is audited as its call."""
        if not outcome.tool:
            self.output.outcomes.append(outcome)
            return
        entry = replace(build_audit_entry(self.lease.turn, outcome.tool), result=outcome.code)
        self._commit_call(entry, lambda: ({}, [outcome], [entry]))

    def close_cards(self, cards: Sequence[OpenCard]) -> None:
        """Close the cards that the customer corrected or abandoned, unless a click came first."""
        for card in cards:
            with self.lease.atomic():
                rows = Card.objects.filter(id=card.id)
                if not rows.filter(status=Card.Status.OPEN).update(status=Card.Status.REPLACED):
                    continue
                entry = build_audit_entry(self.lease.turn, AuditAction.REPLACE_CARD)
                write_entry(
                    replace(entry, card=card.id, order=card.number or "", result=AuditResult.CLOSED)
                )
                # One call uses one slot, however many cards it issues.
                siblings = Card.objects.filter(turn_id__in=rows.values("turn_id"), kind=card.kind)
                is_last_card = not siblings.exclude(status=Card.Status.REPLACED).exists()
            if is_last_card:
                group = f"{get_kind(card.kind).tool}:cards"
                with suppress(LimiterUnavailable):
                    release_use(group, self.lease.turn.customer_id, settings.CARD_MAKING_RATE)

    def _commit_call(self, entry: Entry, run: Callable[[], CallEffects]) -> dict[str, Any]:
        """The call's cards, audit entries and outcomes are committed together, or not at all."""
        started_at = time.perf_counter()
        with self.lease.atomic():
            response, outcomes, entries = run()
            for audit_entry in entries:
                write_entry(audit_entry)
            record = {
                "tool": entry.tool,
                "error": response.get("error", ""),
                "count": response.get("count", 0),
                "size": len(json.dumps(response)),
                "ms": round((time.perf_counter() - started_at) * 1000),
            }
            outcomes, calls = [*self.output.outcomes, *outcomes], [*self.output.calls, record]
            self.lease.renew(**replace(self.output, outcomes=outcomes, calls=calls).get_columns())
        # Only after the commit, so that the reply never reports a call that was rolled back.
        self.output.outcomes, self.output.calls = outcomes, calls
        return response

    def _run_tool(self, tool: Tool[Any], arguments: BaseModel, entry: Entry) -> CallEffects:
        disabled = Switch.fetch_disabled_names()
        if Switch.ASSISTANT in disabled or tool not in get_enabled_tools(disabled):
            raise ToolError("tool_off", outcomes=[Outcome(code="tool_off", tool=tool.name)])
        if tool.proposes and tool.is_rate_limited:
            self._check_rate_limit(tool.name, "calls", settings.PROPOSING_CALL_RATE, [])
        result = tool.run(arguments, self.context)

        entries = []
        if tool.proposes and result.proposals:
            numbers = [proposal.order.number for proposal in result.proposals if proposal.order]
            if tool.is_rate_limited:
                self._check_rate_limit(tool.name, "cards", settings.CARD_MAKING_RATE, numbers)
            entries = [self._issue_card(proposal, entry) for proposal in result.proposals]
            result.outcomes.insert(0, build_outcome("offered", numbers, tool.name))
        for number, code in list(result.refused.items())[:MAX_LISTED_ORDERS]:
            order = redact_order_number(number, self.context)
            entries.append(replace(entry, decision="denied", reason=code, order=order))
        first_code = result.outcomes[0].code if result.outcomes else ""
        return (
            result.build_response(),
            result.outcomes,
            entries or [replace(entry, result=first_code)],
        )

    def _issue_card(self, proposal: Proposal, entry: Entry) -> Entry:
        turn = self.lease.turn
        card = issue_card(proposal, turn.customer_id, turn.conversation_id, turn.id)
        entry = replace(entry, card=card.id, result=AuditResult.CARD, reason=card.review_reason)
        if order := proposal.order:
            entry.order, entry.amount, entry.currency = order.number, card.amount, order.currency
        return entry

    def _check_rate_limit(self, tool: str, counter: str, rate: str, numbers: list[str]) -> None:
        try:
            seconds = get_retry_after(f"{tool}:{counter}", self.lease.turn.customer_id, rate)
            if not seconds:
                return
            if counter == "cards":
                # The refused call issued no card.
                release_use(f"{tool}:{counter}", self.lease.turn.customer_id, rate)
            outcome = build_outcome("rate_limited", numbers, tool, seconds=seconds)
        except LimiterUnavailable:
            outcome = build_outcome("limiter_down", numbers, tool)
        raise ToolError(outcome.code, outcomes=[outcome])


def build_audit_entry(turn: TurnInput, tool: str) -> Entry:
    actor = Actor("assistant", turn.customer_id)
    return Entry(actor, tool, customer_id=turn.customer_id, turn=turn.id)


def redact_arguments(arguments: BaseModel, context: ToolContext) -> dict[str, Any]:
    """Audit entries are permanent, so free text in `arguments` is replaced by its length."""
    redacted: dict[str, Any] = {}
    for name, value in arguments.model_dump(exclude_defaults=True).items():
        is_literal = get_origin(type(arguments).model_fields[name].annotation) is Literal
        if is_literal or isinstance(value, int):
            redacted[name] = value
        elif name == "books":
            redacted["book_count"] = len(value)
        elif name.endswith("numbers"):
            redacted[name] = [redact_order_number(number, context) for number in value]
        else:
            redacted[f"{name}_length"] = len("".join(value))
    return redacted


def redact_order_number(number: str, context: ToolContext) -> str:
    return mask_order_number(number, [order.number for order in context.orders])
