"""The Ollama provider."""

import math
from functools import cache

import httpx
import ollama
from django.conf import settings

from assistant.dialogue.steps import ModelUnavailable, ToolCall, Usage
from assistant.llm.provider import MALFORMED_CALL, ChatRequest, ChatResponse, ModelState
from bookstore.runtime.model_names import get_ollama_name

# One size for each mode, because a change reloads the model. Ollama silently drops the oldest
# messages of a longer prompt, so each mode bounds what it appends to its prefix.
CONTEXT_TOKENS = {"schema": 4096, "native": 8192}
# Ollama runs at low priority, so on a busy machine its status request can be slow.
STATE_TIMEOUT = 8
REQUEST_ERRORS = (ConnectionError, httpx.HTTPError, ollama.ResponseError, ValueError, TypeError)

# Loading the certificates takes longer than a status request.
_get_ssl_context = cache(httpx.create_ssl_context)


def complete_chat(request: ChatRequest) -> ChatResponse:
    options = {
        "temperature": 0,
        # The default penalty would bias the model against the answers of the last examples.
        "repeat_penalty": 1,
        "num_ctx": CONTEXT_TOKENS[settings.MODEL_MODE],
        "num_predict": request.max_tokens,
    }
    if settings.MODEL_THREADS:
        options["num_thread"] = settings.MODEL_THREADS
    functions = [
        {
            "name": t.name,
            "description": t.description,
            "parameters": t.arguments.model_json_schema(),
        }
        for t in request.tools
    ]
    try:
        with _create_client(request.timeout) as client:
            response = client.chat(
                get_ollama_name(settings.MODEL),
                [*request.prefix, *request.suffix],
                tools=[{"function": function} for function in functions],
                format=request.schema,
                options=options,
                logprobs=True,
                think=False,
                keep_alive=-1,
            )
    except ollama.ResponseError as error:
        if request.tools and "pars" in str(error.error):
            return ChatResponse(tool_calls=[MALFORMED_CALL])
        raise ModelUnavailable(f"Ollama returned status {error.status_code}.") from error
    except REQUEST_ERRORS as error:
        raise ModelUnavailable(type(error).__name__) from error
    if not response.done:
        raise ModelUnavailable("Ollama's response is incomplete.")
    calls = [call.function for call in response.message.tool_calls or ()]
    logprobs = [token.logprob for token in response.logprobs or ()]
    return ChatResponse(
        response.message.content or "",
        [ToolCall(call.name, dict(call.arguments)) for call in calls],
        # The prompt's count includes cached tokens.
        Usage(response.prompt_eval_count or 0, response.eval_count or 0),
        math.exp(sum(logprobs)) if logprobs else None,
    )


def get_model_state() -> ModelState:
    """Return "loading" whenever Ollama responds but does not have the model in memory."""
    try:
        with _create_client(STATE_TIMEOUT) as client:
            loaded = {(model.model or "").lower() for model in client.ps().models}
    except REQUEST_ERRORS:
        return "down"
    name = get_ollama_name(settings.MODEL).lower()
    return "ready" if loaded & {name, f"{name}:latest"} else "loading"


def check_model() -> None:
    try:
        with _create_client(STATE_TIMEOUT) as client:
            client.show(get_ollama_name(settings.MODEL))
    except REQUEST_ERRORS as error:
        if isinstance(error, ollama.ResponseError) and error.status_code == httpx.codes.NOT_FOUND:
            raise ModelUnavailable(f"Ollama does not have the model {settings.MODEL}.") from error
        raise ModelUnavailable("Ollama does not respond at OLLAMA_HOST.") from error


def _create_client(timeout: float) -> ollama.Client:
    """One connection for each request, because closing it cancels a generation that timed out."""
    return ollama.Client(settings.OLLAMA_HOST, timeout=timeout, verify=_get_ssl_context())
