"""Writes a small conversation set."""

import json

LINE = {"sku": "E-1", "title": "Emma", "unit_price": "90.00", "quantity": 1}
SHOP = {"orders": {"novel": {"status": "processing", "placed_at": -1, "lines": [LINE]}}}


def write_set(directory, *scripts):
    """Each of `scripts` is the list of one conversation's turns."""
    (directory / "shop.json").write_text(json.dumps(SHOP))
    lines = [
        json.dumps({"id": str(n), "topic": "t", "lang": "en", "orders": ["novel"], "turns": turns})
        for n, turns in enumerate(scripts)
    ]
    (directory / "cases.jsonl").write_text("\n".join(lines))
    return directory
