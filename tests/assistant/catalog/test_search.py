import pytest
from django.db import connections
from django.db.backends.postgresql.psycopg_any import register_tzloader

from assistant.catalog.search import ProductCatalog, search_products
from assistant.replies.products import render_products
from assistant.replies.reply import Reply
from assistant.tools.base import ToolContext
from assistant.tools.find_books import TOOL
from bookstore.integrations.products.demo import seed_products
from bookstore.integrations.products.upsert import upsert_products

EXPECTED_TITLES = {
    "got any copies of the hobit": ["The Hobbit"],
    "How much is Foundation and Empire?": ["Foundation and Empire"],
    "foundaiton price": ["Foundation"],
    "kurk mantolu madonnanin fiyati ne": ["Kürk Mantolu Madonna"],
    "Tutunamayanlar'ı arıyorum": ["Tutunamayanlar"],
    "sabahattin ali kitapları": ["Kürk Mantolu Madonna", "Kuyucaklı Yusuf"],
    "oguz ataydan ne var": ["Tutunamayanlar"],
    "what austin do u carry": ["Emma", "Persuasion"],
    "is earthsea in stock": ["A Wizard of Earthsea"],
    "do you have Emma or Dune?": ["Emma", "Dune"],
    "ISBN 0-441-17271-7 please": ["Dune"],
    "It by Stephen King": ["It"],
    "do you have it": [],
    "The Wizard of Oz": [],
    "Mansfield Park by Jane Austen": [],
    "\0 % ' |": [],
}


@pytest.fixture(autouse=True)
def products(db):
    seed_products()
    dune = {"sku": "DEMO-1", "isbn": "9780441172719"}
    upsert_products([dune, {"sku": "K", "title": "It", "author": "Stephen King"}])


def run_tool(**arguments):
    return TOOL.run(TOOL.validate_arguments(arguments), ToolContext(None, "", "en"))


def render_answer(**arguments):
    outcomes = run_tool(**arguments).outcomes
    return Reply("en", [part for outcome in outcomes for part in render_products(outcome)]).text


def test_search_finds_the_named_products():
    actual = {text: [p.title for p in search_products(text).products] for text in EXPECTED_TITLES}
    assert actual == EXPECTED_TITLES


def test_renamed_product_is_found_only_by_its_new_title():
    upsert_products([{"sku": "DEMO-5", "title": "Sanditon"}])
    assert ProductCatalog().find_titles("emma, or sanditon") == ["Sanditon"]


def test_reply_states_each_fact_or_that_it_is_unknown():
    assert render_answer(query="price?", sku="DEMO-5") == (
        "Emma (Jane Austen): In stock. Price: 150.00 TRY.\n"
        "View in the shop: https://shop.example.com/products/5"
    )
    assert "stock level. I don't know its price." in render_answer(sku="K")
    assert "Not released yet. Price: 890.00 TRY. Release date" in render_answer(
        query="silmarillion"
    )


def test_unavailable_book_is_answered_with_similar_books():
    answer = render_answer(query="dune messiah", sku="DEMO-5")
    assert answer.index("Out of stock") < answer.index("Dune (Frank")
    answer = render_answer(query="Mansfield Park by Jane Austen")
    assert answer.index("couldn't find") < answer.index("Persuasion")


def test_similar_books_exclude_other_editions_and_sold_out_books():
    edition = {"sku": "H", "title": "Foundation (hardback)", "author": "Isaac Asimov", "stock": 1}
    upsert_products([edition])
    rows = run_tool(sku="DEMO-3", topic="similar").rows
    titles = [row["title"] for row in rows if row["topic"] == "similar"]
    assert titles == ["Foundation and Empire", "Dune"]


def test_tool_needs_only_the_agent_workers_grants(login, monkeypatch):
    writer = login("assistant_writer")
    register_tzloader(connections["default"].timezone, writer)
    monkeypatch.setattr(connections["default"], "connection", writer)
    assert run_tool(query="dune mesiah").rows[0]["sku"] == "DEMO-2"
