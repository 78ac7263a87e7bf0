"""The error format, parser and pagination that all JSON endpoints share.

The settings name these classes, so this module must not import `rest_framework.views`.
"""

from collections.abc import Iterator, Mapping
from io import BytesIO
from typing import IO, Any

from django.core.exceptions import PermissionDenied, RequestDataTooBig
from django.http import Http404
from django.utils.translation import gettext_lazy as _
from rest_framework import exceptions, pagination, parsers, serializers
from rest_framework.response import Response

from bookstore.core.errors import Refusal, RefusalCode

MAX_JSON_BYTES = 5 * 2**19
# Messages and field names can quote the input, so a response's errors are bounded.
MAX_ERROR_COUNT, MAX_ERROR_LENGTH = 20, 300

BAD_INPUT = {
    RefusalCode.PROBLEM_REQUIRED,
    *(RefusalCode.EMPTY_MESSAGE, RefusalCode.MESSAGE_TOO_LONG, RefusalCode.BAD_CHARACTERS),
    *(RefusalCode.INVALID_FORM, RefusalCode.BAD_BOOKS, RefusalCode.BAD_CANCELLED_BOOKS),
}


class ErrorSerializer(serializers.Serializer[Any]):
    code = serializers.CharField(help_text="Stable, for programs.")
    detail = serializers.CharField(help_text="For people, in the request's language.")
    errors = serializers.DictField(required=False, help_text="Messages by field.")  # type: ignore[assignment]


class RequestTooLarge(exceptions.APIException):
    status_code = 413
    default_code = "too_large"
    default_detail = _("The request is too large.")


class BoundedListField(serializers.ListField):
    """Requires `max_length`, and stops validating after MAX_ERROR_COUNT invalid items."""

    def __init__(self, *, max_length: int, **options: Any) -> None:
        super().__init__(max_length=max_length, **options)

    def run_child_validation(self, data: Any) -> list[Any]:
        values, errors = [], {}
        for index, item in enumerate(data):
            try:
                values.append(self.child.run_validation(item))
            except exceptions.ValidationError as error:
                errors[index] = error.detail
                if len(errors) == MAX_ERROR_COUNT:
                    break
        if errors:
            raise exceptions.ValidationError(errors)
        return values


class BoundedDictField(serializers.DictField):
    MAX_KEY_COUNT = 20
    default_error_messages = {
        "max_length": serializers.ListField.default_error_messages["max_length"]
    }

    def run_child_validation(self, data: Any) -> Any:
        if len(data) > self.MAX_KEY_COUNT:
            self.fail("max_length", max_length=self.MAX_KEY_COUNT)
        return super().run_child_validation(data)


def truncate_message(message: object) -> str:
    # Quoted input may contain a lone surrogate, which UTF-8 cannot encode.
    text = str(message).encode(errors="replace").decode()
    return text if len(text) <= MAX_ERROR_LENGTH else f"{text[: MAX_ERROR_LENGTH - 1]}…"


def _truncate_errors(errors: Any, budget: Iterator[int] | None = None) -> Any:
    """Keep the structure of `errors`, and its first MAX_ERROR_COUNT messages."""
    budget = budget or iter(range(MAX_ERROR_COUNT))
    if isinstance(errors, Mapping):
        fields = {truncate_message(key): _truncate_errors(errors[key], budget) for key in errors}
        return {key: value for key, value in fields.items() if value}
    if isinstance(errors, list):
        return [value for item in errors if (value := _truncate_errors(item, budget))]
    return None if next(budget, None) is None else truncate_message(errors)


def handle_exception(error: Exception, context: Mapping[str, Any]) -> Response | None:
    """Return `{code, detail}`. Django logs an unexpected exception and reveals no detail."""
    if isinstance(error, Refusal):
        return _build_refusal_response(error)
    if isinstance(error, Http404):
        error = exceptions.NotFound()
    elif isinstance(error, PermissionDenied):
        error = exceptions.PermissionDenied()
    elif isinstance(error, RequestDataTooBig):
        error = RequestTooLarge()
    if not isinstance(error, exceptions.APIException):
        return None

    body: dict[str, Any]
    if isinstance(error, exceptions.ValidationError):
        errors = _truncate_errors(serializers.as_serializer_error(error))
        body = {"code": "invalid", "detail": error.default_detail, "errors": errors}
    else:
        body = {"code": error.get_codes(), "detail": truncate_message(error.detail)}
    response = Response(body, error.status_code)
    if challenge := getattr(error, "auth_header", None):
        response["WWW-Authenticate"] = challenge
    if wait := getattr(error, "wait", None):
        response["Retry-After"] = str(wait)
    return response


def get_http_status(refusal: Refusal) -> int:
    if refusal.code.endswith("_not_found"):
        return 404
    if refusal.code == RefusalCode.RATE_LIMITED:
        return 429
    return 400 if refusal.code in BAD_INPUT else 409


def _build_refusal_response(refusal: Refusal) -> Response:
    body: dict[str, object] = {"code": refusal.code, "detail": refusal.message}
    if "errors" in refusal.details:
        body["errors"] = _truncate_errors(refusal.details["errors"])
    response = Response(body, get_http_status(refusal))
    if refusal.code == RefusalCode.RATE_LIMITED:
        response["Retry-After"] = str(refusal.details["seconds"])
    return response


class JsonParser(parsers.JSONParser):
    def parse(self, stream: IO[Any], *args: Any, **kwargs: Any) -> Any:
        body = stream.read(MAX_JSON_BYTES + 1)
        if len(body) > MAX_JSON_BYTES:
            raise RequestTooLarge
        try:
            return super().parse(BytesIO(body), *args, **kwargs)
        except RecursionError:
            raise exceptions.ParseError(_("The JSON is nested too deeply.")) from None


class Pagination(pagination.PageNumberPagination):
    page_size = 100
