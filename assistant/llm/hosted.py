"""The OpenAI, Anthropic and Gemini providers. It needs an extra, so it is imported on demand."""

import asyncio
import json
import logging
import math
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, cast

from django.conf import settings
from django.core.cache import cache
from pydantic_ai import messages
from pydantic_ai.direct import model_request
from pydantic_ai.exceptions import ContentFilterError, ModelHTTPError
from pydantic_ai.models import Model, ModelRequestParameters
from pydantic_ai.settings import ModelSettings
from pydantic_ai.tools import ToolDefinition
from redis import RedisError

from assistant.dialogue.steps import ModelUnavailable, ToolCall, Usage
from assistant.llm.provider import MALFORMED_CALL, ChatRequest, ChatResponse, ModelState
from bookstore.runtime.hosted_models import load_api_key
from bookstore.runtime.model_names import HOSTED_PROVIDERS

logger = logging.getLogger(__name__)

# A circuit breaker: after a failure the model is down for this long, and is then warmed up again.
FAILURE_KEY, COOLDOWN_SECONDS = "hosted-model-failure", 30
# Added to `max_tokens` for a model whose reasoning cannot be disabled.
REASONING_TOKENS = 1024
# The smallest `max_tokens` that every provider accepts.
MIN_OUTPUT_TOKENS = 16
CHECK_TIMEOUT = 30
CODE_FENCE = re.compile(r"^```\w*|```$")


def complete_chat(request: ChatRequest) -> ChatResponse:
    try:
        return _send_request(request)
    except ModelUnavailable as error:
        logger.error("The hosted model failed: %s", error)
        with suppress(RedisError):
            cache.set(FAILURE_KEY, True, COOLDOWN_SECONDS)
        raise


def get_model_state() -> ModelState:
    """This is polled, so it sends no request."""
    with suppress(RedisError):
        if cache.get(FAILURE_KEY):
            return "down"
    return "ready"


def check_model() -> None:
    _send_request(ChatRequest([], [{"role": "user", "content": "Hello"}], (), CHECK_TIMEOUT, 1))


def _send_request(request: ChatRequest) -> ChatResponse:
    (api_key,) = load_api_key(settings.MODEL, os.environ).values()
    try:
        response = asyncio.run(_request_response(request, api_key))
    except ContentFilterError:
        # It concerns this request only, so the model is not down.
        return ChatResponse(tool_calls=[MALFORMED_CALL])
    except Exception as error:
        # Each SDK has its own errors, and their messages may quote the key or the prompt.
        reason = f"status {error.status_code}" if isinstance(error, ModelHTTPError) else None
        raise ModelUnavailable(
            f"The request to {settings.MODEL} failed: {reason or type(error).__name__}."
        ) from None
    text = response.text or ""
    logprobs = (response.provider_details or {}).get("logprobs")
    return ChatResponse(
        _normalize_json(text) if request.schema and request.tool_choice == "free" else text,
        [_parse_tool_call(part) for part in response.tool_calls],
        # The input count includes cached tokens.
        Usage(response.usage.input_tokens, response.usage.output_tokens),
        math.exp(sum(token["logprob"] for token in logprobs)) if logprobs else None,
    )


async def _request_response(request: ChatRequest, api_key: str) -> messages.ModelResponse:
    tools = [
        ToolDefinition(
            name=tool.name,
            description=tool.description,
            parameters_json_schema=tool.arguments.model_json_schema(),
        )
        for tool in request.tools
    ]
    async with _create_model(api_key) as model:
        return await model_request(
            model,
            list(_convert_messages(request)),
            model_settings=_build_settings(request, model),
            model_request_parameters=ModelRequestParameters(function_tools=tools),
            instrument=False,
        )


def _create_model(api_key: str) -> Model:
    """Each extra installs only its own SDK, so the imports are local."""
    name = settings.MODEL.partition(":")[2]
    url = settings.MODEL_BASE_URL or HOSTED_PROVIDERS[settings.MODEL_PROVIDER].base_url
    match settings.MODEL_PROVIDER:
        case "openai":
            from pydantic_ai.models.openai import OpenAIChatModel
            from pydantic_ai.profiles.openai import OpenAIModelProfile
            from pydantic_ai.providers.openai import OpenAIProvider

            # Compatible servers ignore `max_completion_tokens`, and would generate without limit.
            # OpenAI's reasoning models reject `max_tokens`, behind a gateway too.
            is_reasoning = (OpenAIProvider.model_profile(name) or {}).get("supports_thinking")
            is_openai = bool(is_reasoning) or not settings.MODEL_BASE_URL
            profile = OpenAIModelProfile(openai_chat_supports_max_completion_tokens=is_openai)
            provider = OpenAIProvider(base_url=url, api_key=api_key)
            return OpenAIChatModel(name, provider=provider, profile=profile)
        case "anthropic":
            from pydantic_ai.models.anthropic import AnthropicModel
            from pydantic_ai.providers.anthropic import AnthropicProvider

            return AnthropicModel(name, provider=AnthropicProvider(base_url=url, api_key=api_key))
        case "google":
            from pydantic_ai.models.google import GoogleModel
            from pydantic_ai.providers.google import GoogleProvider

            return GoogleModel(name, provider=GoogleProvider(base_url=url, api_key=api_key))
    raise LookupError(f"{settings.MODEL_PROVIDER!r} is not a hosted provider.")


def _build_settings(request: ChatRequest, model: Model) -> ModelSettings:
    reasoning_tokens = REASONING_TOKENS if model.profile.get("thinking_always_enabled") else 0
    options: dict[str, Any] = {
        "thinking": False,
        "max_tokens": max(request.max_tokens, MIN_OUTPUT_TOKENS) + reasoning_tokens,
        # Only a local model needs the warm-up's long timeout.
        "request_timeout": min(request.timeout, settings.MODEL_REQUEST_SECONDS),
        "max_retries": 1,
        # Only the prefix is ever read from the cache.
        "cache": {"messages": False},
        # Anthropic has no log-probabilities, and many Gemini models reject a request for them.
        "openai_logprobs": True,
        # With 0, Ollama omits a field that the SDK requires.
        "openai_top_logprobs": 1,
    }
    # Anthropic's API rejects a temperature.
    if settings.MODEL_PROVIDER != "anthropic":
        options["temperature"] = 0
    if request.tool_choice != "free":
        is_required = request.tool_choice == "required"
        options["tool_choice"] = "required" if is_required else [request.tool_choice]
    return cast(ModelSettings, options)


def _convert_messages(request: ChatRequest) -> Iterator[messages.ModelMessage]:
    call = None
    for index, message in enumerate([*request.prefix, *request.suffix]):
        content: str = message.get("content", "")
        if message["role"] == "system":
            yield messages.ModelRequest([messages.SystemPromptPart(content)])
        elif message["role"] == "user":
            parts: list[messages.UserContent] = [content]
            # A cache point must be in a user message, so it precedes the last example's answer.
            if index == len(request.prefix) - 2:
                parts.append(messages.CachePoint())
            yield messages.ModelRequest([messages.UserPromptPart(parts)])
        elif message["role"] == "tool":
            assert call
            result = messages.ToolReturnPart(call.tool_name, content, call.tool_call_id)
            yield messages.ModelRequest([result])
        elif "tool_calls" in message:
            function = message["tool_calls"][0]["function"]
            # The providers reject a name with other characters, or an empty one.
            name = re.sub(r"[^\w-]", "", function["name"], flags=re.ASCII)[:64] or "unknown_tool"
            call = messages.ToolCallPart(name, function["arguments"], f"call_{index}")
            yield messages.ModelResponse([call])
        else:
            yield messages.ModelResponse([messages.TextPart(content)])
    # The schema differs for each request. As a response format it would precede the prefix, and
    # invalidate the provider's cache. The callers validate the response.
    if request.schema and request.tool_choice == "free":
        instruction = f"Answer only with JSON that matches: {json.dumps(request.schema)}"
        yield messages.ModelRequest([messages.UserPromptPart(instruction)])


def _normalize_json(text: str) -> str:
    """Remove a Markdown code fence, and quote a bare label."""
    text = CODE_FENCE.sub("", text.strip()).strip()
    return text if text.startswith(('"', "{")) else json.dumps(text)


def _parse_tool_call(part: messages.ToolCallPart) -> ToolCall:
    try:
        arguments = json.loads(part.args_as_json_str())
    except ValueError:
        return MALFORMED_CALL
    return ToolCall(part.tool_name, arguments)
