import json

import pytest

from assistant import llm
from assistant.nlu import loading
from tests.bookstore.runtime.mock_ollama import Handler, mock_ollama

REAL_DECIDE_STEP = llm.decide_step


class ScriptedHandler(Handler):
    def do_POST(self):
        self.server.chats.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        self.server.awake.wait()
        response = self.server.script.pop(0)
        if "error" in response:
            return self.send(500, response)
        message = {"role": "assistant", "content": response.pop("content", "")}
        message["tool_calls"] = [
            {"function": {"name": name, "arguments": arguments}}
            for name, arguments in response.pop("calls", [])
        ]
        usage = {"prompt_eval_count": 100, "eval_count": 5}
        response.setdefault("logprobs", [{"token": "", "logprob": 0}])
        self.send(200, {"message": message, "done": True, **usage, **response})


@pytest.fixture(scope="module", autouse=True)
def trained_models():
    loading.warm_up(wait=True)


@pytest.fixture
def ollama(settings):
    """A local server that responds to each chat request with the next item of its `script`."""
    with mock_ollama(models=["tiny:latest"]) as server:
        server.RequestHandlerClass, server.script = ScriptedHandler, []
        settings.OLLAMA_HOST, settings.MODEL, settings.MODEL_PROVIDER = server.url, "tiny", "ollama"
        yield server


@pytest.fixture
def run_turn(agent, ada, ollama, monkeypatch):
    """Send Ada's message through the real loop and model tier. A string response is an intent."""
    monkeypatch.setattr(llm, "decide_step", REAL_DECIDE_STEP)

    def run_turn(text, *responses, conversation=None):
        ollama.script = [
            {"content": json.dumps(response)} if isinstance(response, str) else dict(response)
            for response in responses
        ]
        turn = agent.say(ada, text, conversation=conversation)
        assert not ollama.script, "the model was called less often than the test expects"
        turn.codes = [outcome["code"] for outcome in turn.outcomes]
        turn.card_orders = sorted(
            turn.cards.exclude(order=None).values_list("order__number", flat=True)
        )
        return turn

    return run_turn
