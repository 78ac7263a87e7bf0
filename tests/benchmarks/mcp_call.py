"""How long MCP requests take, from the SDK's client through the web and an agent worker.

python -m tests.benchmarks.mcp_call --calls 200 [--orders-api]
"""

import asyncio
import os
import time
from argparse import ArgumentParser
from functools import partial
from statistics import median, quantiles

import django

from bookstore.runtime.stack import run_temporary_stack
from tests.assistant.mcp_server.connecting import connected, consenting

WARM_UP_COUNT = 3


def create_customer_session():
    from django.test import Client

    from assistant.help import demo as articles
    from bookstore.runtime import demo

    users = demo.create_accounts()
    demo.create_orders(users)
    articles.seed_articles()
    browser = Client()
    browser.force_login(users["ada"])
    return browser.cookies["sessionid"].value


async def measure(site, session_cookie, calls):
    from bookstore.core.cache import get_redis

    async with connected(site, auth=consenting(session_cookie)) as client:
        requests = {
            "tools/list": client.list_tools,
            "resources/read": partial(client.read_resource, "help://en/returns"),
            "get_my_orders": partial(client.call_tool, "get_my_orders", {}),
            "search_help": partial(client.call_tool, "search_help", {"query": "delivery cost"}),
            "preview_cancellation, 4 cards": partial(
                client.call_tool, "preview_cancellation", {"which": "all"}
            ),
        }
        for name, request in requests.items():
            times = []
            for _ in range(WARM_UP_COUNT + calls):
                # The limits are checked and counted as ever, but never reached.
                for counter in get_redis().keys("*:rl:*"):
                    get_redis().delete(counter)
                start = time.perf_counter()
                result = await request()
                times.append((time.perf_counter() - start) * 1000)
                assert not getattr(result, "is_error", False), result
            warm = times[WARM_UP_COUNT:]
            p95 = quantiles(warm, n=20, method="inclusive")[-1]
            print(f"{name}: median {median(warm):.0f} ms, p95 {p95:.0f} ms")


if __name__ == "__main__":
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--calls", type=int, default=200)
    parser.add_argument("--orders-api", action="store_true", help="tools read orders over HTTP")
    options = parser.parse_args()
    with run_temporary_stack() as stack:
        os.environ.update(stack.build_environment("command"))
        django.setup()
        stack.start("agent", {"ORDERS_API_URL": stack.url} if options.orders_api else {})
        stack.start("web")
        asyncio.run(measure(stack.url, create_customer_session(), options.calls))
