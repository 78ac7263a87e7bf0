"""The SDK's own client, over HTTP."""

import asyncio
from contextlib import asynccontextmanager

import httpx2
from mcp import Client
from mcp.client.oauth import BrowserAuth
from mcp.client.streamable_http import streamable_http_client


def consenting(session_cookie, *, propose=True):
    """The SDK's whole OAuth flow, with a signed-in customer who presses Allow."""
    tasks = []

    async def grant_consent(url):
        async with httpx2.AsyncClient(follow_redirects=True, timeout=30) as browser:
            browser.cookies.set("sessionid", session_cookie)
            page = await browser.get(url)
            form = {"csrfmiddlewaretoken": page.cookies["csrftoken"], "allow": ""}
            await browser.post(page.url, data=form | ({"propose": "on"} if propose else {}))

    async def open_url(url):
        tasks.append(asyncio.create_task(grant_consent(url)))

    return BrowserAuth("Reader", open_url=open_url)


@asynccontextmanager
async def connected(site, mode="auto", **options):
    async with (
        httpx2.AsyncClient(timeout=60, **options) as http,
        Client(streamable_http_client(f"{site}/mcp", http_client=http), mode=mode) as client,
    ):
        yield client
