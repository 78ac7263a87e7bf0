"""The only functions that change an order, a review or a refund.

Each takes a required actor, and runs inside `change_order`: begin, lock, check, write, audit.
The assistant's tools and loop may not import this package, even indirectly.
"""
