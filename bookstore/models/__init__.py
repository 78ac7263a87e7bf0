from .connectors import OrderLink, RefreshRequest, ShopConnection
from .customers import Customer, CustomerToken, ErasedCustomer, SignInLink
from .integrations import AddressChange, Conflict, Delivery, OrderImport, ShopEvent
from .mail import Mail
from .orders import Order, OrderLine, Shipment
from .products import Product
from .refunds import Refund
from .reviews import Approval, Photo, ReturnLine, Review

__all__ = [
    "AddressChange",
    "Approval",
    "Conflict",
    "Customer",
    "CustomerToken",
    "Delivery",
    "ErasedCustomer",
    "Mail",
    "Order",
    "OrderImport",
    "OrderLine",
    "OrderLink",
    "Photo",
    "Product",
    "RefreshRequest",
    "Refund",
    "ReturnLine",
    "Review",
    "Shipment",
    "ShopConnection",
    "ShopEvent",
    "SignInLink",
]
