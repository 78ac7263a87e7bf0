"""An HTTP client that signs in and submits forms as a browser would."""

from html.parser import HTMLParser

import httpx

from tests.support.two_factor import SETUP_PATH, generate_code, parse_key


class FormParser(HTMLParser):
    """Collects each form's field values, with every checkbox ticked, and its buttons."""

    def __init__(self, html):
        super().__init__()
        self.forms = []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        attributes = dict(attributes)
        if tag == "form":
            self.forms.append({})
        elif tag in ("input", "button") and self.forms and "name" in attributes:
            default = "on" if attributes.get("type") == "checkbox" else ""
            values = self.forms[-1].setdefault(attributes["name"], [])
            values.append(attributes.get("value") or default)


class SiteClient(httpx.Client):
    def __init__(self, url):
        super().__init__(base_url=url, trust_env=False, timeout=60)

    def submit_form(self, path, choice, **fields):
        """Submit the form on this page that offers `choice`, a (name, value) pair."""
        name, value = choice
        page = self.get(path).raise_for_status()
        forms = [form for form in FormParser(page.text).forms if value in form.get(name, [])]
        assert forms, page.text
        response = self.post(path, data=forms[0] | {name: value} | fields)
        assert response.status_code == 302, response.text

    def sign_in(self, path, username, password):
        self.get(path).raise_for_status()
        fields = {"username": username, "password": password}
        response = self.post(path, data=fields, headers={"X-CSRFToken": self.cookies["csrftoken"]})
        assert response.status_code == 302, response.text

    def enrol_second_factor(self):
        page = self.get("/admin/", follow_redirects=True)
        assert page.url.path == SETUP_PATH
        fields = {"code": generate_code(parse_key(page.text))}
        headers = {"X-CSRFToken": self.cookies["csrftoken"]}
        assert self.post(SETUP_PATH, data=fields, headers=headers).status_code == 302

    def get_json(self, path):
        return self.get(f"/api/v1/{path}").raise_for_status().json()

    def post_json(self, path, **body):
        headers = {"X-CSRFToken": self.cookies["csrftoken"]}
        return self.post(f"/api/v1/{path}", json=body, headers=headers)
