"""The agent loop. A tier decides a step, the tools run it, and the server writes the reply."""

from collections.abc import Callable
from dataclasses import replace

from django.conf import settings

from assistant.agent.dialogue import plan_step
from assistant.agent.executor import ToolExecutor
from assistant.agent.limits import UsageLimitExceeded, UsageLimits
from assistant.dialogue.plan import Decision
from assistant.dialogue.steps import Context, Step, ToolCallResult
from assistant.turns.outcomes import MISS_CODES, Outcome

# Errors that the model can correct. After any other, a retry would only waste time.
CORRECTABLE_ERRORS = {"unknown_tool", "bad_argument"}


def run_loop(
    decide_step: Callable[[Context], Step],
    context: Context,
    executor: ToolExecutor,
    limits: UsageLimits,
    *,
    can_retry: bool,
) -> Decision | None:
    """Return the policy's decision, if any. Set `can_retry` only for a tier that reads results."""
    attempts: list[ToolCallResult] = []
    while True:
        step = decide_step(replace(context, attempts=tuple(attempts)))
        limits.usage += step.usage
        decision, calls = None, list(step.calls)
        own_outcomes: list[Outcome] = []
        if step.commands:
            decision, calls, own_outcomes = plan_step(step, context)
            executor.close_cards(decision.closed_cards)
        results = []
        for call in calls:
            if call.is_supplementary and len(calls) > settings.TURN_TOOL_CALLS:
                continue
            limits.call_count += 1  # Refused calls count too.
            earlier_outcomes = executor.output.outcomes
            results.append(executor.execute_call(call, over_budget=limits.has_excess_calls))
            new_outcomes = executor.output.outcomes[len(earlier_outcomes) :]
            if call.is_supplementary and all(map(_is_empty, new_outcomes)):
                executor.output.outcomes = earlier_outcomes
        attempts += results
        if limits.has_excess_calls:
            raise UsageLimitExceeded("tool_calls")

        reads_results = step.needs_results and any(not result.failed for result in results)
        if can_retry and not decision and (reads_results or _has_correctable_error(results)):
            continue

        for outcome in own_outcomes:
            executor.record_outcome(outcome)
        outcomes = executor.output.outcomes
        if not outcomes:
            outcomes.append(Outcome(code=step.small_talk or "not_understood"))
        elif _has_correctable_error(results if decision else results or attempts[-1:]):
            outcomes.append(Outcome(code="call_not_understood"))
        return decision


def _is_empty(outcome: Outcome) -> bool:
    return outcome.code in MISS_CODES or outcome.code == "no_products"


def _has_correctable_error(results: list[ToolCallResult]) -> bool:
    return any(attempt.result.get("error") in CORRECTABLE_ERRORS for attempt in results)
