"""The latency and recall of the catalogue search, on generated products with Zipfian words.

python -m tests.benchmarks.catalog_search --products 200000
"""

import os
import random
import time
from argparse import ArgumentParser
from itertools import accumulate
from statistics import median, quantiles

import django
import psycopg

from bookstore.runtime.stack import run_temporary_stack

SYLLABLES = [consonant + vowel for consonant in "bcdfghklmnprstvz" for vowel in "aeiou"]


def generate_products(product_count):
    words = ["".join(random.choices(SYLLABLES, k=random.randint(2, 4))) for _ in range(80_000)]
    weights = list(accumulate(1 / (rank + 10) for rank in range(len(words))))
    authors = [" ".join(random.choices(words, k=2)) for _ in range(product_count // 5 + 1)]
    for number in range(product_count):
        yield {
            "sku": str(number),
            "title": " ".join(random.choices(words, cum_weights=weights, k=random.randint(1, 5))),
            "author": random.choice(authors),
            "stock": random.randint(0, 3),
            "description": " ".join(random.choices(words, cum_weights=weights, k=12)),
        }


def measure_search(product_count, owner_url):
    from assistant.catalog import search
    from bookstore.integrations.products.upsert import upsert_products

    random.seed(0)
    products, start = list(generate_products(product_count)), time.perf_counter()
    upsert_products(products)
    with psycopg.connect(owner_url, autocommit=True) as owner:
        owner.execute("ANALYZE")
    print(f"Importing {product_count} products: {time.perf_counter() - start:.0f} s")
    queries = {
        "Title": lambda product: f"do you have {product['title']} in stock?",
        "Typo": lambda product: f"how much is {product['title'][:-1]} by {product['author']}",
    }
    for name, build_query in queries.items():
        durations, hit_count = [], 0
        for product in random.choices(products, k=100):
            start = time.perf_counter()
            found = search.search_products(build_query(product)).products
            if found:
                search.find_similar_products(found[0])
            durations.append((time.perf_counter() - start) * 1000)
            hit_count += bool(found) and found[0].title == product["title"]
        print(
            f"{name}, with similar books: median {median(durations):.0f} ms, "
            f"p95 {quantiles(durations, n=20)[-1]:.0f} ms, {hit_count} of 100 correct"
        )
    print(f"Load average: {os.getloadavg()[0]:.1f}")


if __name__ == "__main__":
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--products", type=int, default=200_000)
    options = parser.parse_args()
    with run_temporary_stack() as stack:
        os.environ.update(stack.build_environment("command"))
        django.setup()
        measure_search(options.products, stack.get_database_url("bookstore_owner"))
