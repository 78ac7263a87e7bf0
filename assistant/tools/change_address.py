from functools import partial

from assistant.selection.orders import Selection
from assistant.tools.base import ProposingTool
from assistant.tools.proposals import propose_cards

TOOL = ProposingTool(
    name="change_address",
    does="Shows a card with a form for an order's new delivery address.",
    use_when="Use it when the customer wants to set or correct where an order goes.",
    not_when="Not for asking where an order is: use get_my_orders.",
    example="I have moved, send it to my new flat.",
    arguments=Selection,
    run=partial(propose_cards, "change_address"),
)
