import psutil

from tests.bookstore.runtime.operator import filter_alive, wait_until
from tests.faults.traffic import MODEL_MESSAGE, TEST_SETTINGS


def test_ollama_killed_during_a_request_restarts_with_its_model(shop, ollama):
    stack = shop.stack
    try:
        shop.stop_model_worker()
        stack.start_model()
        stack.start("agent-model")
        server = psutil.Process(stack.processes["ollama"].pid)
        wait_until(server.children)
        shop.wait_until_model_responds()

        runners = server.children()
        for runner in runners:
            runner.suspend()
        visit = shop.send(MODEL_MESSAGE)
        running_query = (
            "SELECT FROM assistant_turn WHERE id = %s AND (status, queue) = ('running', 'model')"
        )
        wait_until(lambda: shop.run_query(running_query, visit.turn["id"]))
        server.kill()
        shop.assert_consistent([shop.finish_visit(visit)])

        wait_until(lambda: not filter_alive(runners))
        shop.wait_until_model_responds()
    finally:
        shop.stop_model_worker()
        stack.stop("ollama")
        stack.start("agent-model", TEST_SETTINGS | {"OLLAMA_HOST": ollama.url})
