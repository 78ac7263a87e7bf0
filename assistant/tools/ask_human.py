from assistant.cards.propose import Proposal
from assistant.tools.base import NoArguments, ProposingTool, ToolContext, ToolResult
from bookstore.core.action_kinds import ActionKind


def run_tool(arguments: NoArguments, context: ToolContext) -> ToolResult:
    return ToolResult(proposals=[Proposal(ActionKind.HAND_OVER)], rows=[{"card": "hand_over"}])


TOOL = ProposingTool(
    name="ask_human",
    does="Shows a card that hands the chat to a person in support.",
    use_when="Use it when the customer asks for a person or wants to complain.",
    not_when="Not for general questions about the shop: use search_help.",
    example="Let me talk to someone.",
    arguments=NoArguments,
    run=run_tool,
    is_rate_limited=False,
)
