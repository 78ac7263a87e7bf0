from collections.abc import Sequence
from typing import TYPE_CHECKING, Literal

from pydantic import BaseModel, ConfigDict, Field

from assistant.tools.base import ReadTool, ToolContext, ToolResult
from assistant.turns.outcomes import Outcome, OutcomeCode

if TYPE_CHECKING:
    from bookstore.models import Product


class BookQuery(BaseModel):
    model_config = ConfigDict(strict=True, extra="forbid")

    query: str = Field(
        default="",
        max_length=2000,
        description="A title, author or ISBN. Leave out to use the customer's message.",
    )
    topic: Literal["details", "similar"] = Field(
        default="details", description="Price, stock, release date and link, or similar books."
    )
    sku: str = Field(
        default="",
        max_length=100,
        pattern=r"^[^\x00]*$",
        description="The product that a follow-up question is about.",
    )


def run_tool(arguments: BookQuery, context: ToolContext) -> ToolResult:
    """The first product of the first outcome is the one in focus."""
    # The registry is also imported by processes that have not set up Django's models.
    from assistant.catalog import search
    from assistant.catalog.index import select_products

    text = arguments.query.strip() or context.text
    found = search.search_products(text)
    products = found.products
    if arguments.sku and not found.is_certain:
        products = list(select_products().filter(sku=arguments.sku)) or products

    result = ToolResult()
    if not products:
        similar = found.alternatives or search.find_described_products(text)
        if not (similar and arguments.topic == "similar"):
            _append_outcome(result, "no_products", "details", [])
    elif arguments.topic == "similar":
        _append_outcome(result, "products", "reference", products[:1])
        if not (similar := search.find_similar_products(products[0])):
            _append_outcome(result, "no_products", "similar", [])
    else:
        _append_outcome(result, "products", "details", products)
        is_sold_out = all(product.stock is not None and product.stock <= 0 for product in products)
        similar = search.find_similar_products(products[0]) if is_sold_out else []
    if similar:
        _append_outcome(result, "products", "similar", similar)
    return result


def _append_outcome(
    result: ToolResult, code: OutcomeCode, topic: str, products: Sequence[Product]
) -> None:
    ids = [product.pk for product in products]
    result.outcomes.append(Outcome(code=code, tool=TOOL.name, topic=topic, products=ids))
    result.rows += [{"sku": p.sku, "title": p.title, "topic": topic} for p in products]


TOOL = ReadTool(
    name="find_books",
    does="Looks up books in the shop's catalogue: price, stock, release date, link, similar books.",
    use_when="Use it for a book that the customer might buy.",
    not_when="Not for a book that the customer has ordered: use get_my_orders.",
    example="Do you have Dune in stock?",
    arguments=BookQuery,
    run=run_tool,
)
