"""Many open chats on the router tier, each with its event stream, sending at a steady rate.

python -m tests.benchmarks.open_chats [--baseline CHECKOUT] [--chats 200] [--rates 25 50]

Gives throughput, latency, CPU time and memory of `bookstore up` without Ollama, with fsync on.
CPU time includes the periodic tasks. `--baseline` measures another checkout in the same run.
"""

import asyncio
import time
from argparse import ArgumentParser
from collections import Counter
from contextlib import asynccontextmanager
from itertools import batched, count
from pathlib import Path
from statistics import median, quantiles

import httpx

from bookstore.runtime.environment import PROJECT_ROOT
from tests.benchmarks.deployment import run_deployment

CSRF = "x" * 32
WARM_UP_COUNT = 24
# A third make a card. Past three of those an hour, a customer is refused and it counts as an error.
MESSAGES = ["Please cancel order {order}.", "Where is order {order}?", "Where is my refund?"]


class Chat:
    """Makes the requests that the page makes."""

    def __init__(self, url, order, session, first_message):
        self.order, self.numbers = order, count(first_message)
        self.replies, self.saw_queue_position = asyncio.Queue(), False
        self.http = httpx.AsyncClient(
            base_url=url,
            cookies={"sessionid": session, "csrftoken": CSRF},
            headers={"HX-Request": "true", "X-CSRFToken": CSRF},
            timeout=120,
            trust_env=False,
            # Plain HTTP, and loading the certificates for each chat would take seconds.
            verify=False,
        )

    async def open(self):
        self.path = (await self.http.get("/")).headers["Location"]
        request = self.http.build_request("GET", f"{self.path}events/")
        stream = await self.http.send(request, stream=True)
        self.listener_task = asyncio.create_task(self._listen(stream))

    async def _listen(self, stream):
        async for line in stream.aiter_lines():
            self.saw_queue_position |= "in line" in line
            # A stream that has fallen behind sends several replies at once.
            for reply in line.split("answer reply")[1:]:
                self.replies.put_nowait(reply)

    async def run_turn(self, message=None):
        """Milliseconds from sending to the reply, or an error label."""
        text = (message or MESSAGES[next(self.numbers) % len(MESSAGES)]).format(order=self.order)
        start = time.perf_counter()
        try:
            sent = await self.http.post(f"{self.path}send/", data={"text": text})
            if sent.status_code != 204:
                return f"HTTP {sent.status_code}"
            reply = await asyncio.wait_for(self.replies.get(), 120)
        except (httpx.HTTPError, TimeoutError) as error:
            return type(error).__name__
        if "Too many people are waiting" in reply:
            return "queue full"
        if "Talk to a person" in reply or ("cancel" in text and "Cancel order" not in reply):
            return "failed turn"
        return (time.perf_counter() - start) * 1000


@asynccontextmanager
async def open_chats(url, sessions):
    chats = [Chat(url, *item, n) for n, item in enumerate(sessions.items())]
    for chat in chats:
        await chat.open()
    yield chats
    for chat in chats:
        chat.listener_task.cancel()
        await chat.http.aclose()


async def warm_up(chats):
    """In pairs, so that both children of the agent worker get turns."""
    last_chats = chats[-WARM_UP_COUNT:]
    for pair in zip(last_chats[::2], last_chats[1::2], strict=False):
        await asyncio.gather(*(chat.run_turn() for chat in pair))


async def send_turns(chats, rate, seconds):
    """Print throughput and latency. Turns start on time whether or not earlier ones have ended."""
    start, turns = time.perf_counter(), []
    for n in range(rate * seconds):
        await asyncio.sleep(start + n / rate - time.perf_counter())
        turns.append(asyncio.create_task(chats[n % len(chats)].run_turn()))
    results = await asyncio.gather(*turns)
    elapsed = time.perf_counter() - start

    times = [result for result in results if isinstance(result, float)]
    p95 = quantiles(times, n=20, method="inclusive")[-1]
    print(f"{len(chats)} chats, offered {rate} turns a second, served {len(times) / elapsed:.1f}")
    print(f"  median {median(times):.0f} ms, p95 {p95:.0f} ms")
    print("  errors:", dict(Counter(item for item in results if isinstance(item, str))) or "none")


def format_breakdown(values, digits):
    parts = ", ".join(f"{name} {value:.{digits}f}" for name, value in values.items())
    return f"{sum(values.values()):.{digits}f} ({parts})"


async def measure(deployment, sessions, rate, seconds):
    async with open_chats(deployment.url, sessions) as chats:
        await warm_up(chats)
        before = deployment.get_cpu_seconds()
        await send_turns(chats, rate, seconds)
        used = deployment.get_cpu_seconds() - before
        cpu_ms = {name: value * 1000 / (rate * seconds) for name, value in used.items()}
        print("  CPU ms a turn:", format_breakdown(cpu_ms, 1))
        print("  PSS MB:", format_breakdown(deployment.get_pss_megabytes(), 0))


def main():
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--baseline", type=Path, help="a checkout with its own .venv")
    parser.add_argument("--chats", type=int, default=200)
    parser.add_argument("--rates", type=int, nargs="+", default=[25, 50], help="turns a second")
    parser.add_argument("--seconds", type=int, default=20, help="for each rate")
    options = parser.parse_args()
    for checkout in filter(None, [options.baseline, PROJECT_ROOT]):
        print(f"\n{checkout}")
        customer_count = options.chats * len(options.rates)
        with run_deployment(checkout.resolve(), customer_count) as (deployment, sessions):
            # Each rate has its own customers, because of the hourly limit on cards.
            groups = batched(sessions.items(), options.chats, strict=True)
            for rate, group in zip(options.rates, groups, strict=True):
                asyncio.run(measure(deployment, dict(group), rate, options.seconds))


if __name__ == "__main__":
    main()
