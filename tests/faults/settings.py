"""The agent workers' settings, with two overrides that make faults fast to reproduce."""

from celery.signals import worker_init

from bookstore.project.settings import *  # noqa: F403

# A short timeout for the hang tests. The test with real Ollama uses the production settings.
MODEL_REQUEST_SECONDS = 4


@worker_init.connect
def route_marked_messages_to_model(**_kwargs):
    """Force messages with "kindly" to the model: the router's confidence varies with training."""
    from assistant.agent.tiers import TurnProcessor

    TurnProcessor._needs_model = lambda self, step, context: "kindly" in context.text
