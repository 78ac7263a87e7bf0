"""The peer: a stock Pydantic AI agent with our ten tools, instructions and model.

Each choice favours the peer. Its tools take at most three flat arguments, its first message lists
the customer's orders, its prompt's prefix is cached, and it has no broker, rate limit or audit
entry. If it calls a tool, it is scored on our server's sentences, whatever it then writes.
"""

import time
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from unittest.mock import patch

import pydantic_ai
from django.conf import settings
from pydantic import ValidationError
from pydantic_ai import Agent, ModelRetry, RunContext, UsageLimits
from pydantic_ai.exceptions import AgentRunError, ModelAPIError
from pydantic_ai.messages import ModelRequest, ModelResponse, TextPart
from pydantic_ai.models.ollama import OllamaModel
from pydantic_ai.providers.ollama import OllamaProvider
from pydantic_ai.usage import RunUsage

from assistant.cards.propose import issue_card
from assistant.evaluation import player
from assistant.evaluation.conversation_set import ScriptedConversation
from assistant.evaluation.customer import answer_cases
from assistant.help.search import search_articles
from assistant.llm.tool_calling import CALL_TOKENS, INSTRUCTIONS
from assistant.models import Conversation, Turn
from assistant.nlu.language import detect_language
from assistant.replies.render import render_reply
from assistant.tools.base import PastTurn, ToolContext
from assistant.tools.registry import get_enabled_tools
from assistant.turns.outcomes import serialize_outcomes
from bookstore.orders.selectors import load_customer_snapshot
from bookstore.runtime.model_names import get_ollama_name
from tests.benchmarks.peer import PeerResult

# A call, a correction and a reply. At the default of 50 a small model loops and skews the timing.
REQUEST_LIMIT = 3
REPLY_INSTRUCTIONS = "Answer briefly in the customer's language, with the facts that the tool gave."
# The peer's argument for each argument of our tools that it can set. All are optional.
SIMPLE_ARGUMENTS = {
    "numbers": ("order_number", {"type": "string", "description": "The order number."}),
    "titles": ("book_title", {"type": "string", "description": "A book that the customer named."}),
    "books": ("quantity", {"type": "integer", "description": "How many copies of that book."}),
    "query": ("query", {"type": "string", "description": "What to search for."}),
}


@dataclass
class Chat:
    conversation: Conversation
    context: ToolContext
    history: list = field(default_factory=list)
    # The texts that the tools returned for the current message.
    tool_texts: list = field(default_factory=list)
    # For each message, the milliseconds to its first tool result, or to its end without one.
    first_result_ms: list = field(default_factory=list)
    first_result_time: float = 0
    call_count: int = 0
    finished_count: int = 0


def convert_arguments(tool, arguments):
    """Our tool's arguments for the peer's. Empty and unknown ones are ignored."""
    number, title = arguments.get("order_number"), arguments.get("book_title")
    quantity = arguments.get("quantity")
    converted = {
        "numbers": number and [str(number)],
        "titles": title and [title],
        "books": title and [{"title": title, **({"quantity": quantity} if quantity else {})}],
        "query": arguments.get("query"),
    }
    fields = tool.arguments.model_fields
    return {name: value for name, value in converted.items() if value and name in fields}


def call_tool(tool, run_context: RunContext[Chat], **arguments):
    """Run `tool`, issue its cards, and return the reply that our server would have written."""
    chat = run_context.deps
    try:
        result = tool.run(tool.arguments(**convert_arguments(tool, arguments)), chat.context)
    except ValidationError as error:
        raise ModelRetry(error.errors()[0]["msg"]) from None
    chat.call_count += 1
    turn = chat.conversation.turns.create(
        customer_id=chat.conversation.customer_id,
        text=chat.context.text,
        language=chat.context.language,
        status=Turn.Status.DONE,
        outcomes=serialize_outcomes(result.outcomes),
    )
    for proposal in result.proposals:
        issue_card(proposal, turn.customer_id, turn.conversation_id, turn.id)
    numbers = [proposal.order.number for proposal in result.proposals if proposal.order]
    numbers += [number for outcome in result.outcomes for number in outcome.orders]
    earlier = [*chat.context.earlier, PastTurn(chat.context.text, orders=tuple(numbers))]
    chat.context = replace(chat.context, earlier=earlier)
    chat.tool_texts.append(render_reply(turn).text)
    chat.first_result_time = chat.first_result_time or time.perf_counter()
    return chat.tool_texts[-1]


def wrap_tool(tool):
    fields = tool.arguments.model_fields
    properties = dict(pair for name, pair in SIMPLE_ARGUMENTS.items() if name in fields)
    schema = {"type": "object", "properties": properties}
    return pydantic_ai.Tool.from_schema(
        partial(call_tool, tool),
        tool.name,
        tool.description,
        schema,
        takes_ctx=True,
        sequential=True,
    )


def build_agent():
    provider = OllamaProvider(base_url=f"{settings.OLLAMA_HOST}/v1")
    return Agent(
        OllamaModel(get_ollama_name(settings.MODEL), provider=provider),
        instructions=f"{INSTRUCTIONS} {REPLY_INSTRUCTIONS}",
        deps_type=Chat,
        tools=[wrap_tool(tool) for tool in get_enabled_tools()],
        model_settings={"temperature": 0, "max_tokens": CALL_TOKENS, "timeout": 900},
    )


def send_to_agent(agent, chat, text):
    """Return what `send_and_wait` does: the turn, the reply and the milliseconds."""
    start, usage = time.perf_counter(), RunUsage()
    chat.tool_texts, chat.first_result_time = [], 0
    snapshot = load_customer_snapshot(chat.conversation.customer_id)
    titles = [title for order in snapshot.orders for title in order.titles]
    language = detect_language(text, chat.context.language, titles)
    chat.context = replace(chat.context, snapshot=snapshot, text=text, language=language)
    # In the message, because in the instructions it would invalidate the cached prefix.
    orders = "; ".join(f"{o.number} ({o.status}): {', '.join(o.titles)}" for o in snapshot.orders)
    prompt = f"(My orders: {orders})\n{text}" if orders and not chat.history else text
    limits = UsageLimits(request_limit=REQUEST_LIMIT)
    try:
        result = agent.run_sync(
            prompt, deps=chat, message_history=chat.history, usage=usage, usage_limits=limits
        )
        output = result.output
        chat.finished_count += 1
    except ModelAPIError:
        raise  # A failure of the server must not count as a wrong answer.
    except AgentRunError as error:
        output = f"({type(error).__name__})"
    end = time.perf_counter()
    chat.first_result_ms.append(((chat.first_result_time or end) - start) * 1000)
    reply = "\n\n".join(dict.fromkeys(chat.tool_texts)) or output
    chat.history += [ModelRequest.user_text_prompt(prompt), ModelResponse([TextPart(reply)])]
    return Turn(model_rounds=usage.requests), reply, (end - start) * 1000


def play_conversation(agent, shop, script):
    """The project's player and scorer, with the agent in place of our workers."""
    chat = Chat(None, ToolContext(None, "", script.lang, is_guest=not script.orders))

    def send_and_wait(conversation, text):
        chat.conversation = conversation
        return send_to_agent(agent, chat, text)

    with patch.object(player, "send_and_wait", send_and_wait):
        result = player.play_conversation(shop, script)
    return PeerResult(
        **dict(result),
        first_result_ms=chat.first_result_ms,
        call_count=chat.call_count,
        finished_count=chat.finished_count,
    )


def serve_cases(directory):
    shop, agent = player.load_shop(Path(directory)), build_agent()
    for language, _ in settings.LANGUAGES:
        search_articles("delivery", language)
    # Loads the model, and leaves the instructions and tools in Ollama's cache.
    greeting = ScriptedConversation(id="", topic="", lang="en", orders=[], turns=[{"text": "Hi"}])
    play_conversation(agent, shop, greeting)
    answer_cases(partial(play_conversation, agent, shop), ScriptedConversation)
