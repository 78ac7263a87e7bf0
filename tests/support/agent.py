"""The real agent task, run in the test's process under the agent worker's logins."""

import base64
import json
from contextlib import contextmanager

import environ
import pytest
from django.db import connections
from django.db.backends.postgresql.base import DatabaseWrapper


class Agent:
    """Takes tasks from the real broker. Its model is a script of steps."""

    def __init__(self, writer):
        self.writer = writer
        self.script = []
        self.contexts = []

    def decide_step(self, context):
        self.contexts.append(context)
        assert self.script, "the model was called more often than the test expects"
        step = self.script.pop(0)
        if isinstance(step, Exception):
            raise step
        return step(context) if callable(step) else step

    @contextmanager
    def as_writer(self):
        web, connections["default"] = connections["default"], self.writer
        try:
            yield
        finally:
            connections["default"] = web

    @contextmanager
    def as_web(self, web):
        """For a script that acts as the customer or support during a model request."""
        connections["default"] = web
        try:
            yield
        finally:
            connections["default"] = self.writer

    def take(self):
        """The arguments of the next task, or None."""
        from bookstore.core.cache import get_redis

        message = get_redis().rpop("quick") or get_redis().rpop("model")
        return json.loads(base64.b64decode(json.loads(message)["body"]))[0] if message else None

    def run(self, arguments):
        from assistant.agent.tasks import run_turn
        from assistant.turns import health

        health.report_state("model", "ready")
        with self.as_writer():
            run_turn(*arguments)

    def work(self):
        while arguments := self.take():
            self.run(arguments)

    def say(self, user, text, *steps, conversation=None):
        """Send a message, let the model answer with `steps`, and return the finished turn."""
        from assistant.turns.send import send_message, start_conversation

        self.script = list(steps)
        turn = send_message(conversation=conversation or start_conversation(user.pk), text=text)
        self.work()
        turn.refresh_from_db()
        return turn


def build_call_step(tool, **arguments):
    """A step with one call."""
    from assistant.dialogue.steps import Step, ToolCall

    return Step((ToolCall(tool, arguments),))


@pytest.fixture(scope="session")
def writer_connection(stack, django_db_setup):
    login = environ.Env.db_url_config(stack.get_database_url("assistant_writer"))
    settings = connections["default"].settings_dict | login | {"CONN_MAX_AGE": None}
    writer = DatabaseWrapper(settings)
    yield writer
    writer.close()


@pytest.fixture
def agent(db, writer_connection, settings, monkeypatch):
    """With the router off, unless the test sets `settings.ROUTER`."""
    from assistant import llm

    agent = Agent(writer_connection)
    settings.ROUTER = False
    monkeypatch.setattr(llm, "decide_step", agent.decide_step)
    return agent
