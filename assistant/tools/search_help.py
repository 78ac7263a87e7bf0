from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

from assistant.tools.base import ReadTool, ToolContext, ToolResult
from assistant.turns.outcomes import MAX_IDS, Outcome


class Question(BaseModel):
    model_config = ConfigDict(strict=True, extra="forbid")

    query: str = Field(
        default="", max_length=2000, description="The question. Leave out to use the message."
    )
    article: int | None = Field(
        default=None, ge=1, lt=2**31, description="For a follow-up: the id of the last article."
    )
    topic: Literal["return", "refund"] | None = Field(
        default=None, description="What the conversation was about before the question."
    )


def run_tool(question: Question, context: ToolContext) -> ToolResult:
    # Every process imports the registry, but only agent workers should load numpy and the encoder.
    from assistant.help.search import search_articles

    query = question.query.strip() or context.text
    hit = search_articles(query, context.language, question.article, question.topic)
    if hit is None or hit.passage is None:
        article_id = hit.article if hit else 0
        return ToolResult(outcomes=[Outcome(code="no_help", tool=TOOL.name, article=article_id)])
    hits = [hit, hit.second] if hit.second else [hit]
    outcomes = [
        Outcome(
            code="help",
            tool=TOOL.name,
            article=item.article,
            passage=item.passage or 0,
            passages=list(item.passages[:MAX_IDS]),
        )
        for item in hits
    ]
    return ToolResult(outcomes=outcomes, rows=[{"article": item.title} for item in hits])


TOOL = ReadTool(
    name="search_help",
    does="Answers from the shop's help articles.",
    use_when="Use it for general questions about the shop and its rules.",
    not_when="Not for the state of an order: use get_my_orders.",
    example="How much does delivery cost?",
    arguments=Question,
    run=run_tool,
)
