"""Every page, API call, MCP call and quick command: on the demo, a small shop and a large one.

python -m tests.benchmarks.scale [--orders 1000000] [--repeats 15]

There are five audit entries for each order. The small shop has a month of work, so its lists fill
their pages as the large shop's do.
"""

import asyncio
import os
import secrets
import time
from argparse import ArgumentParser
from functools import partial
from itertools import count
from statistics import median

import django
import httpx
import psycopg

from bookstore.runtime.stack import run_temporary_stack
from tests.assistant.mcp_server.connecting import connected, consenting
from tests.benchmarks.browser_turn import TRAIN_ROUTER_SCRIPT

COMMAND_REPEATS = 3
KEY = CSRF = secrets.token_hex(16)
MESSAGES = [
    *("Where are my orders?", "Has my refund been paid?", "How much does delivery cost?"),
    *("Please cancel order {number}.", "I need to change the address of order {number}"),
]
FILE = "number,email,placed_at,status,total,title\n{},grace@example.com,2026-03-30,shipped,5,A\n"
numbers = map(str, count(600_000))


def measure_median_ms(repeats, action, prepare=lambda: ()):
    """The median in milliseconds, after one run to warm up."""
    times = []
    for _ in range(repeats + 1):
        arguments = prepare()
        start = time.perf_counter()
        action(*arguments)
        times.append((time.perf_counter() - start) * 1000)
    return median(times[1:])


def create_http_client(stack, user):
    from django.test import Client

    client = Client()
    client.force_login(user)
    return httpx.Client(
        base_url=stack.url,
        cookies={"sessionid": client.session.session_key, "csrftoken": CSRF},
        headers={"X-CSRFToken": CSRF},
        event_hooks={
            "response": [lambda response: response.is_error and response.raise_for_status()]
        },
        verify=False,
        timeout=300,
    )


def create_customer(stack, total=100):
    """A signed-in customer with one order, so that no limit is reached."""
    from django.contrib.auth.models import User
    from django.utils import timezone

    from bookstore.models import Customer

    number = next(numbers)
    user = User.objects.create_user(number, f"{number}@example.com")
    paid = {"currency": "TRY", "total": total, "paid": total, "placed_at": timezone.now()}
    order = Customer.objects.create(user=user).orders.create(
        number=number, status="processing", **paid
    )
    order.lines.create(title="Huzur", total=total)
    return create_http_client(stack, user), user, order


def time_actions(stack, agent, repeats):
    from tests.support.actions import cancel_via_card, create_card

    def prepare_chat():
        http, _user, order = create_customer(stack)
        return http, http.post("/api/v1/conversations/").json()["id"], order.number

    def run_turn(text, http, chat, number):
        body = {"text": text.format(number=number)}
        turn = http.post(f"/api/v1/conversations/{chat}/messages/", json=body).json()["turn"]
        while (status := http.get(f"/api/v1/turns/{turn}/").json()["status"]) != "done":
            assert status != "failed", text

    def prepare_card():
        http, user, order = create_customer(stack)
        return http, create_card(user, order.number).id

    def prepare_review():
        _http, user, order = create_customer(stack, 1200)
        cancel_via_card(user, order.number)
        return (order.reviews.get().pk,)

    def approve(review):
        form = {"step": "approve", "amount": 1200}
        assert agent.post(f"/admin/bookstore/review/{review}/change/", data=form).is_redirect

    def upsert():
        order = {"email": "grace@example.com", "status": "processing", "total": "5.00"}
        order |= {"placed_at": "2026-03-30T10:00:00Z", "lines": [{"title": "A"}]}
        shop.put(f"/api/v1/shop/orders/{next(numbers)}/", json=order).raise_for_status()

    shop = httpx.Client(base_url=stack.url, headers={"Authorization": f"Bearer {KEY}"})
    for text in MESSAGES:
        yield f"turn: {text}", measure_median_ms(repeats, partial(run_turn, text), prepare_chat)
    for path in ("/api/v1/cards/{}/confirm/", "/cards/{}/confirm/", "/cards/{}/renew/"):
        yield (
            f"POST {path}",
            measure_median_ms(
                repeats, lambda http, card, p=path: http.post(p.format(card)), prepare_card
            ),
        )
    yield "approve in admin", measure_median_ms(repeats, approve, prepare_review)
    yield "PUT /api/v1/shop/orders/{}/", measure_median_ms(repeats, upsert)
    yield "/metrics", measure_median_ms(repeats, lambda: shop.get("/metrics").raise_for_status())


async def time_mcp_call(stack, http, repeats):
    async with connected(stack.url, auth=consenting(http.cookies["sessionid"])) as client:
        times = []
        for _ in range(repeats + 1):
            start = time.perf_counter()
            assert not (await client.call_tool("get_my_orders", {})).is_error
            times.append((time.perf_counter() - start) * 1000)
        return median(times[1:])


def time_commands(stack, repeats):
    def prepare_file():
        (path := stack.data_dir.path / "orders.csv").write_text(FILE.format(next(numbers)))
        return (str(path),)

    def prepare_username():
        return (create_customer(stack)[1].username,)

    for *command, prepare in [
        ("export_audit", "--customer", prepare_username),
        ("export_customer", prepare_username),
        ("import_orders", prepare_file),
    ]:
        yield (
            " ".join(command),
            measure_median_ms(repeats, partial(stack.run_management_command, *command), prepare),
        )


def measure(stack, sql, users, paths, repeats):
    from django.core.cache import cache

    from audit.sealing import LAST_SEAL_KEY, seal_new_entries
    from reviews.monitoring.days import aggregate_days

    # Rows were added in the past, so the shop worker's work is done again from the start.
    sql.execute("TRUNCATE audit_seal, reviews_day")
    cache.delete(LAST_SEAL_KEY)
    seal_new_entries(seconds=3600)
    aggregate_days(seconds=3600)
    sql.execute("ANALYZE; CHECKPOINT")
    sql.execute("UPDATE assistant_card SET expires_at = now() + '5 min' WHERE status = 'open'")

    times = {}
    for name, pages in paths.items():
        http = create_http_client(stack, users[name])
        times |= {
            label: measure_median_ms(repeats, partial(http.get, path))
            for label, path in pages.items()
        }
    times |= time_actions(stack, create_http_client(stack, users["support"]), repeats)
    times["MCP get_my_orders"] = asyncio.run(
        time_mcp_call(stack, create_customer(stack)[0], repeats)
    )
    return times | dict(time_commands(stack, min(repeats, COMMAND_REPEATS)))


def main():
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--orders", type=int, default=1_000_000)
    parser.add_argument("--repeats", type=int, default=15)
    options = parser.parse_args()
    orders = options.orders
    with (
        run_temporary_stack(
            {"BOOKSTORE_SHOP_API_KEY": KEY, "BOOKSTORE_METRICS_TOKEN": KEY, "BOOKSTORE_DEMO": "1"}
        ) as stack,
        psycopg.connect(stack.get_database_url("superuser"), autocommit=True) as sql,
    ):
        os.environ.update(stack.build_environment("command"))
        django.setup()
        from bookstore.runtime import demo
        from tests.benchmarks.large_data import fill_database
        from tests.support.month import fill_month
        from tests.support.page_urls import create_page_urls

        sql.execute("SET session_replication_role = replica")
        stack.run_management_command("shell", "-v0", "-c", TRAIN_ROUTER_SCRIPT)
        stack.start("agent")
        stack.start("web")
        demo.create_orders(users := demo.create_accounts())
        run = partial(measure, stack, sql, users, create_page_urls(users["ada"]), options.repeats)
        on_demo = run()
        fill_month(sql, users)
        small = run()
        fill_database(sql, orders, 5 * orders, users["support"].pk)
        large = run()

    print(f"| Median, ms | Demo | Small shop | {orders:,} orders | Against demo | Against small |")
    print("|---|---|---|---|---|---|")
    for label, ms in large.items():
        cells = [f"{value:.0f}" for value in (on_demo[label], small[label], ms)]
        cells += [f"{ms / value[label]:.1f}" for value in (on_demo, small)]
        print(f"| `{label}` | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
