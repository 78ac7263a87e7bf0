"""The replies of `find_books`. Every fact is read from the catalogue."""

from collections.abc import Iterator

from django.utils.translation import gettext as _

from assistant.catalog.search import is_unreleased
from assistant.replies.orders import format_date
from assistant.replies.reply import Part, build_external_link
from assistant.turns.outcomes import Outcome
from bookstore.core.money import format_money
from bookstore.models import Product


def render_products(outcome: Outcome) -> Iterator[Part]:
    stored = Product.objects.in_bulk(outcome.products)
    products = [stored[product_id] for product_id in outcome.products if product_id in stored]
    if not products and outcome.topic == "similar":
        yield Part(_("I found no similar book in stock."))
    elif not products:
        yield Part(_("I couldn't find that book in our catalogue, so we may not carry it."))
    elif outcome.topic == "reference":
        yield Part(_("You asked for books like %(title)s.") % {"title": products[0].title})
    else:
        if outcome.topic == "similar":
            yield Part(_("You might like these books, which we have now:"))
        for product in products:
            link = build_external_link(_("View in the shop"), product.url)
            yield Part(_describe_product(product), link=link)


def _describe_product(product: Product) -> str:
    name = f"{product.title} ({product.author})" if product.author else product.title
    sentences = [f"{name}: {_describe_availability(product)}"]
    if product.price is None:
        sentences.append(_("I don't know its price."))
    else:
        price = format_money(product.price, product.currency)
        sentences.append(_("Price: %(price)s.") % {"price": price})
    if product.release_date:
        sentences.append(_("Release date: %(date)s.") % {"date": format_date(product.release_date)})
    elif product.stock is not None and product.stock <= 0:
        sentences.append(_("I have no date for new copies."))
    return " ".join(sentences)


def _describe_availability(product: Product) -> str:
    if is_unreleased(product):
        return _("Not released yet.")
    if product.stock is None:
        return _("I don't have its stock level.")
    return _("In stock.") if product.stock > 0 else _("Out of stock.")
