"""Parses a turn's message with the trained models and the shop's catalogue."""

from assistant.catalog.search import ProductCatalog
from assistant.dialogue.steps import Context
from assistant.nlu.loading import get_models
from assistant.nlu.parser import ParseResult, parse_message


def parse_context(context: Context) -> ParseResult:
    return parse_message(context.text, context.state, ProductCatalog(), get_models())
