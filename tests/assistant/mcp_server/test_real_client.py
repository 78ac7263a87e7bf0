"""The SDK's client, the web process and an agent worker, from discovery to a confirmed card."""

import asyncio

import pytest
from oauth2_provider.models import AccessToken, Application

from assistant.models import HelpArticle, Turn
from assistant.tools.registry import TOOLS
from tests.assistant.mcp_server.connecting import connected, consenting
from tests.support.actions import get_audit_rows, get_order


@pytest.fixture(scope="module")
def site(running, django_db_setup):
    with running("web", "agent") as stack:
        yield stack.url


@pytest.fixture
def run_app(site, client_of):
    """`run_app(ada, use_client)` connects an app with OAuth and returns `use_client(client)`."""

    def run(user, use_client, mode="auto", site=site):
        async def run_session():
            auth = consenting(client_of(user).cookies["sessionid"].value)
            async with asyncio.timeout(120), connected(site, mode, auth=auth) as client:
                return await use_client(client)

        return asyncio.run(run_session())

    return run


@pytest.mark.parametrize("mode", ["auto", "legacy"])
def test_app_proposes_and_the_customer_confirms(run_app, site, ada, client_of, mode):
    async def use_client(client):
        listing = await client.list_tools()
        assert {tool.name: tool.description for tool in listing.tools} == {
            name: tool.description for name, tool in TOOLS.items()
        }
        return await client.call_tool("preview_cancellation", {"numbers": ["1042", "1043"]})

    result = run_app(ada, use_client, mode)
    [card] = result.structured_content["cards"]
    assert (card["order"], card["amount"], card["route"]) == ("1042", "650.00", "self_service")
    assert card["url"] in result.content[0].text
    assert "I can't find order 1043 in your account." in result.content[0].text
    assert get_order(1042).status == "processing"
    assert Turn.objects.get().tier == "preset"
    assert get_audit_rows("source", "order", "decision", tool="preview_cancellation") == [
        ("assistant", "1042", "allowed"),
        ("assistant", "1043", "denied"),
    ]

    assert "Refactoring" in client_of(ada).get(card["url"].removeprefix(site)).text
    client_of(ada).post(f"/api/v1/cards/{card['id']}/confirm/", {}, "application/json")
    assert get_order(1042).status == "cancelled"


def test_concurrent_calls_all_succeed(run_app, ada):
    numbers = ["1042", "1044", "1045", "1046"]

    async def use_client(client):
        calls = [client.call_tool("get_my_orders", {"numbers": [number]}) for number in numbers]
        return await asyncio.gather(*calls)

    for number, result in zip(numbers, run_app(ada, use_client), strict=True):
        assert not result.is_error
        assert number in result.content[0].text


def test_client_reads_article_resources_and_prompts(run_app, ada):
    article = {"language": "en", "title": "Returns", "body": "You have {return_days} days."}
    HelpArticle.objects.create(slug="returns", **article)
    HelpArticle.objects.create(slug="draft", published=False, **article)

    async def use_client(client):
        [resource] = (await client.list_resources()).resources
        assert "You have 14 days." in (await client.read_resource(resource.uri)).contents[0].text
        assert "cancel_order" in [prompt.name for prompt in (await client.list_prompts()).prompts]
        prompt = await client.get_prompt("cancel_order", {"order": "1042"})
        assert "1042" in prompt.messages[0].content.text

    run_app(ada, use_client)


def test_expired_token_is_refreshed_without_new_consent(run_app, ada):
    async def use_client(client):
        AccessToken.objects.update(expires=Application.objects.get().created)
        return await client.call_tool("check_refunds", {})

    assert not run_app(ada, use_client).is_error
    assert len(get_audit_rows("id", tool="connect_app")) == 1


def test_localhost_is_accepted_as_the_site_origin(run_app, site, ada):
    listing = run_app(ada, lambda c: c.list_tools(), site=site.replace("127.0.0.1", "localhost"))
    assert len(listing.tools) == len(TOOLS)
