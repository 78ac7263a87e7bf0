"""Parses the environment, and defines the values that several settings modules use."""

from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import environ
from django.core.exceptions import ImproperlyConfigured

from bookstore.runtime.shared_variables import SharedVariables

BOOLEANS = dict.fromkeys(["true", "yes", "on", "1"], True)
BOOLEANS |= dict.fromkeys(["false", "no", "off", "0"], False)
EXPECTED = {bool: "true or false", int: "a whole number, such as 1500", float: "a number"}


class StrictEnv(environ.Env):  # type: ignore[misc]
    """The base class reads "ture" as false, and a secret that begins with $ as a reference."""

    def get_value(
        self,
        var: str,
        cast: Any = None,
        default: Any = environ.Env.NOTSET,
        parse_default: bool = False,
    ) -> Any:
        if not (text := self.ENVIRON.get(var)):
            if default is self.NOTSET:
                raise ImproperlyConfigured(f"{var} must be set.")
            return self.parse_value(default, cast) if parse_default else default
        try:
            return BOOLEANS[text.strip().lower()] if cast is bool else self.parse_value(text, cast)
        except KeyError, ValueError, ArithmeticError:
            raise ImproperlyConfigured(f"{var} must be {EXPECTED.get(cast, 'valid')}.") from None


env = StrictEnv()
shared = SharedVariables._make(
    env.get_value(name, type(default), default)
    for name, default in SharedVariables._field_defaults.items()
)

HOME = Path(shared.BOOKSTORE_HOME).expanduser()
SITE_URL = shared.BOOKSTORE_URL.rstrip("/")
SITE = urlsplit(SITE_URL)
if SITE.scheme not in ("http", "https") or not SITE.hostname or SITE.path:
    raise ImproperlyConfigured(
        "BOOKSTORE_URL must be an address without a path, such as https://help.example.com."
    )
