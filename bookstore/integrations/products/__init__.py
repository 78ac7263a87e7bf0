"""The shop's products, from the API and from files."""
