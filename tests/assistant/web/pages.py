"""Using the pages over HTTP, as a browser with or without JavaScript would."""

import json
import re
from html import unescape

from django.utils.html import strip_tags

HTMX_HEADERS = {"HX-Request": "true"}


def extract_text(page):
    """The text of a response, or of a fragment's HTML."""
    html = page if isinstance(page, str) else page.text
    return " ".join(unescape(strip_tags(html)).split())


def get_chat_url(turn):
    return f"/chat/{turn.conversation_id}/"


class OpenPage:
    """Follows a page's event stream. The test client is WSGI, so each request is one poll."""

    def __init__(self, client, path):
        self.client = client
        html = client.get(path, follow=True).text
        self.url = unescape(re.search(r'data-events="([^"]+)"', html)[1])
        self.versions = dict(re.findall(r'id="([^"]+)" data-version="(\w+)"', html))

    def poll_changes(self):
        """The text of each fragment that is sent, by id."""
        seen = "-".join(self.versions.values())
        stream = self.client.get(f"{self.url}{'&' if '?' in self.url else '?'}seen={seen}").text
        sent = [
            each for data in re.findall("^data: (.+)", stream, re.M) for each in json.loads(data)
        ]
        self.versions |= {fragment["id"]: fragment["version"] for fragment in sent}
        return {fragment["id"]: extract_text(fragment["html"]) for fragment in sent}

    def poll_text(self):
        return " ".join(self.poll_changes().values())
