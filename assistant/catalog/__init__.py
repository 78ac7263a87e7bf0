"""Searches the shop's products through an inverted index in PostgreSQL."""
