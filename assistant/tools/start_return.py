from functools import partial

from assistant.selection.books import BookSelection
from assistant.tools.base import ProposingTool
from assistant.tools.proposals import propose_cards

TOOL = ProposingTool(
    name="start_return",
    does="Shows a card on which the customer picks delivered books to send back.",
    use_when="Use it when a book has arrived and the customer wants to return it.",
    not_when="Not for damaged or wrong books: use report_problem.",
    example="I don't need this book after all, I want to send it back.",
    arguments=BookSelection,
    run=partial(propose_cards, "start_return"),
)
