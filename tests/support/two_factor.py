"""Does what a member of staff does with an authenticator app."""

import re
from base64 import b32decode

from django_otp.oath import totp

SETUP_PATH = "/accounts/two-factor/setup/"


def parse_key(html):
    return b32decode(re.search(r'<code id="key">(.*?)</code>', html)[1].replace(" ", ""))


def generate_code(key, drift=0):
    """A code works once. `drift=1` gives that of the next time step, which is accepted too."""
    return f"{totp(key, drift=drift):06}"
