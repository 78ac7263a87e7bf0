"""The customer's pages. They call the same functions as the API, and only parse and present."""
