"""Every GraphQL document that the connector sends. Tests validate them against Shopify's schema.

A nested connection requests only the usual number of nodes, since its `first` multiplies the cost
of the query. Each has a document in CONTINUATIONS that reads the rest.
"""

API_VERSION = "2026-10"

_MONEY = "{ presentmentMoney { amount } }"
_PAGE_INFO = "pageInfo { hasNextPage endCursor }"
_TAX_LINES = f"taxLines {{ priceSet {_MONEY} }}"
_TRANSACTION = f"id kind status gateway manualPaymentGateway amountSet {_MONEY}"
_USER_ERRORS = "userErrors { message }"
_CANCELLATION = "id status errors { message }"

# The selection of each nested connection's nodes, by the type that owns it and its field.
_NODE_FIELDS = {
    ("Order", "lineItems"): f"""
        id name sku quantity currentQuantity requiresShipping isGiftCard
        originalTotalSet {_MONEY} discountAllocations {{ allocatedAmountSet {_MONEY} }} {_TAX_LINES}
    """,
    ("Order", "shippingLines"): f"discountedPriceSet {_MONEY} {_TAX_LINES}",
    ("Order", "fulfillmentOrders"): """
        id status requestStatus fulfillmentHolds { id heldByRequestingApp }
    """,
    ("Fulfillment", "fulfillmentLineItems"): "quantity lineItem { id }",
    ("Refund", "refundLineItems"): "quantity restockType lineItem { id }",
    ("Refund", "transactions"): "id",
    ("CalculatedOrder", "lineItems"): "id sku quantity editableQuantity",
    ("Product", "variants"): """
        sku barcode title price inventoryQuantity inventoryItem { tracked }
    """,
}


def _select_connection(owner: str, field: str, arguments: str) -> str:
    return f"{field}({arguments}) {{ nodes {{ {_NODE_FIELDS[owner, field]} }} {_PAGE_INFO} }}"


CONTINUATIONS = {
    (owner, field): f"""
        query Continuation($id: ID!, $after: String!) {{
            node(id: $id) {{
                ... on {owner} {{ {_select_connection(owner, field, "first: 50, after: $after")} }}
            }}
        }}
    """
    for owner, field in _NODE_FIELDS
}

_ORDER = f"""
    id name email processedAt updatedAt cancelledAt presentmentCurrencyCode taxesIncluded
    displayFinancialStatus displayFulfillmentStatus returnStatus
    totalPriceSet {_MONEY} totalReceivedSet {_MONEY} totalRefundedSet {_MONEY}
    customer {{ id firstName lastName verifiedEmail defaultEmailAddress {{ emailAddress }} }}
    shippingAddress {{
        name company phone address1 address2 city province provinceCode zip countryCodeV2
    }}
    disputes {{ status }}
    transactionsCount {{ count }}
    transactions {{ {_TRANSACTION} parentTransaction {{ id }} }}
    {_select_connection("Order", "lineItems", "first: 5")}
    {_select_connection("Order", "shippingLines", "first: 1")}
    {_select_connection("Order", "fulfillmentOrders", "first: 2")}
    fulfillmentsCount {{ count }}
    fulfillments {{
        id status displayStatus requiresShipping createdAt updatedAt estimatedDeliveryAt deliveredAt
        trackingInfo {{ company number url }}
        {_select_connection("Fulfillment", "fulfillmentLineItems", "first: 5")}
    }}
    refunds {{
        id note
        {_select_connection("Refund", "refundLineItems", "first: 3")}
        {_select_connection("Refund", "transactions", "first: 2")}
    }}
"""
_ACCOUNTS = "shop { customerAccountsV2 { customerAccountsVersion } }"
_PRODUCT = f"""
    id handle title vendor description status publishedAt updatedAt onlineStoreUrl
    hasOnlyDefaultVariant {_select_connection("Product", "variants", "first: 3")}
"""

SHOP = "query Shop { shop { myshopifyDomain } orders(first: 1) { nodes { email } } }"
ORDER = f"query Order($id: ID!) {{ {_ACCOUNTS} order(id: $id) {{ {_ORDER} }} }}"
ORDER_COUNT = "query OrderCount { ordersCount(limit: null) { count } }"
ORDERS = f"""
    query Orders($first: Int!, $after: String, $query: String) {{
        {_ACCOUNTS}
        page: orders(first: $first, after: $after, query: $query, sortKey: UPDATED_AT) {{
            nodes {{ {_ORDER} }} {_PAGE_INFO}
        }}
    }}
"""
PRODUCT = f"""
    query Product($id: ID!) {{ shop {{ currencyCode }} product(id: $id) {{ {_PRODUCT} }} }}
"""
PRODUCTS = f"""
    query Products($first: Int!, $after: String, $query: String) {{
        shop {{ currencyCode }}
        page: products(first: $first, after: $after, query: $query, sortKey: UPDATED_AT) {{
            nodes {{ {_PRODUCT} }} {_PAGE_INFO}
        }}
    }}
"""

SUBSCRIPTIONS = """
    query Subscriptions($uri: String!) {
        webhookSubscriptions(first: 100, uri: $uri) { nodes { topic } }
    }
"""
SUBSCRIBE = f"""
    mutation Subscribe($topic: WebhookSubscriptionTopic!, $input: WebhookSubscriptionInput!) {{
        webhookSubscriptionCreate(topic: $topic, webhookSubscription: $input) {{ {_USER_ERRORS} }}
    }}
"""

HOLD = """
    mutation Hold($id: ID!, $hold: FulfillmentOrderHoldInput!) {
        fulfillmentOrderHold(id: $id, fulfillmentHold: $hold) { userErrors { code message } }
    }
"""
# `holdIds` is required here because without it Shopify releases every app's holds.
RELEASE = f"""
    mutation Release($id: ID!, $holdIds: [ID!]!) {{
        fulfillmentOrderReleaseHold(id: $id, holdIds: $holdIds) {{ {_USER_ERRORS} }}
    }}
"""
# Without `refundMethod`, no money is refunded.
CANCEL = f"""
    mutation Cancel($id: ID!, $note: String!) {{
        orderCancel(orderId: $id, reason: CUSTOMER, restock: true, staffNote: $note) {{
            jobResult {{ {_CANCELLATION} }}
            userErrors: orderCancelUserErrors {{ message }}
        }}
    }}
"""
CANCELLATION = f"""
    query Cancellation($id: ID!) {{
        node(id: $id) {{ ... on OrderCancelJobResult {{ {_CANCELLATION} }} }}
    }}
"""
BEGIN_EDIT = f"""
    mutation BeginEdit($id: ID!) {{
        orderEditBegin(id: $id) {{
            calculatedOrder {{
                id {_select_connection("CalculatedOrder", "lineItems", "first: 50")}
            }}
            {_USER_ERRORS}
        }}
    }}
"""
SET_QUANTITY = f"""
    mutation SetQuantity($id: ID!, $lineId: ID!, $quantity: Int!) {{
        orderEditSetQuantity(id: $id, lineItemId: $lineId, quantity: $quantity, restock: true) {{
            {_USER_ERRORS}
        }}
    }}
"""
COMMIT_EDIT = f"""
    mutation CommitEdit($id: ID!, $note: String!) {{
        orderEditCommit(id: $id, notifyCustomer: false, staffNote: $note) {{ {_USER_ERRORS} }}
    }}
"""
CHANGE_ADDRESS = f"""
    mutation ChangeAddress($id: ID!, $address: MailingAddressInput!) {{
        orderUpdate(input: {{ id: $id, shippingAddress: $address }}) {{ {_USER_ERRORS} }}
    }}
"""
REFUND = f"""
    mutation Refund($input: RefundInput!, $key: String!) {{
        refundCreate(input: $input) @idempotent(key: $key) {{
            refund {{ id transactions(first: 50) {{ nodes {{ {_TRANSACTION} }} }} }}
            {_USER_ERRORS}
        }}
    }}
"""
