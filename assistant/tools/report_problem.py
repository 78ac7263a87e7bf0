from typing import Literal

from pydantic import Field

from assistant.selection.books import BookSelection
from assistant.tools.base import ProposingTool, ToolContext, ToolResult
from assistant.tools.proposals import propose_cards


class ProblemReport(BookSelection):
    """Which books have a problem, and which one. Leave out whatever was not said."""

    problem: Literal["unknown", "damaged", "wrong", "missing", "not_received"] = Field(
        default="unknown", description="missing: from a parcel that arrived."
    )
    remedy: Literal["unknown", "refund", "replacement"] = Field(
        default="unknown", description="What the customer asks for."
    )


def run_tool(report: ProblemReport, context: ToolContext) -> ToolResult:
    options = report.model_dump(include={"problem", "remedy"}, exclude_defaults=True)
    return propose_cards(TOOL.name, report, context, options)


TOOL = ProposingTool(
    name="report_problem",
    does="Shows a card for reporting a damaged, wrong or missing book, or a lost parcel.",
    use_when="Use it when something is wrong with a delivery.",
    not_when="Not for a book that the customer simply does not want: use start_return.",
    example="The book came damaged.",
    arguments=ProblemReport,
    run=run_tool,
)
