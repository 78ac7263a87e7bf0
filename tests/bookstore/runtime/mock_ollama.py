"""A mock of Ollama's HTTP API, with a configurable library and health."""

import json
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class MockOllama(ThreadingHTTPServer):
    def __init__(self, models=(), library=(), answer='"hello"'):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.models = set(models)
        self.library = set(library)
        self.answer = answer
        self.pulls = []
        self.chats = []
        self.truncate_pulls = False
        self.awake = threading.Event()
        self.awake.set()

    @contextmanager
    def hanging(self):
        """Block chat responses. Yield a function that returns whether a request is waiting."""
        before = len(self.chats)
        self.awake.clear()
        try:
            yield lambda: len(self.chats) > before
        finally:
            self.awake.set()


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send(200, {"models": [{"model": name} for name in self.server.models]})

    def do_POST(self):
        server = self.server
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        model = body["model"]
        if self.path == "/api/pull":
            self.pull(model)
        elif model not in server.models:
            self.send(404, {"error": f"model '{model}' not found"})
        elif self.path == "/api/show":
            self.send(200, {"model_info": {}, "capabilities": ["completion", "tools"]})
        else:
            server.chats.append(body)
            server.awake.wait()
            message = {"role": "assistant", "content": server.answer}
            usage = {"prompt_eval_count": 10, "eval_count": 5}
            self.send(200, {"message": message, "done": True, "done_reason": "stop", **usage})

    def pull(self, model):
        self.server.pulls.append(model)
        reports = [{"status": "pulling manifest"}]
        if model not in self.server.library:
            reports.append({"error": "pull model manifest: file does not exist"})
        else:
            # Ollama leaves `completed` out until some bytes have come.
            reports.append({"status": "pulling 1f", "total": 9})
            reports.append({"status": "pulling 1f", "total": 9, "completed": 4})
            if not self.server.truncate_pulls:
                self.server.models.add(model)
                reports.append({"status": "success"})
        self.send(200, *reports)

    def send(self, status, *objects):
        with suppress(ConnectionError):
            self.send_response(status)
            self.end_headers()
            self.wfile.write("".join(json.dumps(each) + "\n" for each in objects).encode())

    def log_message(self, *arguments):
        pass


@contextmanager
def mock_ollama(**options):
    with MockOllama(**options) as server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield server
        finally:
            server.awake.set()
            server.shutdown()
