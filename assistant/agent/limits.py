"""A turn's usage limits. The audit trail names the budget that was exceeded."""

from dataclasses import dataclass, field
from decimal import Decimal

from django.conf import settings

from assistant.agent.context import TurnInput
from assistant.dialogue.steps import Usage


class UsageLimitExceeded(Exception):
    """The message is the budget's name."""


@dataclass
class UsageLimits:
    turn: TurnInput
    rounds: int = 0
    call_count: int = 0
    usage: Usage = field(default_factory=Usage)

    @property
    def has_excess_calls(self) -> bool:
        return bool(self.call_count > settings.TURN_TOOL_CALLS)

    def start_round(self) -> float:
        """Count a request to the model, and return its timeout in seconds."""
        if self.usage.total_tokens >= self.turn.token_budget:
            is_daily_limit = self.turn.token_budget < settings.TURN_TOKENS
            raise UsageLimitExceeded("daily_tokens" if is_daily_limit else "tokens")
        if self.rounds >= settings.TURN_MODEL_ROUNDS:
            raise UsageLimitExceeded("model_rounds")
        if (remaining_seconds := settings.TURN_SECONDS - self.turn.age_seconds) <= 0:
            raise UsageLimitExceeded("time")
        self.rounds += 1
        return float(min(remaining_seconds, settings.MODEL_REQUEST_SECONDS))

    def get_columns(self) -> dict[str, int | Decimal]:
        cost = self.usage.total_tokens * settings.COST_PER_MILLION_TOKENS / 1_000_000
        return {"model_rounds": self.rounds, "cost": cost, **vars(self.usage)}
