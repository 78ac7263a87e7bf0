"""Parses an order file of any shop platform into `OrderUpdate`s, without database access."""
