from functools import partial

from assistant.selection.orders import Selection
from assistant.tools.base import ProposingTool
from assistant.tools.proposals import propose_cards

TOOL = ProposingTool(
    name="withdraw_request",
    does="Shows a card for taking back a request that waits for support.",
    use_when="Use it when the customer no longer wants a request that was sent to support.",
    not_when="Not for cancelling an order: use preview_cancellation.",
    example="Please withdraw my return request.",
    arguments=Selection,
    run=partial(propose_cards, "withdraw_request"),
)
