"""Two web processes and two agent workers of each kind, each model worker with its own Ollama."""

from bookstore.runtime.model_names import get_ollama_name
from bookstore.runtime.stack import LOOPBACK, build_http_url, find_free_port
from tests.bookstore.runtime.mock_ollama import mock_ollama
from tests.bookstore.runtime.operator import wait_until
from tests.faults.traffic import MODEL, MODEL_MESSAGE, ROUTER_MESSAGE, TEST_SETTINGS

REPLICAS = ("web.2", "agent.2", "agent-model.2")


def test_replicas_share_the_load_and_survive_the_loss_of_one_set(shop, ollama):
    stack, port = shop.stack, find_free_port()
    try:
        with mock_ollama(models=[get_ollama_name(MODEL)]) as other_ollama:
            stack.start("agent.2", TEST_SETTINGS)
            stack.start("agent-model.2", TEST_SETTINGS | {"OLLAMA_HOST": other_ollama.url})
            stack.start("web.2", port=port)
            shop.web_urls.insert(0, build_http_url(LOOPBACK, port))
            wait_until(lambda: other_ollama.chats)
            before = {server: len(server.chats) for server in (ollama, other_ollama)}
            with shop.generate_traffic(ROUTER_MESSAGE, MODEL_MESSAGE) as visits:
                wait_until(lambda: all(len(s.chats) > n + 1 for s, n in before.items()))
                wait_until(
                    lambda: shop.has_processed_turn("agent") and shop.has_processed_turn("agent.2")
                )
            assert {visit.turn["status"] for visit in visits} == {"done"}

        # The second Ollama is gone, and its worker passes its turns on.
        turns = [shop.run_visit(MODEL_MESSAGE).turn for _ in range(4)]
        assert {turn["status"] for turn in turns} == {"done"}

        with shop.generate_traffic(ROUTER_MESSAGE, MODEL_MESSAGE):
            with shop.block_write("bookstore_refund"):
                for name in REPLICAS:
                    stack.processes[name].stop(seconds=0)
            shop.wait_until_serving(ROUTER_MESSAGE)
        assert shop.run_visit(MODEL_MESSAGE).turn["status"] == "done"
        shop.assert_trail_verifies()
    finally:
        stack.stop(*REPLICAS)
        shop.web_urls = [stack.url]
