"""Additive counters, so that a period is the sum of its days and each turn is read once."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from itertools import accumulate
from math import ceil

type StoredCounters = Mapping[str, Mapping[str, int]]


class Counters(defaultdict[str, Counter[str]]):
    """By series, then by label: `counters["calls"]["get_my_orders"]`.

    The labels of a distribution are its values, rounded up to two significant digits.
    """

    def __init__(self, *parts: StoredCounters) -> None:
        super().__init__(Counter)
        for part in parts:
            for series, counts in part.items():
                self[series].update(counts)

    def subtract(self, other: StoredCounters) -> None:
        for series, counts in other.items():
            self[series].subtract(counts)

    def observe(self, series: str, value: float) -> None:
        integer = max(ceil(value), 0)
        step = 10 ** max(len(str(integer)) - 2, 0)
        self[series][str(-(-integer // step) * step)] += 1

    def merge_series(self, series: Iterable[str]) -> Counter[str]:
        total: Counter[str] = Counter()
        for name in series:
            total.update(self[name])
        return total

    def get_percentile(self, percent: int, *series: str) -> int | None:
        counts = sorted((int(value), n) for value, n in self.merge_series(series).items())
        rank = sum(n for _value, n in counts) * percent / 100
        ranks = accumulate(n for _value, n in counts)
        return next((v for (v, _n), k in zip(counts, ranks, strict=True) if k >= rank), None)

    def list_subjects(self, measure: str) -> list[str]:
        """Return the suffixes of the non-empty series of `measure`: tool names for "errors"."""
        prefix = f"{measure} "
        return sorted(s.removeprefix(prefix) for s in self if s.startswith(prefix) and self[s])
