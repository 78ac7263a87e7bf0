"""How often the help search finds the right passage, and how quickly among many articles.

python -m tests.benchmarks.help_search --articles 500

help_questions.tsv has a language, an article and passage or "-" for none, and a question.
"""

import os
import time
from argparse import ArgumentParser
from collections import Counter
from pathlib import Path
from statistics import median

import django

from bookstore.runtime.stack import run_temporary_stack

QUESTIONS = Path(__file__).with_name("help_questions.tsv").read_text("utf-8")
ROWS = [line.split("\t") for line in QUESTIONS.splitlines()]


def measure(articles):
    from assistant.help import demo, encoder, search
    from assistant.models import HelpArticle

    def time_search(question, language):
        start = time.perf_counter()
        search.search_articles(question, language)
        return (time.perf_counter() - start) * 1000

    encoder.install_model()
    search.WAIT_FOR_VECTORS_SECONDS = None
    demo.seed_articles()
    slugs, verdicts = dict(HelpArticle.objects.values_list("id", "slug")), Counter()
    for language, expected, question in ROWS:
        hit = search.search_articles(question, language)
        hits = filter(None, [hit, hit and hit.second])
        quoted = [f"{slugs[item.article]} {index}" for item in hits for index in item.passages]
        verdict = "I don't know" if not hit else "right" if expected in quoted else "wrong"
        if hit and hit.passage is None:
            is_expected_article = slugs[hit.article] == expected.split()[0]
            article = "the right" if is_expected_article else "a wrong"
            verdict = f"I don't know, with a link to {article} article"
        verdicts["No answer exists" if expected == "-" else "An answer exists", verdict] += 1
    for (kind, verdict), count in sorted(verdicts.items()):
        print(f"{kind}, {verdict}: {count}")

    english = list(HelpArticle.objects.filter(language="en").values("title", "body", "questions"))
    HelpArticle.objects.bulk_create(
        HelpArticle(slug=f"copy-{n}", language="en", **english[n % len(english)] | {"title": n})
        for n in range(len(english), articles)
    )
    print(f"Encoding {articles} articles: {time_search('delivery', 'en') / 1000:.1f} s")
    print(f"A question: median {median(time_search(row[2], 'en') for row in ROWS):.0f} ms")
    HelpArticle.objects.filter(slug="returns").update(body="Returns are free.")
    print(f"The first question after an edit: {time_search('delivery', 'en'):.0f} ms")


if __name__ == "__main__":
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--articles", type=int, default=500)
    options = parser.parse_args()
    with run_temporary_stack() as stack:
        # With a cache of its own, so that no article has been encoded before.
        cache = str(stack.data_dir.ensure_directory("cache"))
        os.environ.update(
            stack.build_environment("command"), BOOKSTORE_CACHE=cache, OMP_NUM_THREADS="1"
        )
        django.setup()
        measure(options.articles)
