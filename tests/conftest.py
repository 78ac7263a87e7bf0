"""Every test runs on real PostgreSQL and Valkey, under the real roles, and commits for real."""

import os
from contextlib import ExitStack

import django
import pytest
from django.utils import translation

from bookstore.runtime.stack import run_temporary_stack

pytest_plugins = ["tests.support.database", "tests.support.fixtures", "tests.support.agent"]

# A nested pytest run must not inherit this session's services.
INITIAL_ENVIRONMENT = dict(os.environ)

# Settings are read once, so the services must start before `django.setup()`.
_cleanup = ExitStack()
# As in the demo, staff need not enrol a second factor. test_two_factor.py covers the enforcement.
STACK = _cleanup.enter_context(run_temporary_stack({"BOOKSTORE_DEMO": "true"}))
for name in [name for name in os.environ if name.startswith("BOOKSTORE_")]:
    if name != "BOOKSTORE_MODEL":
        del os.environ[name]
os.environ.update(STACK.build_environment("web"))
os.environ.update(
    DJANGO_SETTINGS_MODULE="bookstore.project.settings",
    BOOKSTORE_PROCESS="",
    BOOKSTORE_READER_URL=STACK.get_database_url("assistant_reader"),
    # Playwright runs an event loop in the test's thread.
    DJANGO_ALLOW_ASYNC_UNSAFE="1",
)
django.setup()


def pytest_configure(config):
    config.stack = STACK
    config.initial_environment = INITIAL_ENVIRONMENT
    config.add_cleanup(_cleanup.close)


@pytest.fixture(autouse=True)
def reset_language():
    """A request leaves its language active in the test's thread."""
    yield
    translation.deactivate()
