"""Maps a customer who is signed in to the storefront to the account here."""

from bookstore.models import Customer


def find_customer(customer_external_id: str) -> Customer | None:
    """Return the one active customer who owns orders of this storefront account, if any."""
    if not customer_external_id:
        return None
    owners = Customer.objects.filter(
        orders__link__customer_external_id=customer_external_id,
        erased_at=None,
        user__is_active=True,
        user__is_staff=False,
        user__is_superuser=False,
    )
    customers = list(owners.select_related("user").distinct()[:2])
    # With two, the account has changed its address, and either may now be another person's.
    return customers[0] if len(customers) == 1 else None
