"""Validates a hosted model's configuration, without importing its libraries."""

from collections.abc import Mapping
from importlib.util import find_spec

from bookstore.runtime.errors import StackError
from bookstore.runtime.model_names import HOSTED_PROVIDERS, get_provider_name

API_KEY_VARIABLES = tuple(
    variable for provider in HOSTED_PROVIDERS.values() for variable in provider.key_variables
)


def load_api_key(model: str, variables: Mapping[str, str]) -> dict[str, str]:
    """Return the one item of `variables` that is the key for `model`, or none if it is local.

    Raises StackError if the key is missing, or the provider's extra is not installed.
    """
    name = get_provider_name(model)
    if not (provider := HOSTED_PROVIDERS.get(name)):
        return {}
    if not (_is_installed("pydantic_ai") and _is_installed(provider.sdk_module)):
        raise StackError(
            f"BOOKSTORE_MODEL={model} needs the extra `{name}`: "
            f"install bookstore-assistant[{name}]."
        )
    for variable in provider.key_variables:
        if api_key := variables.get(variable, "").strip():
            return {variable: api_key}
    raise StackError(f"BOOKSTORE_MODEL={model} needs {' or '.join(provider.key_variables)}.")


def _is_installed(module: str) -> bool:
    try:
        return find_spec(module) is not None
    except ModuleNotFoundError:
        # The parent package of `module` is missing.
        return False
