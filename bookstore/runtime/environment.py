"""Builds each process's environment from allow-lists. Other variables reach no process."""

import os
from collections.abc import Mapping
from fnmatch import fnmatchcase
from urllib.parse import urlsplit

from bookstore.runtime import roles
from bookstore.runtime.data_directory import KEYS, DataDirectory
from bookstore.runtime.errors import StackError
from bookstore.runtime.hosted_models import load_api_key
from bookstore.runtime.processes import PROCESSES, PROJECT_ROOT
from bookstore.runtime.shared_variables import SharedVariables

SYSTEM = (
    *("PATH", "HOME", "USER", "TMPDIR", "TZ", "LANG", "LC_*", "XDG_CACHE_HOME", "LD_LIBRARY_PATH"),
    *("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY"),
    *("http_proxy", "https_proxy", "all_proxy", "no_proxy"),
    *("SSL_CERT_FILE", "SSL_CERT_DIR", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"),
    *("HF_HOME", "HF_ENDPOINT", "HF_HUB_*", "BOOKSTORE_CACHE", "OPENBLAS_*"),
)

SHARED = SharedVariables._fields
PRIVILEGED = (*KEYS, "EMAIL_URL", "FORWARDED_ALLOW_IPS", "BOOKSTORE_*")
# What a running stack publishes for other commands.
PUBLISHED = ("DATABASE_URL", *SHARED, *PRIVILEGED)
DATABASE_URLS = ("BOOKSTORE_DATABASE_URL", "BOOKSTORE_READER_URL")
# The only processes that get each shop credential. Shopify signs its requests to the web with the
# client secret.
PROCESSES_BY_CREDENTIAL = {
    "BOOKSTORE_SHOPIFY_CLIENT_ID": ("shop", "command"),
    "BOOKSTORE_SHOPIFY_CLIENT_SECRET": ("shop", "command", "web"),
    "BOOKSTORE_WOOCOMMERCE_KEY": ("shop", "command"),
    "BOOKSTORE_WOOCOMMERCE_SECRET": ("shop", "command"),
}

# The router's matrices are small, and one thread per core only causes contention.
SINGLE_THREADED = {
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "MKL_NUM_THREADS": "1",
    "TOKENIZERS_PARALLELISM": "false",
}
# By default glibc keeps the freed buffers of a model's loading, and a heap for every few threads.
ALLOCATOR_LIMITS = {
    "MALLOC_MMAP_THRESHOLD_": str(2**20),
    "MALLOC_TRIM_THRESHOLD_": str(2**22),
    "MALLOC_ARENA_MAX": "2",
}


def filter_variables(variables: Mapping[str, str], *patterns: str) -> dict[str, str]:
    return {
        name: value
        for name, value in variables.items()
        if value and any(fnmatchcase(name, pattern) for pattern in patterns)
    }


def load_configuration(data_dir: DataDirectory) -> dict[str, str]:
    """Return `os.environ`, on top of the running stack's variables if there is one."""
    explicit = filter_variables(os.environ, "*")
    if "BOOKSTORE_DATABASE_URL" in explicit:
        explicit.pop("DATABASE_URL", None)
        return explicit
    variables = data_dir.read_published_variables() | explicit
    if "DATABASE_URL" not in variables:
        raise StackError(
            f"No stack is running in {data_dir.path}: start one with `bookstore up`, "
            "or name your own services as .env.example shows."
        )
    return variables


def build_environment(
    name: str, variables: Mapping[str, str], data_dir: DataDirectory
) -> dict[str, str]:
    """Return the complete environment of the process `name`.

    With DATABASE_URL, the database URLs and any missing keys come from the data directory's
    secrets. Without it, `variables` must contain them all.
    """
    process = PROCESSES[name]
    environment = filter_variables(variables, *SYSTEM, *SHARED)
    if process.is_agent:
        environment |= SINGLE_THREADED | filter_variables(variables, *DATABASE_URLS)
    else:
        environment |= filter_variables(variables, *PRIVILEGED)
        environment.pop("BOOKSTORE_READER_URL", None)
    for credential, recipients in PROCESSES_BY_CREDENTIAL.items():
        if name not in recipients:
            environment.pop(credential, None)
    if name == "agent-model":
        environment |= load_api_key(variables.get("BOOKSTORE_MODEL", ""), variables)

    if admin_url := variables.get("DATABASE_URL"):
        roles_by_variable = {"BOOKSTORE_DATABASE_URL": process.role}
        if process.is_agent:
            roles_by_variable["BOOKSTORE_READER_URL"] = roles.READER
        else:
            environment = {key: data_dir.secrets[key] for key in KEYS} | environment
        for variable, role in roles_by_variable.items():
            environment[variable] = roles.build_login_url(admin_url, role, data_dir.secrets[role])

    # Traffic between our own processes must bypass any download proxy.
    proxy_exclusions = environment.get("no_proxy") or environment.get("NO_PROXY")
    no_proxy = ",".join(filter(None, [proxy_exclusions, "127.0.0.1", "localhost"]))
    return environment | {
        **ALLOCATOR_LIMITS,
        "BOOKSTORE_PROCESS": name,
        "BOOKSTORE_HOME": str(data_dir.path),
        "DJANGO_SETTINGS_MODULE": "bookstore.project.settings",
        "PYTHONPATH": str(PROJECT_ROOT),
        "PYTHONUNBUFFERED": "1",
        "NO_PROXY": no_proxy,
        "no_proxy": no_proxy,
    }


def require_complete(name: str, environment: Mapping[str, str]) -> None:
    """Raise if a standalone process lacks a variable, or has another role's database URL."""
    process = PROCESSES[name]
    required = ("REDIS_URL", *(DATABASE_URLS if process.is_agent else KEYS))
    if missing := [variable for variable in required if variable not in environment]:
        raise StackError(f"{name} needs {' and '.join(missing)}: see `bookstore set_up_roles`.")
    for variable, role in zip(DATABASE_URLS, (process.role, roles.READER), strict=True):
        if variable in environment and urlsplit(environment[variable]).username != role:
            raise StackError(f"For {name}, {variable} must log in as {role}.")
