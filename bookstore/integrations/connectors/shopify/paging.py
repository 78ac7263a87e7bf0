"""Pages through the orders or products that changed, in ascending order of `updatedAt`.

A cursor has up to four keys:
    since       the pass reads records updated at or after this time; absent in the first pass
    next_since  `since` of the next pass, set by this pass's first page
    after       Shopify's cursor within the query for `since`
    count       the records that the query has returned
"""

from datetime import timedelta

from bookstore.integrations.connectors.protocol import Cursor, Page
from bookstore.integrations.connectors.shopify.client import CostExceeded, Node, ShopifyClient

# Shopify's search index lags behind its writes.
PASS_OVERLAP = timedelta(minutes=5)
# Shopify ends a query's pagination at 25,000 records, so the query restarts before that.
RESTART_COUNT = 20_000
# Shopify rejects a query above 1,000 points.
PAGE_COST_BUDGET = 900
INITIAL_PAGE_SIZE, MAX_PAGE_SIZE = 5, 100


class Pager:
    def __init__(self, client: ShopifyClient, document: str) -> None:
        self._client, self._document = client, document
        self._page_size = INITIAL_PAGE_SIZE

    def fetch_page(self, cursor: Cursor) -> Page[Node]:
        """The content is the response's data, whose `page` is the list of complete nodes."""
        since = cursor.get("since")
        variables = {"after": cursor.get("after"), "query": since and f"updated_at:>='{since}'"}
        while True:
            try:
                result = self._client.execute(
                    self._document, variables | {"first": self._page_size}
                )
                break
            except CostExceeded:
                if self._page_size == 1:
                    raise
                self._page_size //= 2
        if result.requested_cost:
            # Cost grows at most linearly with the page size, so this stays within the budget.
            size = int(self._page_size * PAGE_COST_BUDGET / result.requested_cost)
            self._page_size = min(max(size, 1), MAX_PAGE_SIZE)

        nodes, page_info = result.data["page"]["nodes"], result.data["page"]["pageInfo"]
        for node in nodes:
            self._client.complete_connections(node)
        data = result.data | {"page": nodes}
        start = (result.responded_at - PASS_OVERLAP).strftime("%Y-%m-%dT%H:%M:%SZ")
        next_since = cursor.get("next_since", start)
        if not page_info["hasNextPage"]:
            return Page(data, {"since": next_since}, has_more=False)

        count = cursor.get("count", 0) + len(nodes)
        # The minimum, since a node's `updatedAt` can be later than its position in the index.
        position = min((node["updatedAt"] for node in nodes), default=since)
        if count >= RESTART_COUNT and position != since:
            return Page(data, {"since": position, "next_since": next_since}, has_more=True)
        progress = {"next_since": next_since, "after": page_info["endCursor"], "count": count}
        return Page(data, cursor | progress, has_more=True)
