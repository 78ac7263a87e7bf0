"""Ten router turns a second, with the model idle and then with more work than it can take.

BOOKSTORE_MODEL=HuggingFaceTB/SmolLM2-1.7B-Instruct python -m tests.benchmarks.busy_model

Ollama gets one thread. The router escalates every message with "kindly" in it.
"""

import asyncio
import time
from argparse import ArgumentParser
from statistics import median

import httpx

from tests.benchmarks.browser_turn import run_shop
from tests.benchmarks.open_chats import open_chats, send_turns, warm_up
from tests.bookstore.runtime.operator import wait_until
from tests.faults.traffic import MODEL_MESSAGE, TEST_SETTINGS

RATE = 10
# Exceeds the model queue's capacity.
MODEL_CHAT_COUNT = 25
PAUSE_AFTER_REFUSAL = 10


async def send_model_turns(chat, delay, answered, refused):
    await asyncio.sleep(delay)
    while True:
        start = time.perf_counter()
        result = await chat.run_turn(MODEL_MESSAGE)
        if result == "queue full":
            refused.append((time.perf_counter() - start) * 1000)
            await asyncio.sleep(PAUSE_AFTER_REFUSAL)
        else:
            answered.append(result)


async def compare_latency(stack, sessions, seconds):
    async with open_chats(stack.url, sessions) as chats:
        model_chats, router_chats = chats[:MODEL_CHAT_COUNT], chats[MODEL_CHAT_COUNT:]
        first, second = router_chats[::2], router_chats[1::2]
        print("With the model idle")
        await warm_up(first)
        await send_turns(first, RATE, seconds)

        answered, refused = [], []
        loops = [
            send_model_turns(chat, n / 10, answered, refused) for n, chat in enumerate(model_chats)
        ]
        tasks = [asyncio.create_task(loop) for loop in loops]
        await asyncio.sleep(5)
        print("\nWith the model saturated")
        await send_turns(second, RATE, seconds)
        for task in tasks:
            task.cancel()
        failed = sum(isinstance(result, str) for result in answered)
        print(f"model turns: {len(answered) - failed} answered, {failed} failed")
        print(f"{len(refused)} refused, in a median of {median(refused or [0]):.0f} ms")
        position_count = sum(chat.saw_queue_position for chat in model_chats)
        print(f"{position_count} of {MODEL_CHAT_COUNT} chats saw their queue position")


def main():
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=int, default=30, help="for each of the two phases")
    seconds = parser.parse_args().seconds
    # Each router chat sends two messages in one of the phases.
    with run_shop(MODEL_CHAT_COUNT + RATE * seconds) as (stack, sessions):
        stack.stop("agent")
        stack.start("agent", TEST_SETTINGS)
        stack.start_model()
        stack.start("agent-model", {"BOOKSTORE_MODEL_THREADS": "1"})
        wait_until(lambda: httpx.get(f"{stack.url}/healthz").json()["model"] == "ready", 900)
        asyncio.run(compare_latency(stack, sessions, seconds))


if __name__ == "__main__":
    main()
