"""`bookstore eval`: runs cases against the real workers in a temporary stack, and scores them."""
