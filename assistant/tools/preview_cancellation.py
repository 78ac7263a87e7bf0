from functools import partial

from assistant.selection.books import BookSelection
from assistant.tools.base import ProposingTool
from assistant.tools.proposals import propose_cards

TOOL = ProposingTool(
    name="preview_cancellation",
    does="Shows a card to confirm for cancelling orders, or some of their books.",
    use_when="Use it when the customer wants to cancel, or no longer wants an order.",
    not_when="Not for books that have arrived: use start_return.",
    example="Please cancel order 2001.",
    arguments=BookSelection,
    run=partial(propose_cards, "preview_cancellation"),
)
