"""Which tier decides a turn (a preset, the router or the model), and how the turn ends."""

import logging
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace

from django.conf import settings
from django.utils import timezone

from assistant import llm
from assistant.agent.context import build_context
from assistant.agent.dialogue import conclude_dialogue, convert_preset
from assistant.agent.executor import ToolExecutor, build_audit_entry
from assistant.agent.lease import LEASE_SECONDS, Lease, LeaseLost
from assistant.agent.limits import UsageLimitExceeded, UsageLimits
from assistant.agent.loop import run_loop
from assistant.dialogue.commands import Intent, ToolName, get_tool
from assistant.dialogue.policy import decide_turn
from assistant.dialogue.steps import Context, ModelUnavailable, Step
from assistant.help.passages import get_passage
from assistant.models import HelpArticle, Turn
from assistant.nlu import understanding
from assistant.nlu.language import select_language
from assistant.turns import health
from assistant.turns.attempts import REQUEUE_TIMEOUT, RUN_TURN
from assistant.turns.known_terms import bind_known_terms
from assistant.turns.outcomes import Outcome, OutcomeCode, TurnOutput
from audit.codes import AuditAction
from audit.writer import write_entry
from bookstore.core.task_queue import enqueue_task

logger = logging.getLogger(__name__)


@dataclass(eq=False)
class ModelRequired(Exception):
    """Only the model may decide the turn, and it cannot for the reason `code`."""

    code: OutcomeCode


class TurnProcessor:
    def __init__(self, lease: Lease, queue: str) -> None:
        self.lease, self.turn, self.uses_model = lease, lease.turn, queue == Turn.Queue.MODEL
        self.output, self.limits = TurnOutput(self.turn.language), UsageLimits(self.turn)
        tier = Turn.Tier.MODEL if self.uses_model else Turn.Tier.ROUTER
        self.tier = Turn.Tier.PRESET if self.turn.preset else tier

    def process_turn(self) -> None:
        """End the turn, or move it to the model's queue. Raises only if it can write nothing."""
        try:
            if not self._run_tier():
                return self._escalate_to_model()
        except LeaseLost:
            raise
        except UsageLimitExceeded as error:
            budget = str(error)
            return self._fail(
                "daily_tokens" if budget == "daily_tokens" else "budget_spent", budget
            )
        except ModelRequired as error:
            self.tier = Turn.Tier.MODEL
            return self._fail(error.code)
        except ModelUnavailable:
            if not self._can_use_another_model():
                return self._fail("model_down")
            # The delay lets a worker whose model is available claim the turn first.
            time.sleep(1)
            return self._escalate_to_model()
        except Exception:
            logger.exception("The turn failed")
            return self._fail("broke")

        with self.lease.atomic():
            self._save(status=Turn.Status.DONE, tier=self.tier, finished_at=timezone.now())

    def _run_tier(self) -> bool:
        """Return False if the model must take the turn."""
        if self.tier == Turn.Tier.ROUTER and not settings.ROUTER:
            self._require_model()
            return False
        context = build_context(self.turn, self.lease.token)
        if self.turn.preset:
            self._run_step(convert_preset(self.turn.preset, context.state), context)
        elif self.uses_model:
            with bind_known_terms(self.turn.id):
                self._run_model(context)
        else:
            step, context = self._parse_message(context)
            if not step:
                self._require_model()
                return False
            if self._needs_model(step, context) and not self._check_model_availability():
                return False
            self._run_step(step, context)
        return True

    def _parse_message(self, context: Context) -> tuple[Step | None, Context]:
        """The step is None if it would violate BOOKSTORE_TOOL_CHOICE."""
        parsed = understanding.parse_context(context)
        language = select_language(parsed.language, self.turn.language)
        if context.state.memory.intent is parsed.commands[0].intent is Intent.CHANGE_ADDRESS:
            # A typed address is in the language of its country, not of the customer.
            language = self.turn.language
        context = replace(context, language=language)
        step = Step(commands=parsed.commands)
        tools = {get_tool(command.intent) for command in step.commands}
        is_required = context.tool_choice == "required" and None not in tools
        is_allowed = context.tool_choice == "free" or is_required or tools == {context.tool_choice}
        return step if is_allowed else None, context

    def _needs_model(self, step: Step, context: Context) -> bool:
        decision = decide_turn(context.state, step.commands)
        searches_help = any(call.tool is ToolName.SEARCH_HELP for call in decision.calls)
        # The model takes seconds, so it replaces only a reply that would be a mere question.
        is_unanswered = decision.should_escalate and not decision.calls
        return is_unanswered or (searches_help and settings.WORD_HELP_ANSWERS)

    def _run_step(self, step: Step, context: Context) -> None:
        self._run_loop(lambda _: step, context, can_retry=False)

    def _run_loop(
        self, decide_step: Callable[[Context], Step], context: Context, *, can_retry: bool
    ) -> None:
        self.output.language = context.language
        executor = ToolExecutor(self.lease, context, self.output)
        decision = run_loop(decide_step, context, executor, self.limits, can_retry=can_retry)
        if conclude_dialogue(context.state, decision, self.output) and not self.turn.preset:
            self.output.outcomes.append(Outcome(code="person_offered"))

    def _run_model(self, context: Context) -> None:
        try:
            self._run_loop(self._decide_with_model, context, can_retry=True)
        except (ModelUnavailable, UsageLimitExceeded) as error:
            if isinstance(error, ModelUnavailable) and self._can_use_another_model():
                raise
            # A look-up of orders changes nothing, so the first tier's answer may replace it.
            tools = {call["tool"] for call in self.output.calls if not call["error"]}
            has_acted = bool(tools - {ToolName.GET_MY_ORDERS})
            if has_acted or not settings.ROUTER or self.limits.has_excess_calls:
                raise
            step, context = self._parse_message(context)
            if not step:
                raise
            logger.warning("The model did not answer, so the first tier's result is used")
            self.tier, self.output.outcomes = Turn.Tier.ROUTER, []
            return self._run_step(step, context)
        if settings.WORD_HELP_ANSWERS:
            # The passage is a complete answer without its rephrasing.
            with suppress(UsageLimitExceeded, ModelUnavailable):
                self._rephrase_help_answers(context.text)

    def _decide_with_model(self, context: Context) -> Step:
        return llm.decide_step(replace(context, timeout=self._start_round()))

    def _start_round(self) -> float:
        timeout = self.limits.start_round()
        with self.lease.atomic():
            self._save(settings.MODEL_REQUEST_SECONDS + LEASE_SECONDS)
        return timeout

    def _rephrase_help_answers(self, question: str) -> None:
        for index, outcome in enumerate(self.output.outcomes):
            if outcome.code == "help":
                timeout = self._start_round()
                with self.lease.atomic():
                    article = HelpArticle.objects.get(id=outcome.article)
                passage = get_passage(article, outcome.passage)
                answer, usage = llm.rephrase_answer(question, passage, timeout)
                self.limits.usage += usage
                answer = answer.replace("\0", "")[:1000]
                self.output.outcomes[index] = outcome.model_copy(update={"worded": answer})

    def _require_model(self) -> None:
        if code := self._check_model_availability():
            raise ModelRequired(code)

    def _can_use_another_model(self) -> bool:
        is_ready = not self.output.calls and health.is_another_model_ready()
        return is_ready and not self._check_model_availability()

    def _check_model_availability(self) -> OutcomeCode | None:
        """Return the reason why the model cannot take this turn, or None if it can."""
        if not self.turn.token_budget:
            # Guests share one budget, so this guest may have used none of it.
            return "model_busy" if self.turn.is_guest else "daily_tokens"
        if (state := health.get_model_state()) != "ready":
            return "model_loading" if state == "loading" else "model_down"
        is_full = (health.get_queue_length(Turn.Queue.MODEL) or 0) >= settings.MODEL_LINE_LENGTH
        is_late = self.turn.age_seconds > settings.TURN_WAIT_SECONDS
        return "model_busy" if is_full or is_late else None

    def _escalate_to_model(self) -> None:
        """Model turns have their own queue and worker, so quick turns never wait behind them."""
        self.tier, queue = Turn.Tier.MODEL, Turn.Queue.MODEL
        with self.lease.atomic():
            columns = self.output.get_columns() | {"status": Turn.Status.QUEUED, "queue": queue}
            self.lease.renew(REQUEUE_TIMEOUT.total_seconds(), **columns)
            enqueue_task(RUN_TURN, str(self.turn.id), self.lease.token, queue, queue=queue)

    def _fail(self, code: OutcomeCode, budget: str = "") -> None:
        entry = build_audit_entry(self.turn, AuditAction.TURN)
        entry.decision = "error" if code in ("broke", "model_down") else "denied"
        entry.reason, entry.result = code, budget
        self.output.outcomes.append(Outcome(code=code))
        with self.lease.atomic():
            write_entry(entry)
            self._save(status=Turn.Status.FAILED, tier=self.tier, finished_at=timezone.now())

    def _save(self, seconds: float = LEASE_SECONDS, /, **columns: object) -> None:
        self.lease.renew(seconds, **self.output.get_columns() | self.limits.get_columns() | columns)
