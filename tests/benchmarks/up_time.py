"""Times `bookstore up` on an existing data directory, from the command to a 200 from /healthz.

    python -m tests.benchmarks.up_time [--runs 5] [--model NAME]

The first start creates the data directory and is reported apart.
Ollama is real, unless NAME is `none`.
"""

import argparse
import statistics
import tempfile
import time
from pathlib import Path

from bookstore.runtime.model_names import NO_MODEL
from bookstore.runtime.stack import is_healthy
from tests.bookstore.runtime.operator import Operator, wait_until


def start_and_stop(operator):
    """Seconds until the site accepts a message, and from SIGTERM until `up` has ended."""
    operator.output.write_text("")
    start_time = time.monotonic()
    with operator.running("up", "--demo", "--port", operator.port) as up:
        wait_until(lambda: is_healthy(operator.url) or up.poll() is not None, seconds=900)
        serving = time.monotonic() - start_time
        has_ollama = operator.variables["BOOKSTORE_MODEL"] != NO_MODEL
        operator.wait_for_output("Ollama has the model" if has_ollama else "Ctrl-C", up)
        start_time = time.monotonic()
    return serving, time.monotonic() - start_time


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory:
        operator = Operator(Path(directory), BOOKSTORE_MODEL=options.model)
        print(f"new data directory: {start_and_stop(operator)[0]:.1f} s to /healthz")
        runs = [start_and_stop(operator) for _ in range(options.runs)]
    starts, stops = zip(*runs, strict=True)
    for title, seconds in (("existing data directory, to /healthz", starts), ("stopping", stops)):
        print(f"{title}: median {statistics.median(seconds):.1f} s, slowest {max(seconds):.1f} s")


if __name__ == "__main__":
    main()
