"""Collections for an import's intermediate data, which as Python objects is 20 times the file.

They unpickle only what the same instance has pickled.
"""

import gc
import pickle
import sqlite3
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from itertools import groupby
from operator import itemgetter
from typing import Self

BATCH_SIZE = 1000
# A batch also ends at this weight, so that one of very large items is short.
MAX_BATCH_WEIGHT = 20_000
# More than the objects of a usual batch, which reference counting frees.
GC_THRESHOLD = 100_000


@contextmanager
def raise_gc_threshold() -> Iterator[None]:
    """At the default threshold, collections that free nothing take a fifth of an import's time."""
    thresholds = gc.get_threshold()
    gc.set_threshold(GC_THRESHOLD)
    try:
        yield
    finally:
        gc.set_threshold(*thresholds)


def split_batches[Item](
    items: Iterable[Item], get_weight: Callable[[Item], int]
) -> Iterator[list[Item]]:
    batch, weight = [], 0
    for item in items:
        batch.append(item)
        weight += get_weight(item)
        if len(batch) >= BATCH_SIZE or weight >= MAX_BATCH_WEIGHT:
            yield batch
            batch, weight = [], 0
    if batch:
        yield batch


class CompressedList[Item]:
    """An append-only list in memory. Iteration yields copies, so changes to them are not stored."""

    def __init__(self) -> None:
        self._chunks: list[bytes] = []
        self._length = 0

    def extend(self, batch: list[Item]) -> None:
        if batch:
            self._chunks.append(zlib.compress(pickle.dumps(batch), level=1))
            self._length += len(batch)

    def __len__(self) -> int:
        return self._length

    def __iter__(self) -> Iterator[Item]:
        for chunk in self._chunks:
            yield from pickle.loads(zlib.decompress(chunk))


class DiskMultimap[Value]:
    """Values by key, in a private SQLite file that is unlinked as soon as it is created."""

    def __init__(self) -> None:
        self._database = sqlite3.connect("")
        self._database.executescript(
            "CREATE TABLE entry (key TEXT, value BLOB); CREATE INDEX entry_key ON entry (key)"
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._database.close()

    def add(self, key: str, value: Value) -> None:
        self._database.execute("INSERT INTO entry VALUES (?, ?)", (key, pickle.dumps(value)))

    def get_last(self, key: str) -> Value | None:
        query = "SELECT value FROM entry WHERE key = ? ORDER BY rowid DESC LIMIT 1"
        row = self._database.execute(query, [key]).fetchone()
        return pickle.loads(row[0]) if row else None

    def count_keys(self) -> int:
        return int(self._database.execute("SELECT count(DISTINCT key) FROM entry").fetchone()[0])

    def iter_sorted_keys(self) -> Iterator[str]:
        """Yield the key of every entry, in the order of `sorted`."""
        return map(itemgetter(0), self._database.execute("SELECT key FROM entry ORDER BY key"))

    def iter_groups(self) -> Iterator[Iterator[Value]]:
        """Yield each key's values. Keys and values are both in insertion order."""
        rows = self._database.execute(
            "SELECT key, value FROM entry"
            " ORDER BY (SELECT min(rowid) FROM entry other WHERE other.key = entry.key), rowid"
        )
        for _key, group in groupby(rows, itemgetter(0)):
            yield (pickle.loads(value) for _key, value in group)
