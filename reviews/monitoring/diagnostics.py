"""The checks of `bookstore doctor`. They contact each configured service, and change nothing."""

import smtplib
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import httpx
from django.conf import settings
from django.core.exceptions import ImproperlyConfigured
from django.core.mail import mailers
from django.db import Error, connection
from django.db.migrations.executor import MigrationExecutor

from assistant.dialogue.steps import ModelUnavailable
from assistant.help import encoder as help_encoder
from assistant.llm import check_model
from assistant.nlu import artifacts
from assistant.text import embeddings
from assistant.turns import health
from bookstore.integrations.connectors.status import find_credentials_error
from bookstore.runtime import valkey
from bookstore.runtime.data_directory import DataDirectory
from bookstore.runtime.environment import DATABASE_URLS, filter_variables, load_configuration
from bookstore.runtime.errors import StackError
from bookstore.runtime.programs import get_cache_directory
from reviews.monitoring import setup_checklist
from reviews.monitoring.heartbeat import has_heartbeat
from reviews.monitoring.setup_checklist import CheckResult, State

HTTP_TIMEOUT = 10
# A stack that has just started has sent no heartbeat yet.
HEARTBEAT_TIMEOUT = 15
# The stack sets or resolves these, so a difference from its values is not a pending change.
DERIVED_VARIABLES = {
    *("BOOKSTORE_HOME", "BOOKSTORE_PROCESS", "BOOKSTORE_AUDIT_KEY", "BOOKSTORE_MODEL"),
    *("BOOKSTORE_DEMO", *DATABASE_URLS),
}


@dataclass(frozen=True)
class Check:
    name: str
    run: Callable[[], CheckResult]
    # The names of earlier checks. This one is skipped if any of them failed or was skipped.
    requires: tuple[str, ...] = ()


def _build_result(is_ok: bool, ok_message: str, failure_message: str) -> CheckResult:
    return (
        CheckResult(State.OK, ok_message) if is_ok else CheckResult(State.FAILED, failure_message)
    )


def _wait_until(condition: Callable[[], bool]) -> bool:
    deadline = time.monotonic() + HEARTBEAT_TIMEOUT
    while not (is_met := condition()) and time.monotonic() < deadline:
        time.sleep(0.25)
    return is_met


def _describe_log(process: str) -> str:
    return f"see {DataDirectory.from_environment().path / 'logs' / process}.log"


def check_stack() -> CheckResult:
    data_directory = DataDirectory.from_environment()
    variables = filter_variables(load_configuration(data_directory), "BOOKSTORE_*", "EMAIL_URL")
    if running := data_directory.read_published_variables():
        changed_names = {name for name, value in variables.items() if running.get(name) != value}
        if names := sorted(changed_names - DERIVED_VARIABLES):
            return CheckResult(State.TODO, f"Restart `bookstore up` to apply {', '.join(names)}.")
    return CheckResult(State.OK, f"The settings are valid. The data is in {data_directory.path}.")


def check_database() -> CheckResult:
    try:
        executor = MigrationExecutor(connection)
    except Error as error:
        return CheckResult(State.FAILED, f"Check DATABASE_URL and the server: {error}")
    return _build_result(
        not executor.migration_plan(executor.loader.graph.leaf_nodes()),
        "PostgreSQL responds, and every migration is applied.",
        "Migrations are pending. Restart `bookstore up`, or run `bookstore migrate`.",
    )


def check_broker() -> CheckResult:
    return _build_result(
        valkey.is_ready(settings.REDIS_URL),
        "Valkey responds.",
        "Nothing responds at REDIS_URL. Check its address and password.",
    )


def check_web() -> CheckResult:
    """Request the public URL, so that DNS, the certificate and the proxy are checked too."""
    advice = "Check BOOKSTORE_URL, the proxy and the web process."
    try:
        # Unlike /healthz, this path is redirected if the proxy omits X-Forwarded-Proto.
        response = httpx.get(f"{settings.SITE_URL}/widget.js", timeout=HTTP_TIMEOUT)
    except httpx.HTTPError as error:
        return CheckResult(State.FAILED, f"{settings.SITE_URL} is unreachable ({error}). {advice}")
    if response.is_redirect:
        advice = "The proxy must send X-Forwarded-Proto, and BOOKSTORE_URL must be the final URL."
    return _build_result(
        response.is_success and "javascript" in response.headers.get("Content-Type", ""),
        f"{settings.SITE_URL} responds.",
        f"{response.url} is not this site's script (status {response.status_code}). {advice}",
    )


def check_agent_worker() -> CheckResult:
    return _build_result(
        _wait_until(health.is_worker_running),
        "It is running.",
        f"No heartbeat, so no message is answered. Start `agent`, or {_describe_log('agent')}.",
    )


def check_shop_worker() -> CheckResult:
    return _build_result(
        _wait_until(has_heartbeat),
        "It runs the scheduler's tasks.",
        f"No heartbeat, so nothing is sent. Start `shop` and `beat`, or {_describe_log('shop')}.",
    )


def check_encoder() -> CheckResult:
    return _build_result(
        embeddings.is_available(),
        f"{embeddings.REPOSITORY} is downloaded.",
        "It is not downloaded. `bookstore up` fetches it, and needs access to Hugging Face.",
    )


def check_help_encoder() -> CheckResult:
    if help_encoder.is_installed():
        return CheckResult(State.OK, f"{help_encoder.REPOSITORY} is installed.")
    message = "Help search matches only words until `agent` has downloaded it from Hugging Face."
    return CheckResult(State.TODO, message)


def check_router() -> CheckResult:
    models = artifacts.load_models(get_cache_directory() / "nlu")
    if models and models.classifier.semantic:
        return CheckResult(State.OK, "It is trained.")
    return CheckResult(State.TODO, "Its training has not finished. `bookstore up` trains it.")


def check_language_model() -> CheckResult:
    try:
        return CheckResult(State.OK, check_model())
    except ModelUnavailable as error:
        advice = "If it is not still downloading, check BOOKSTORE_MODEL and its key or host."
        return CheckResult(State.FAILED, f"{error} {advice}")


def check_model_worker() -> CheckResult:
    _wait_until(lambda: health.get_model_state() != "down")
    if (state := health.get_model_state()) == "loading":
        return CheckResult(State.FAILED, "The model is still loading. Try again in a minute.")
    return _build_result(
        state != "down",
        "It is ready." if state == "ready" else "It is not needed without a model.",
        f"It has no model. Start `agent-model`, or {_describe_log('agent-model')}.",
    )


def check_mail_server() -> CheckResult:
    mailer = mailers.default
    try:
        mailer.open()
        mailer.close()
    except smtplib.SMTPAuthenticationError:
        return CheckResult(State.FAILED, "It refused the user name or password in EMAIL_URL.")
    except OSError as error:
        return CheckResult(State.FAILED, f"Check EMAIL_URL's scheme, host and port: {error}")
    return CheckResult(State.OK, "It accepts a connection with EMAIL_URL.")


def check_shop_credentials() -> CheckResult:
    error = find_credentials_error()
    return _build_result(
        not error,
        f"{settings.CONNECTOR_URL} accepts them.",
        f"{error} Check BOOKSTORE_{settings.CONNECTOR.upper()}_*.",
    )


def list_checks() -> Iterator[Check]:
    yield Check("stack", check_stack)
    yield Check("database", check_database, ("stack",))
    yield Check("broker", check_broker, ("stack",))
    yield Check("web", check_web, ("stack",))
    yield Check("agent worker", check_agent_worker, ("broker",))
    yield Check("shop worker", check_shop_worker, ("broker",))
    yield Check("encoder", check_encoder)
    yield Check("help encoder", check_help_encoder)
    yield Check("router", check_router)
    # Only a running stack knows the address of its Ollama.
    yield Check(
        "model", check_language_model, ("stack",) if settings.MODEL_PROVIDER == "ollama" else ()
    )
    yield Check("model worker", check_model_worker, ("broker", "model"))
    if setup_checklist.has_mail_server():
        yield Check("mail server", check_mail_server)
    if settings.CONNECTOR:
        yield Check("shop credentials", check_shop_credentials)
    yield Check("staff", setup_checklist.check_staff, ("database",))
    yield Check(
        "mail",
        setup_checklist.check_mail,
        ("database",) if setup_checklist.has_mail_server() else (),
    )
    yield Check("shop", setup_checklist.check_shop, ("database",))
    yield Check("help", setup_checklist.check_help, ("database",))
    yield Check("widget", setup_checklist.check_widget)


def run_checks() -> Iterator[tuple[str, CheckResult]]:
    """Yield each check's name and result as soon as it has run."""
    # The failed check that blocks each name.
    causes: dict[str, str] = {}
    for check in list_checks():
        if cause := next((causes[name] for name in check.requires if name in causes), None):
            causes[check.name] = cause
            yield check.name, CheckResult(State.SKIPPED, f"Not checked, because {cause} failed.")
            continue
        try:
            result = check.run()
        except (StackError, ImproperlyConfigured) as error:
            result = CheckResult(State.FAILED, str(error))
        if result.state == State.FAILED:
            causes[check.name] = check.name
        yield check.name, result
